// CUB's DeviceBatchedTopK.

// On a GPU without clusters, long rows then fail when called instead of failing to compile.
#define CUB_DISABLE_TOPK_UNSUPPORTED_ARCH_ASSERT

#include <cuda/__execution/tie_break.h>
#include <cub/device/device_batched_topk.cuh>
#include <cuda/argument>
#include <cuda/iterator>

#include "cub_environment.h"
#include "float_types.h"

namespace kbest::bench {
namespace {

constexpr std::int64_t kLongestRow = 1 << 21;

template <class T>
auto Rows(T* first, std::int64_t length) {
    return cuda::make_strided_iterator(cuda::make_counting_iterator(first), length);
}

template <std::int64_t kBound>
std::size_t SelectUpTo(const Call& call) {
    const auto bounded = [](std::int64_t size) {
        return cuda::args::immediate{size, cuda::args::bounds<std::int64_t{1}, kBound>()};
    };
    std::size_t bytes = call.scratchBytes;
    WithFloatType(call, [&](auto* input, auto* values) {
        Check(cub::DeviceBatchedTopK::MaxPairs(
            call.scratch, bytes, Rows(input, call.n), Rows(values, call.k),
            cuda::make_constant_iterator(cuda::counting_iterator<int>(0)), Rows(call.index, call.k),
            bounded(call.n), bounded(call.k), cuda::args::immediate{call.outer},
            FastestEnvironment(call.stream, cuda::execution::tie_break::unspecified)));
    });
    return bytes;
}

// Without scratch, only says how much it needs. CUB tunes for a bound on the length, given at compile time.
std::size_t Select(const Call& call) {
    if (call.n <= 256) return SelectUpTo<256>(call);
    if (call.n <= 1024) return SelectUpTo<1024>(call);
    if (call.n <= 8192) return SelectUpTo<8192>(call);
    return SelectUpTo<kLongestRow>(call);
}

}  // namespace

Plan Prepare(const Call& call) {
    RequireFloatRows(call);
    Require(call.n <= kLongestRow, "n up to 2^21");
    Require(!call.sorted, "never sorts");
    return {Select(call)};
}

void Run(const Call& call) { Select(call); }

}  // namespace kbest::bench
