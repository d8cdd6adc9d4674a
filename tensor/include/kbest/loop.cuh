// Runs a Loop on a GPU, with one thread for each position.
#pragma once

#include <kbest/loop.h>
#include <kbest/launch.cuh>

#include <algorithm>
#include <cstdint>

namespace kbest::detail {

inline constexpr int kLoopThreads = 256;

template <class Body>
__global__ void __launch_bounds__(kLoopThreads)
    LoopKernel(const __grid_constant__ Loop loop, const __grid_constant__ Body body) {
    AwaitEarlierKernels();
    AdmitNextKernel();
    const std::int64_t step = std::int64_t{gridDim.x} * kLoopThreads;
    for (std::int64_t i = std::int64_t{blockIdx.x} * kLoopThreads + threadIdx.x; i < loop.count; i += step)
        body(loop.Locate(i));
}

// Enqueues body(at) for each position.
template <class Body>
void LaunchLoop(const char* what, const Loop& loop, const Body& body, cudaStream_t stream) {
    constexpr std::int64_t kMaxBlocks = 1 << 20;
    const std::int64_t blocks = std::min((loop.count - 1) / kLoopThreads + 1, kMaxBlocks);
    Launch<LoopKernel<Body>>(what, {blocks, kLoopThreads}, stream, loop, body);
}

// What one load or store moves.
template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth) Pack {
    T items[kWidth];
};

}  // namespace kbest::detail
