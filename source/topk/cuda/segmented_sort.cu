// A merge sort of the winners that the grid radix select leaves in scratch. The first pass sorts tiles in
// shared memory, and each later one merges sorted runs in pairs. Every pass gives each block one tile of its
// output, so one long row fills the card as well as many short ones.
#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include "select/cuda/block_sort.cuh"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {
namespace {

using namespace select;

template <class K>
constexpr unsigned kThreads = GridRadixPlan::kSortBytesPerGrain / sizeof(Item<K>);
template <class K>
constexpr unsigned kTile = kThreads<K>* kSortGrain;

struct Pass {
    std::size_t fromOffset;
    std::size_t toOffset;
    std::int64_t pitch;
    unsigned tilesPerRow;
    unsigned runTiles;  // tiles in each sorted run that the pass merges; 0 to sort the tiles
    bool isLast;
};

// The merge path search: how many of the first `taken` items of the merge of two runs come from `a`. A warp
// tests 32 splits at a time, since each round waits for global memory.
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

// Fills inputs[0, count) from address(i), with all of a thread's loads in flight at once.
template <class K, class Address>
__device__ void LoadTile(unsigned count, Item<K>* inputs, Address address) {
    Item<K> loaded[kSortGrain] = {};
#pragma unroll
    for (int step = 0; step < kSortGrain; ++step) {
        const unsigned i = step * kThreads<K> + threadIdx.x;
        if (i < count) loaded[step] = *address(i);
    }
#pragma unroll
    for (int step = 0; step < kSortGrain; ++step) inputs[step * kThreads<K> + threadIdx.x] = loaded[step];
    __syncthreads();
}

// Writes one tile, of `count` items, of the merge of two runs to `merged`. `inputs` is working space.
template <class K>
__device__ void MergeTile(const Item<K>* row, unsigned rowCount, unsigned runTiles, unsigned tile,
                          unsigned count, Item<K>* inputs, Item<K>* merged) {
    __shared__ unsigned splits[2];
    const unsigned first = tile * kTile<K>;
    const unsigned runLength = runTiles * kTile<K>;
    const unsigned pair = (tile & ~(2 * runTiles - 1)) * kTile<K>;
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
    const unsigned firstB = first - pair - splits[0];
    LoadTile(count, inputs,
             [&](unsigned i) { return i < fromA ? a + splits[0] + i : b + firstB + (i - fromA); });
    if (threadIdx.x * kSortGrain < count)
        MergeGrain(inputs, 0, fromA, count, threadIdx.x * kSortGrain, merged);
    __syncthreads();
}

template <class T>
__global__ void __launch_bounds__(kThreads<Key<T>>)
    SortPassKernel(const __grid_constant__ Batch batch, const Pass pass) {
    constexpr unsigned kItems = kTile<Key<T>>;
    __shared__ ItemOf<T> buffers[2][kItems];
    AwaitEarlierKernels();
    AdmitNextKernel();
    const unsigned rowNumber = blockIdx.x / pass.tilesPerRow;
    const RowAccess<T> access(batch, rowNumber);
    const unsigned rowCount = ResultCount(batch, access.Input());
    const unsigned tile = blockIdx.x % pass.tilesPerRow;
    const unsigned first = tile * kItems;
    const unsigned count = min(kItems, rowCount - min(first, rowCount));
    const auto* const from = batch.Scratch<const ItemOf<T>>(pass.fromOffset) + rowNumber * pass.pitch;

    const ItemOf<T>* sorted = buffers[1];
    if (pass.runTiles == 0) {
        LoadTile(count, buffers[0], [&](unsigned i) { return from + first + i; });
        sorted = BlockSort(buffers[0], buffers[1], count);
    } else if (count > 0) {
        MergeTile(from, rowCount, pass.runTiles, tile, count, buffers[0], buffers[1]);
    }

    if (pass.isLast) {
        access.Output().WriteAll(sorted, count, first,
                                 min(first + kItems, static_cast<unsigned>(batch.problem.K())));
    } else {
        auto* const to = batch.Scratch<ItemOf<T>>(pass.toOffset) + rowNumber * pass.pitch;
        for (unsigned i = threadIdx.x; i < count; i += blockDim.x) to[first + i] = sorted[i];
    }
}

}  // namespace

void LaunchSegmentedSort(const Batch& batch, const GridRadixPlan& plan, CUstream_st* stream) {
    DispatchKeyType(batch.problem.input.type, [&]<class T>(std::type_identity<T>) {
        const auto tiles = static_cast<unsigned>(CeilDiv<std::int64_t>(batch.problem.K(), kTile<Key<T>>));
        Pass pass{plan.itemsOffset[0], plan.itemsOffset[1], batch.problem.K(), tiles, 0, false};
        for (unsigned sortedTiles = 1; !pass.isLast; sortedTiles *= 2) {
            pass.isLast = sortedTiles >= tiles;
            Launch<SortPassKernel<T>>("TopK: segmented sort", {batch.rows * tiles, kThreads<Key<T>>}, stream,
                                      batch, pass);
            std::swap(pass.fromOffset, pass.toOffset);
            pass.runTiles = sortedTiles;
        }
    });
}

}  // namespace kbest::topk
