// Sorting networks over a few items in registers. They cost the same whatever the data.
#pragma once

#include <utility>

#include "select/cuda/item.cuh"

namespace kbest::select {

// An Item in 32 bits, for keys of up to 16 bits in rows shorter than 2^16: a comparator is then one min and
// one max.
struct PackedItem {
    unsigned bits;

    __device__ static PackedItem Of(unsigned key, unsigned index) { return {key << 16 | (0xFFFFU - index)}; }
    __device__ bool Beats(const PackedItem& other) const { return bits > other.bits; }

    __device__ operator Item<unsigned>() const {
        return bits == 0 ? Item<unsigned>{} : Item<unsigned>::Of(bits >> 16, 0xFFFFU - (bits & 0xFFFFU));
    }
};

template <class I>
__device__ void PutBetterFirst(I& first, I& second) {
    const bool swaps = second.Beats(first);
    const I better = swaps ? second : first;
    second = swaps ? first : second;
    first = better;
}

// Batcher's odd-even merge of the items at kFirst, kFirst + kStep, ... whose two halves are sorted.
template <int kFirst, int kSpan, int kStep, class I, int kSize>
__device__ void MergeOddEven(I (&items)[kSize]) {
    if constexpr (2 * kStep < kSpan) {
        MergeOddEven<kFirst, kSpan, 2 * kStep>(items);
        MergeOddEven<kFirst + kStep, kSpan, 2 * kStep>(items);
#pragma unroll
        for (int i = kStep; i + kStep < kSpan; i += 2 * kStep) {
            PutBetterFirst(items[kFirst + i], items[kFirst + i + kStep]);
        }
    } else {
        PutBetterFirst(items[kFirst], items[kFirst + kStep]);
    }
}

// Sorts kSpan items, a power of two, best first.
template <int kFirst, int kSpan, class I, int kSize>
__device__ void SortNetwork(I (&items)[kSize]) {
    if constexpr (kSpan > 1) {
        SortNetwork<kFirst, kSpan / 2>(items);
        SortNetwork<kFirst + kSpan / 2, kSpan / 2>(items);
        MergeOddEven<kFirst, kSpan, 1>(items);
    }
}

// Leaves the better half of two sorted lists in `best`, sorted.
template <class I, int kSize>
__device__ void KeepBetterHalf(I (&best)[kSize], const I (&other)[kSize]) {
    // One list against the other reversed gives that half as a bitonic sequence.
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
        if (other[kSize - 1 - i].Beats(best[i])) best[i] = other[kSize - 1 - i];
    }
#pragma unroll
    for (int distance = kSize / 2; distance > 0; distance /= 2) {
#pragma unroll
        for (int i = 0; i < kSize; ++i) {
            if ((i & distance) == 0) PutBetterFirst(best[i], best[i + distance]);
        }
    }
}

}  // namespace kbest::select
