#include <cuda_runtime.h>
#include <kbest/error.h>

#include <algorithm>

#include "copy/strided_copy.h"

namespace kbest {
namespace {

constexpr int kThreads = 256;
constexpr std::int64_t kMaxBlocks = 1 << 16;

// Neighbouring threads write neighbouring elements wherever the target has them.
template <class Word>
__global__ void __launch_bounds__(kThreads) StridedCopyKernel(const __grid_constant__ StridedCopy copy) {
    const std::int64_t step = std::int64_t{gridDim.x} * kThreads;
    for (std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x; i < copy.count; i += step) {
        const Distances at = Locate(copy, 0, i);
        static_cast<Word*>(copy.target)[at.target] = static_cast<const Word*>(copy.source)[at.source];
    }
}

}  // namespace

void LaunchCopy(const StridedCopy& copy, CUstream_st* stream) {
    cudaLaunchConfig_t config = {};
    config.gridDim =
        dim3(static_cast<unsigned>(std::min((copy.count + kThreads - 1) / kThreads, kMaxBlocks)));
    config.blockDim = dim3(kThreads);
    config.stream = stream;
    DispatchUnitSize(copy.unitSize, [&](auto word) {
        CheckCuda(cudaLaunchKernelEx(&config, StridedCopyKernel<decltype(word)>, copy), "CopyValues");
    });
}

}  // namespace kbest
