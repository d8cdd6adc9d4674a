// The least that any top-k must do: read the input once and write the output's bytes. It is launched as
// kbest's kernels are, so that an early start hides as much of its launch as of theirs.
#include <kbest/launch.cuh>

#include "contender.h"

namespace kbest::bench {
namespace {

constexpr int kThreads = 256;
constexpr std::int64_t kVectorBytes = sizeof(uint4);

// A buffer as 16-byte vectors, of which each block takes `perBlock` in a row.
struct Vectors {
    uint4* data;
    std::int64_t count;
    std::int64_t perBlock;
};

constexpr std::int64_t DivideUp(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

// Rounds both ends outwards, which stays inside the driver's padded allocations.
Vectors Cover(void* data, std::int64_t bytes) {
    const auto lead = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data) % kVectorBytes);
    return {reinterpret_cast<uint4*>(static_cast<std::byte*>(data) - lead),
            DivideUp(lead + bytes, kVectorBytes), 0};
}

__device__ void WriteShare(Vectors output, uint4 value) {
    const std::int64_t begin = blockIdx.x * output.perBlock;
    const std::int64_t end = min(begin + output.perBlock, output.count);
#pragma unroll 1
    for (std::int64_t i = begin + threadIdx.x; i < end; i += kThreads) output.data[i] = value;
}

template <int kLoads>
__global__ void __launch_bounds__(kThreads) Touch(Vectors input, Vectors values, Vectors index) {
    const std::int64_t first = std::int64_t{blockIdx.x} * kLoads * kThreads + threadIdx.x;
    AwaitEarlierKernels();
    AdmitNextKernel();
    uint4 loaded[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i)
        loaded[i] = __ldg(input.data + min(first + i * kThreads, input.count - 1));
    unsigned mix = 0;
#pragma unroll
    for (const uint4& vector : loaded) mix ^= vector.x ^ vector.y ^ vector.z ^ vector.w;

    const uint4 value = {mix, mix, mix, mix};
    WriteShare(values, value);
    WriteShare(index, value);
    // Keeps the loads of threads that have nothing to write.
    if (mix == 0x9E3779B9U) values.data[0] = value;
}

template <int kLoads>
void LaunchTouch(const Call& call, Vectors input) {
    Vectors values = Cover(call.values, call.OutputItems() * UnitSize(call.dataType));
    Vectors index = Cover(call.index, call.OutputItems() * UnitSize(X_INT));
    const std::int64_t blocks = DivideUp(input.count, kLoads * kThreads);
    // Whole 128-byte lines, so that no two blocks write into one.
    values.perBlock = DivideUp(values.count, blocks * 8) * 8;
    index.perBlock = DivideUp(index.count, blocks * 8) * 8;
    Launch<Touch<kLoads>>("the floor", {blocks, kThreads}, call.stream, input, values, index);
}

}  // namespace

Plan Prepare(const Call&) { return {}; }

void Run(const Call& call) {
    const Vectors input = Cover(call.input, call.InputItems() * UnitSize(call.dataType));
    // A small input spreads over all multiprocessors; a large one needs more loads in flight.
    const std::int64_t processors = DeviceAttribute(cudaDevAttrMultiProcessorCount);
    if (input.count <= processors * kThreads * 4) {
        LaunchTouch<1>(call, input);
    } else {
        LaunchTouch<4>(call, input);
    }
}

}  // namespace kbest::bench
