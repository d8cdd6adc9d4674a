// The kernel that turns long lists of words into masks, with a block for each list.
#include <algorithm>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include "decode/beam_step/cuda/kernels.h"

namespace kbest::beam {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kLoads = 8;  // in flight at once

__global__ void __launch_bounds__(kMaxThreads) MasksKernel(const __grid_constant__ WordLists lists) {
    const Table& list = lists.list;
    const int groups = MaskGroups(lists.vocabulary);
    MaskGroup* const mask = lists.masks + std::int64_t{blockIdx.x} * groups;
    const core::Row entriesOfRow = list(blockIdx.x / lists.beams, blockIdx.x % lists.beams);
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
            const unsigned word = BitFor(entry, lists.vocabulary);
            if (entry != kNoWord) atomicOr(mask + word / 32, BitOf(word));
        }
    }
}

}  // namespace

void LaunchMasks(const WordLists& lists, CUstream_st* stream) {
    const std::int64_t work = std::max<std::int64_t>(lists.list.length, MaskGroups(lists.vocabulary));
    const int warps = WarpCount(static_cast<int>(std::min<std::int64_t>(work, kMaxThreads)));
    Launch<MasksKernel>("BeamStep: masks", {lists.sentences * lists.beams, warps * kWarpSize}, stream, lists);
}

}  // namespace kbest::beam
