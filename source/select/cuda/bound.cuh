// First bounds for one block's radix select, from the maxima of a row's parts or of its vectors.
#pragma once

#include <kbest/block/warp.cuh>

#include "select/cuda/source.cuh"
#include "select/paths.h"

namespace kbest::select {

template <class K>
struct KeyRange {
    K best;
    K worst;
};

// Raises kBoundParts zeroed maxima to those of the row's parts. Neighbours go to different parts, so that a
// sorted row is bounded as tightly as a random one.
template <class T>
__device__ void TakePartMaxima(const RowSource<T>& source, Key<T>* parts) {
    constexpr unsigned kWidth = Vector<T>::kWidth;
    source.ForEach([&](const auto& candidates) {
        if (!candidates.IsReal()) return;
        const unsigned position = candidates.firstIndex + source.row.head;
        Key<T>* const column = parts + position / kWidth % (kBoundParts / kWidth);
#pragma unroll
        for (int i = 0; i < candidates.kSize; ++i) {
            const unsigned element = candidates.kSize == 1 ? position % kWidth : i;
            atomicMax(column + element * (kBoundParts / kWidth), candidates.key[i]);
        }
    });
}

// One warp bisects for a key that k of the parts reach, and hardly more.
template <class K>
__device__ KeyRange<K> BisectParts(const K* parts, unsigned k) {
    constexpr int kPerLane = kBoundParts / kWarpSize;
    constexpr int kMostSteps = 12;  // more are needed only among ties, which no key can separate
    K keys[kPerLane];
    K best = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
        keys[i] = parts[i * kWarpSize + LaneId()];
        best = max(best, keys[i]);
    }
    const auto leastFrom = [&](K floor) {
        K above = ~K{0};  // keys under the floor wrap around to great distances
#pragma unroll
        for (const K key : keys) above = min(above, key - floor);
        return floor + WarpReduce(above, MinOp{});
    };

    const auto greatestBelow = [&](K ceiling) {
        K below = 0;
#pragma unroll
        for (const K key : keys) below = key < ceiling ? max(below, key) : below;
        return WarpReduce(below, MaxOp{});
    };

    unsigned missedReach = 0;
    KeyRange<K> range{WarpReduce(best, MaxOp{}), 0};
    K highest = range.best;
    K probe = leastFrom(1);  // a short row leaves parts at zero
    for (int step = 0; range.worst < highest; ++step) {
        CountPath(Path::GpuBisectionGaveUp, step == kMostSteps);
        if (step == kMostSteps) return {range.best, range.worst == 0 ? 0 : leastFrom(range.worst)};
        unsigned reach = 0;
#pragma unroll
        for (const K key : keys) reach += __popc(__ballot_sync(kFullWarp, key >= probe));
        if (reach < k) {
            // If a lower probe is reached by no more parts, it lies in a gap between keys, such as that above
            // masked logits. Skip the gap.
            highest = reach == missedReach ? greatestBelow(probe) : probe - 1;
            missedReach = reach;
        } else {
            range.worst = probe;
            if (reach <= k + k / 8 + 2) break;
        }
        probe = highest - (highest - range.worst) / 2;
    }
    return range;
}

// A loose bound for any k: the least maximum of the row's vectors, of which there must be k or more.
// `zeroed` has two keys.
template <class T>
__device__ KeyRange<Key<T>> RangeOfVectors(const RowSource<T>& source, Key<T>* zeroed) {
    KeyRange<Key<T>> range{0, kGreatestKey<T>};
    source.ForEachBest([&](const Candidates<Key<T>, 1>& best) {
        if (best.IsReal()) range = {max(range.best, best.key[0]), min(range.worst, best.key[0])};
    });
    range = {WarpReduce(range.best, MaxOp{}), WarpReduce(range.worst, MinOp{})};
    if (LaneId() < 2) atomicMax(&zeroed[LaneId()], LaneId() == 0 ? range.best : ~range.worst);
    __syncthreads();
    return {zeroed[0], ~zeroed[1]};
}

}  // namespace kbest::select
