// Ordering distinct items in shared memory, best first, for any count and any block of whole warps.
#pragma once

#include <kbest/block/warp.cuh>

#include "select/cuda/network.cuh"
#include "select/cuda/sizes.h"

namespace kbest::select {

// Calls emit(rank, item) for the best k of a few items. An item's rank is the count of those that beat it.
// Blocks that hold the same items may split them: this one ranks every 2^stepShift-th item from `first`.
template <class Ranked, class Emit>
__device__ void RankByCounting(const Ranked* items, unsigned count, unsigned k, Emit emit, unsigned first = 0,
                               unsigned stepShift = 0) {
    const unsigned own = (count + (1U << stepShift) - 1 - first) >> stepShift;
    // If threads outnumber the items, several lanes split one item's comparisons.
    const int shift = min(max(__clz(static_cast<int>(own - 1)) - __clz(static_cast<int>(blockDim.x - 1)), 0),
                          stepShift == 0 ? 3 : 5);
    const unsigned lanes = 1U << shift;
    for (unsigned task = threadIdx.x; task - LaneId() < own << shift; task += blockDim.x) {
        const unsigned position = first + (min(task >> shift, own - 1) << stepShift);
        const Ranked item = items[position];
        unsigned rank = 0;
        const Ranked* const others = items + (task & (lanes - 1));
        const unsigned steps = (count + lanes - 1 - (task & (lanes - 1))) >> shift;
        bool isRanked = false;
        if constexpr (requires { item.LeadingKey(); }) {
            // Wide items that are many enough for several blocks are compared by their first 32 bits, and in
            // full only if another has the same.
            if (stepShift > 0 && steps > 16) {
                unsigned reach = 0;
#pragma unroll 8
                for (unsigned step = 0; step < steps; ++step) {
                    rank += others[step << shift].LeadingKey() > item.LeadingKey() ? 1 : 0;
                    reach += others[step << shift].LeadingKey() >= item.LeadingKey() ? 1 : 0;
                }
                const bool meetsItself = (position & (lanes - 1)) == (task & (lanes - 1));
                isRanked = reach - rank == (meetsItself ? 1 : 0);
                rank = isRanked ? rank : 0;
            }
        }
#pragma unroll 4
        for (unsigned step = 0; step < (isRanked ? 0 : steps); ++step)
            rank += others[step << shift].Beats(item) ? 1 : 0;
        if (lanes == kWarpSize) {
            rank = WarpReduce(rank, SumOp{});
        } else {
#pragma unroll 1
            for (unsigned distance = 1; distance < lanes; distance *= 2)
                rank += __shfl_xor_sync(kFullWarp, rank, distance);
        }
        if ((task & (lanes - 1)) == 0 && task >> shift < own && rank < k) emit(rank, item);
    }
}

// One thread writes to[first, first + kSortGrain) of the merge of from[begin, middle) and from[middle, end).
template <class K>
__device__ void MergeGrain(const Item<K>* from, unsigned begin, unsigned middle, unsigned end, unsigned first,
                           Item<K>* to) {
    // Find how far into each run the earlier outputs reach; the two positions add up to `sum`.
    const unsigned sum = first + middle;
    unsigned a = max(sum, begin + end) - end;
    for (unsigned high = min(first, middle); a < high;) {
        const unsigned probe = (a + high) / 2;
        if (from[probe].Beats(from[sum - 1 - probe])) {
            a = probe + 1;
        } else {
            high = probe;
        }
    }

    unsigned b = sum - a;
    Item<K> nextA = a < middle ? from[a] : Item<K>{};
    Item<K> nextB = b < end ? from[b] : Item<K>{};
#pragma unroll
    for (int i = 0; i < kSortGrain; ++i) {
        const bool takesA = nextA.Beats(nextB);
        if (first + i < end) to[first + i] = takesA ? nextA : nextB;
        const unsigned position = (takesA ? a : b) + 1;
        const Item<K> following = position < (takesA ? middle : end) ? from[position] : Item<K>{};
        a = takesA ? position : a;
        b = takesA ? b : position;
        nextA = takesA ? following : nextA;
        nextB = takesA ? nextB : following;
    }
}

// One thread sorts items[first, first + kSortGrain) in its registers.
template <class K>
__device__ void SortGrain(Item<K>* items, unsigned first, unsigned count) {
    Item<K> mine[kSortGrain];
#pragma unroll
    for (int i = 0; i < kSortGrain; ++i) mine[i] = first + i < count ? items[first + i] : Item<K>{};
    SortNetwork<0, kSortGrain - 1>(mine);
#pragma unroll
    for (int i = kSortGrain - 1; i > 0; --i) PutBetterFirst(mine[i - 1], mine[i]);
#pragma unroll
    for (int i = 0; i < kSortGrain; ++i) {
        if (first + i < count) items[first + i] = mine[i];
    }
}

// A thread's share of one list that `threads` threads sort: the items, or grains, from `thread` on in steps
// of `threads`.
struct Share {
    unsigned thread;
    unsigned threads;
    unsigned count;  // the list's items, or 0 for a thread with no list
};

// A merge sort of items[0, length), which a barrier has made visible. Returns the buffer that holds the
// result. A block may sort several lists at once, but they have one length, as the barriers need.
template <class K>
__device__ Item<K>* BlockSort(Item<K>* items, Item<K>* spare, unsigned length, Share share) {
    const unsigned grains = CeilDiv<unsigned>(share.count, kSortGrain);
    for (unsigned grain = share.thread; grain < grains; grain += share.threads)
        SortGrain(items, grain * kSortGrain, length);
    __syncthreads();
    for (unsigned run = 1; run * kSortGrain < length; run *= 2) {
        for (unsigned grain = share.thread; grain < grains; grain += share.threads) {
            const unsigned begin = (grain & ~(2 * run - 1)) * kSortGrain;
            MergeGrain(items, begin, min(begin + run * kSortGrain, length),
                       min(begin + 2 * run * kSortGrain, length), grain * kSortGrain, spare);
        }
        __syncthreads();
        Item<K>* const merged = spare;
        spare = items;
        items = merged;
    }
    return items;
}

// One list, by the whole block.
template <class K>
__device__ Item<K>* BlockSort(Item<K>* items, Item<K>* spare, unsigned length) {
    return BlockSort(items, spare, length, {threadIdx.x, blockDim.x, length});
}

}  // namespace kbest::select
