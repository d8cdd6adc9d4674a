// The kernel that turns long lists of words into masks, with a block for each list.
#include <algorithm>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include "decode/beam_step/cuda/kernels.h"

namespace kbest::beam {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kLoads = 8;  // in flight at once

__global__ void __launch_bounds__(kMaxThreads) MasksKernel(const __grid_constant__ MaskJob job) {
    const Table& list = job.list;
    const int groups = MaskGroups(job.vocabulary);
    MaskGroup* const mask = job.masks + std::int64_t{blockIdx.x} * groups;
    const core::Row entriesOfRow = list(blockIdx.x / job.beams, blockIdx.x % job.beams);
    AwaitEarlierKernels();
    AdmitNextKernel();

    for (int group = threadIdx.x; group < groups; group += blockDim.x) mask[group] = 0;
    __syncthreads();
    for (std::int64_t first = threadIdx.x; first < list.length; first += kLoads * blockDim.x) {
        std::int64_t entries[kLoads];
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            const std::int64_t item = first + i * blockDim.x;
            entries[i] = item < list.length ? entriesOfRow.Get(item) : kNoWord;
        }
#pragma unroll
        for (const std::int64_t entry : entries) {
            const unsigned word = BitFor(entry, job.vocabulary);
            if (entry != kNoWord) atomicOr(mask + word / 32, BitOf(word));
        }
    }
}

}  // namespace

void LaunchMasks(const MaskJob& job, CUstream_st* stream) {
    const std::int64_t work = std::max<std::int64_t>(job.list.length, MaskGroups(job.vocabulary));
    const int warps = WarpCount(static_cast<int>(std::min<std::int64_t>(work, kMaxThreads)));
    Launch<MasksKernel>("BeamStep: masks", {job.sentences * job.beams, warps * kWarpSize}, stream, job);
}

}  // namespace kbest::beam
