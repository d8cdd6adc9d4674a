// What a block selects from. ForEach hands every candidate to a visitor once, a few at a time; whole warps
// call the visitor together, so it may use warp collectives.
#pragma once

#include <kbest/block/warp.cuh>

#include "select/cuda/row.cuh"

namespace kbest::select {

// Candidates with neighbouring indices. Those whose index is not below `end` are padding.
template <class K, int kCount>
struct Candidates {
    static constexpr int kSize = kCount;
    static constexpr unsigned kNoIndex = 0x80000000U;

    K key[kCount];
    unsigned firstIndex;
    unsigned end;

    __device__ unsigned Index(int i) const { return firstIndex + i; }
    __device__ bool IsReal(int i) const { return Index(i) < end; }
};

// A row, or only the listed groups of it. Its vectors are numbered as "slots", and a block may take a range.
template <class T>
struct RowSource {
    using Batch = Candidates<Key<T>, Vector<T>::kWidth>;
    static constexpr int kLoads = 4;

    Row<T> row;
    bool largest;
    const ItemOf<T>* groups;  // null for the whole row
    int groupShift;
    unsigned firstSlot;
    unsigned endSlot;

    __device__ static RowSource Whole(const Row<T>& row, bool largest) {
        return {row, largest, nullptr, 0, 0, row.Vectors()};
    }

    __device__ static RowSource Listed(const Row<T>& row, bool largest, const ItemOf<T>* groups,
                                       unsigned count, int groupShift) {
        return {row, largest, groups, groupShift, 0, count << groupShift};
    }

    // Calls visit(vector, number, isReal).
    template <class Visit>
    __device__ void ForEachVector(Visit visit) const {
        const unsigned vectors = row.Vectors();
        for (unsigned tile = firstSlot + WarpId() * kWarpSize; tile < endSlot; tile += kLoads * blockDim.x) {
            unsigned number[kLoads];
            Vector<T> loaded[kLoads] = {};
#pragma unroll
            for (int i = 0; i < kLoads; ++i) {
                const unsigned slot = tile + i * blockDim.x + LaneId();
                number[i] = slot < endSlot ? VectorAt(slot) : vectors;
                if (row.IsWhole(number[i])) loaded[i] = row.LoadWhole(number[i]);
            }
            // The loads overlap, but the visitor's code stands once: the vectors rotate through place 0.
            const unsigned end = min(endSlot, tile + kLoads * blockDim.x);
#pragma unroll 1
            for (unsigned slot = tile; slot < end; slot += blockDim.x) {
                const bool isReal = number[0] < vectors;
                if (isReal && !row.IsWhole(number[0])) loaded[0] = row.LoadPartial(number[0]);
                visit(loaded[0], number[0], isReal);
#pragma unroll
                for (int i = 1; i < kLoads; ++i) {
                    number[i - 1] = number[i];
                    loaded[i - 1] = loaded[i];
                }
            }
        }
    }

    template <class Visit>
    __device__ void ForEach(Visit visit) const {
        ForEachVector([&](const Vector<T>& vector, unsigned number, bool isReal) {
            Batch batch;
#pragma unroll
            for (int i = 0; i < Batch::kSize; ++i) batch.key[i] = KeyOf<T>(vector[i], largest);
            batch.firstIndex = isReal ? row.FirstIndex(number) : Batch::kNoIndex;
            batch.end = row.length;
            visit(batch);
        });
    }

private:
    __device__ unsigned VectorAt(unsigned slot) const {
        if (groups == nullptr) return slot;
        return (groups[slot >> groupShift].Index() << groupShift) + (slot & ((1U << groupShift) - 1));
    }
};

// Items that were collected earlier.
template <class K>
struct ItemSource {
    using Batch = Candidates<K, 1>;

    const Item<K>* items;
    unsigned count;

    template <class Visit>
    __device__ void ForEach(Visit visit) const {
        for (unsigned tile = WarpId() * kWarpSize; tile < count; tile += blockDim.x) {
            const unsigned i = tile + LaneId();
            const Item<K> item = i < count ? items[i] : Item<K>{};
            visit(Batch{{item.key}, item.Index(), Batch::kNoIndex});
        }
    }
};

}  // namespace kbest::select
