// A merge sort of every row's selected items: tiles in shared memory, then passes that merge runs in pairs.
//
// Every pass gives each block one tile of its output, so one long row fills the card as well as many short
// ones.
#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>

#include "select/cuda/block_sort.cuh"
#include "select/cuda/launch.cuh"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {
namespace {

using namespace select;
using Plan = SegmentedSortPlan;

constexpr unsigned kTile = Plan::kSortTile;
constexpr int kThreads = 256;

struct Pass {
    std::size_t fromOffset;
    std::size_t toOffset;
    std::int64_t pitch;
    unsigned tilesPerRow;
    unsigned runLength;  // of the sorted runs that it merges; 0 to sort tiles
    bool isLast;
};

// How many of the first `taken` items of the merge of two runs come from `a`. A warp tests 32 splits at a
// time, since each round waits for global memory.
template <class K>
__device__ unsigned SplitOfMerge(const Item<K>* a, unsigned aCount, const Item<K>* b, unsigned bCount,
                                 unsigned taken) {
    unsigned low = taken > bCount ? taken - bCount : 0;
    unsigned high = min(taken, aCount);
    while (low < high) {
        const unsigned step = CeilDiv<unsigned>(high - low, kWarpSize);
        const unsigned probe = low + LaneId() * step;
        const bool isTaken = probe < high && a[probe].Beats(b[taken - 1 - probe]);
        const unsigned takenProbes = __popc(__ballot_sync(kFullWarp, isTaken));
        high = min(high, low + takenProbes * step);
        if (takenProbes > 0) low += (takenProbes - 1) * step + 1;
    }
    return low;
}

// Items [first, first + count) of the merge of the two runs that hold them, from `row` into `merged`.
template <class K>
__device__ void MergeTile(const Item<K>* row, unsigned rowCount, unsigned runLength, unsigned first,
                          unsigned count, Item<K>* staged, Item<K>* merged) {
    __shared__ unsigned splits[2];
    const unsigned pair = first & ~(2 * runLength - 1);
    const unsigned aCount = min(runLength, rowCount - pair);
    const unsigned bCount = min(runLength, rowCount - pair - aCount);
    const Item<K>* const a = row + pair;
    const Item<K>* const b = a + aCount;
    if (WarpId() < 2) {
        const unsigned split = SplitOfMerge(a, aCount, b, bCount, first - pair + WarpId() * count);
        if (LaneId() == 0) splits[WarpId()] = split;
    }
    __syncthreads();

    const unsigned fromA = splits[1] - splits[0];
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
        staged[i] = i < fromA ? a[splits[0] + i] : b[first - pair - splits[0] + i - fromA];
    }
    __syncthreads();

    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
        const bool isA = i < fromA;
        const Item<K> item = staged[i];
        const unsigned better =
            CountBetter(isA ? staged + fromA : staged, isA ? count - fromA : fromA, kTile, item);
        merged[(isA ? i : i - fromA) + better] = item;
    }
    __syncthreads();
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    SortPassKernel(const __grid_constant__ Batch batch, const Pass pass) {
    __shared__ ItemOf<T> buffers[2][kTile];
    AwaitEarlierKernels();
    AdmitNextKernel();
    const unsigned rowNumber = blockIdx.x / pass.tilesPerRow;
    const RowAccess<T> access(batch, rowNumber);
    const unsigned rowCount = access.Winners(access.Input());
    const unsigned first = blockIdx.x % pass.tilesPerRow * kTile;
    const unsigned count = min(kTile, rowCount - min(first, rowCount));
    const auto* const from =
        reinterpret_cast<const ItemOf<T>*>(batch.scratch + pass.fromOffset) + rowNumber * pass.pitch;

    const ItemOf<T>* sorted = buffers[1];
    if (pass.runLength == 0) {
        for (unsigned i = threadIdx.x; i < count; i += blockDim.x) buffers[0][i] = from[first + i];
        __syncthreads();
        sorted = BlockSort(buffers[0], buffers[1], count);
    } else if (count > 0) {
        MergeTile(from, rowCount, pass.runLength, first, count, buffers[0], buffers[1]);
    }

    if (pass.isLast) {
        access.WriteAll(sorted, count, first, min(first + kTile, static_cast<unsigned>(batch.problem.k)));
    } else {
        auto* const to = reinterpret_cast<ItemOf<T>*>(batch.scratch + pass.toOffset) + rowNumber * pass.pitch;
        for (unsigned i = threadIdx.x; i < count; i += blockDim.x) to[first + i] = sorted[i];
    }
}

}  // namespace

void LaunchSegmentedSort(const Batch& batch, const SegmentedSortPlan& plan, CUstream_st* stream) {
    const auto tiles = CeilDiv<std::int64_t>(batch.problem.k, kTile);
    Pass pass{
        plan.itemsOffset[0], plan.itemsOffset[1], plan.itemPitch, static_cast<unsigned>(tiles), 0, false};
    for (std::int64_t sortedLength = kTile; !pass.isLast; sortedLength *= 2) {
        pass.isLast = sortedLength >= batch.problem.k;
        DispatchDataType(batch.problem.dataType, [&]<class T>(std::type_identity<T>) {
            Launch<SortPassKernel<T>>("TopK: segmented sort", {batch.rows * tiles, kThreads}, stream, batch,
                                      pass);
        });
        std::swap(pass.fromOffset, pass.toOffset);
        pass.runLength = static_cast<unsigned>(sortedLength);
    }
}

}  // namespace kbest::topk
