// The best element of every group of neighbouring vectors, in one read whose cost does not depend on the
// data.
//
// Rank a row's groups by (best element, then lower position). Each of the first k groups holds an element
// that beats everything in the later ones, so the row's best k lie in those k groups. The maxima have the
// row's own type, which makes finding those groups the same problem again, on a much shorter row.
#pragma once

#include <kbest/block/warp.cuh>

#include "select/cuda/row.cuh"

namespace kbest::select {

template <class T>
struct GroupMaxima {
    Row<T> row;
    int groupShift;
    bool largest;
    Bits<T>* maxima;

    // Writes the maxima of the vectors first + i * step, for i < kMaximaLoads. A warp's lanes pass 32
    // neighbouring vectors, starting at a multiple of 32.
    __device__ void WriteTile(unsigned first, unsigned step) const {
        Vector<T> loaded[kMaximaLoads];
#pragma unroll
        for (int i = 0; i < kMaximaLoads; ++i) {
            if (row.IsWhole(first + i * step)) loaded[i] = row.LoadWhole(first + i * step);
        }
        Key<T> keys[kMaximaLoads];
        bool hasPartial = false;
#pragma unroll
        for (int i = 0; i < kMaximaLoads; ++i) {
            const unsigned vector = first + i * step;
            keys[i] = row.IsWhole(vector) ? BestKey(loaded[i], largest) : 0;
            hasPartial |= !row.IsWhole(vector) && vector < row.Vectors();
        }
        if (hasPartial) TakePartialVectors(keys, first, step);
        Fold<kMaximaLoads, 1>(keys, first, step);
    }

private:
    __device__ void TakePartialVectors(Key<T> (&keys)[kMaximaLoads], unsigned first, unsigned step) const {
#pragma unroll 1
        for (int partial = 0; partial < kMaximaLoads; ++partial) {
            const unsigned vector = first + partial * step;
            if (row.IsWhole(vector) || vector >= row.Vectors()) continue;
            const Key<T> key = BestKey(row.LoadPartial(vector), largest);
#pragma unroll
            for (int i = 0; i < kMaximaLoads; ++i) keys[i] = i == partial ? key : keys[i];
        }
    }

    // Each key covers kLanes neighbouring lanes' vectors. Two lanes that join their keys split the work: each
    // keeps half of the loads, so a whole tile costs 9 shuffles instead of 40.
    template <int kKeys, int kLanes>
    __device__ void Fold(const Key<T> (&keys)[kKeys], unsigned first, unsigned step) const {
        if (kLanes == 1 << groupShift) {
            Store<kKeys, kLanes>(keys, first, step);
        } else if constexpr (kLanes < kWarpSize && kKeys == 1) {
            const Key<T> joined[1] = {max(keys[0], __shfl_xor_sync(kFullWarp, keys[0], kLanes))};
            Fold<1, 2 * kLanes>(joined, first, step);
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
            Fold<kHalf, 2 * kLanes>(joined, upper ? first + kHalf * step : first, step);
        }
    }

    template <int kKeys, int kLanes>
    __device__ void Store(const Key<T> (&keys)[kKeys], unsigned first, unsigned step) const {
        if (LaneId() % kLanes >= kMaximaLoads) return;  // these lanes hold copies
        const unsigned groups = row.Groups(groupShift);
#pragma unroll
        for (int i = 0; i < kKeys; ++i) {
            const unsigned group = (first + i * step) / kLanes;
            if (group < groups) maxima[group] = FromKey<T>(static_cast<Bits<T>>(keys[i]), largest);
        }
    }
};

}  // namespace kbest::select
