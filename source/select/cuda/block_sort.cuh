// A merge sort of distinct items in shared memory, best first. Each item finds its own place, so any count
// and any block size will do.
#pragma once

#include "select/cuda/item.cuh"

namespace kbest::select {

// How many of a sorted run's items beat `item`. `width` is a power of two, no less than `count`.
template <class K>
__device__ unsigned CountBetter(const Item<K>* run, unsigned count, unsigned width, const Item<K>& item) {
    unsigned better = 0;
    for (unsigned step = width; step > 0; step /= 2) {
        const unsigned next = better + step;
        if (next <= count && run[next - 1].Beats(item)) better = next;
    }
    return better;
}

// Sorts items[0, count), which a barrier has made visible, and returns whichever buffer holds the result.
template <class K>
__device__ Item<K>* BlockSort(Item<K>* items, Item<K>* spare, unsigned count) {
    constexpr unsigned kFirstRun = 32;

    // Rank within short runs by counting: a warp reads the same item at once, which costs one access.
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
        const unsigned run = i - i % kFirstRun;
        const unsigned end = min(run + kFirstRun, count);
        const Item<K> item = items[i];
        unsigned place = run;
#pragma unroll 8
        for (unsigned other = run; other < end; ++other) place += items[other].Beats(item) ? 1 : 0;
        spare[place] = item;
    }
    __syncthreads();

    // Merge runs in pairs.
    Item<K>* from = spare;
    Item<K>* to = items;
    for (unsigned width = kFirstRun; width < count; width *= 2) {
        for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
            const unsigned partner = min((i ^ width) & ~(width - 1), count);
            const Item<K> item = from[i];
            to[(i & ~width) + CountBetter(from + partner, min(width, count - partner), width, item)] = item;
        }
        __syncthreads();
        Item<K>* const merged = to;
        to = from;
        from = merged;
    }
    return from;
}

}  // namespace kbest::select
