// The best element of each group of neighbouring vectors, in one read whose cost does not depend on the data.
//
// Rank a row's groups by (best element, then lower position). Each of the first k groups holds an element
// that beats everything in the later ones, so the row's best k lie in those k groups. The maxima have the
// row's own type, which makes finding those groups the same problem again, on a much shorter row.
#pragma once

#include <kbest/block/warp.cuh>

#include "select/cuda/row.cuh"

namespace kbest::select {

template <class Element>
struct GlobalArray {
    Element* data;

    __device__ void Put(unsigned i, Element value) const { data[i] = value; }
};

template <class T, class Array = GlobalArray<Bits<T>>>
struct GroupMaxima {
    Row<T> row;
    int groupShift;
    Ranking ranking;
    Array maxima;

    static constexpr unsigned kTileVectors = kWarpSize * kMaximaLoads;

    // A warp writes the maxima of one tile of the row.
    template <bool kReadsOnce = false>
    __device__ void WriteTile(unsigned tile) const {
        const unsigned first = tile * kTileVectors + LaneId();
        const Vector<T>* const address = row.Address(first);
        Vector<T> loaded[kMaximaLoads] = {};
#pragma unroll
        for (int i = 0; i < kMaximaLoads; ++i) {
            if (!row.IsWhole(first + i * kWarpSize)) continue;
            loaded[i] = kReadsOnce ? Vector<T>::LoadOnce(address + i * kWarpSize)
                                   : Vector<T>::Load(address + i * kWarpSize);
        }
        Key<T> keys[kMaximaLoads];
        if (ranking.largest) {
            TakeWholeVectors(keys, loaded, first, true);
        } else {
            TakeWholeVectors(keys, loaded, first, false);
        }
        if (HasPartialVector(tile)) TakePartialVectors(keys, first);
        Fold<kMaximaLoads, 1>(keys, first);
    }

private:
    __device__ void TakeWholeVectors(Key<T> (&keys)[kMaximaLoads], const Vector<T> (&loaded)[kMaximaLoads],
                                     unsigned first, bool isLargest) const {
#pragma unroll
        for (int i = 0; i < kMaximaLoads; ++i) {
            keys[i] = row.IsWhole(first + i * kWarpSize)
                          ? BestKey(loaded[i], {isLargest, false, ranking.flips})
                          : 0;
        }
    }

    __device__ bool HasPartialVector(unsigned tile) const {
        const unsigned end = row.head + row.length;
        return row.stride != 1 || (tile == 0 && row.head > 0) ||
               (end % row.kWidth != 0 && tile == end / row.kWidth / kTileVectors);
    }

    __device__ void TakePartialVectors(Key<T> (&keys)[kMaximaLoads], unsigned first) const {
        unsigned partials = 0;
#pragma unroll
        for (int i = 0; i < kMaximaLoads; ++i) {
            const unsigned vector = first + i * kWarpSize;
            if (!row.IsWhole(vector) && vector < row.Vectors()) partials |= 1U << i;
        }
        for (; partials != 0; partials &= partials - 1) {
            const int partial = __ffs(static_cast<int>(partials)) - 1;
            const Key<T> key = BestKey(row.Gather(row.FirstIndex(first + partial * kWarpSize)), ranking);
#pragma unroll
            for (int i = 0; i < kMaximaLoads; ++i) keys[i] = i == partial ? key : keys[i];
        }
    }

    // Each key covers kLanes neighbouring lanes' vectors. Two lanes that join their keys split the work: each
    // keeps half of the loads, so a whole tile costs 9 shuffles instead of 40.
    template <int kKeys, int kLanes>
    __device__ void Fold(const Key<T> (&keys)[kKeys], unsigned first) const {
        if (kLanes == 1 << groupShift) {
            Store<kKeys, kLanes>(keys, first);
        } else if constexpr (kLanes < kWarpSize && kKeys == 1) {
            const Key<T> joined[1] = {max(keys[0], __shfl_xor_sync(kFullWarp, keys[0], kLanes))};
            Fold<1, 2 * kLanes>(joined, first);
        } else if constexpr (kLanes < kWarpSize) {
            constexpr int kHalf = kKeys / 2;
            const bool upper = (LaneId() & kLanes) != 0;
            Key<T> joined[kHalf];
#pragma unroll
            for (int i = 0; i < kHalf; ++i) {
                const Key<T> kept = upper ? keys[kHalf + i] : keys[i];
                const Key<T> given = upper ? keys[i] : keys[kHalf + i];
                joined[i] = max(kept, __shfl_xor_sync(kFullWarp, given, kLanes));
            }
            Fold<kHalf, 2 * kLanes>(joined, upper ? first + kHalf * kWarpSize : first);
        }
    }

    template <int kKeys, int kLanes>
    __device__ void Store(const Key<T> (&keys)[kKeys], unsigned first) const {
        if (LaneId() % kLanes >= kMaximaLoads) return;  // these lanes hold copies
        const unsigned groups = row.Groups(groupShift);
#pragma unroll
        for (int i = 0; i < kKeys; ++i) {
            const unsigned group = (first + i * kWarpSize) / kLanes;
            if (group < groups) maxima.Put(group, FromKey<T>(static_cast<Bits<T>>(keys[i]), ranking));
        }
    }
};

}  // namespace kbest::select
