// Runs the steps that the host and the GPU share, with a thread for each place.
#include <algorithm>

#include "select/cuda/launch.cuh"
#include "select/cuda/sizes.h"
#include "sort/cuda/kernels.h"
#include "sort/merge_steps.h"
#include "sort/steps.h"

namespace kbest::sort {
namespace {

constexpr int kThreads = 128;
constexpr std::int64_t kMaxBlocks = 1 << 14;

template <class Step>
__global__ void __launch_bounds__(kThreads)
    ForEachKernel(std::int64_t places, std::int64_t length, const __grid_constant__ Step step) {
    select::AwaitEarlierKernels();
    select::AdmitNextKernel();
    for (std::int64_t place = blockIdx.x * kThreads + threadIdx.x; place < places;
         place += gridDim.x * kThreads)
        step(place / length, place % length);
}

}  // namespace

template <class Step>
void LaunchForEach(std::int64_t rows, std::int64_t length, const Step& step, CUstream_st* stream) {
    const std::int64_t places = rows * length;
    const std::int64_t blocks = std::min(select::CeilDiv<std::int64_t>(places, kThreads), kMaxBlocks);
    select::Launch<ForEachKernel<Step>>("a pass over a selection", {blocks, kThreads}, stream, places, length,
                                        step);
}

template void LaunchForEach(std::int64_t, std::int64_t, const WriteItems&, CUstream_st*);
template void LaunchForEach(std::int64_t, std::int64_t, const KeepTies&, CUstream_st*);
template void LaunchForEach(std::int64_t, std::int64_t, const MarkRunStarts&, CUstream_st*);
template void LaunchForEach(std::int64_t, std::int64_t, const WriteZero&, CUstream_st*);
template void LaunchForEach(std::int64_t, std::int64_t, const CollectShards&, CUstream_st*);
template void LaunchForEach(std::int64_t, std::int64_t, const WriteByRank&, CUstream_st*);
template void LaunchForEach(std::int64_t, std::int64_t, const OrderByIndex&, CUstream_st*);
template void LaunchForEach(std::int64_t, std::int64_t, const WriteWinners&, CUstream_st*);

}  // namespace kbest::sort
