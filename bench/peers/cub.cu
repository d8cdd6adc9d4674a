// CUB's DeviceTopK.
#include <cub/device/device_topk.cuh>
#include <cuda/iterator>

#include "cub_environment.h"
#include "float_types.h"

namespace kbest::bench {
namespace {

// Without scratch, only says how much it needs.
std::size_t Select(const Call& call) {
    std::size_t bytes = call.scratchBytes;
    WithFloatType(call, [&](auto* input, auto* values) {
        Check(cub::DeviceTopK::MaxPairs(call.scratch, bytes, input, values, cuda::counting_iterator<int>(0),
                                        call.index, static_cast<int>(call.n), static_cast<int>(call.k),
                                        FastestEnvironment(call.stream)));
    });
    return bytes;
}

}  // namespace

Plan Prepare(const Call& call) {
    RequireFloatRows(call);
    Require(call.outer == 1, "one row only");
    Require(!call.sorted, "never sorts");
    return {Select(call)};
}

void Run(const Call& call) { Select(call); }

}  // namespace kbest::bench
