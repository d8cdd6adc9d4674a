// A source is what a block selects from. Its ForEach hands every item to a visitor once, a few at a time.
// Whole warps call the visitor together, so it may use warp collectives.
#pragma once

#include <kbest/block/warp.cuh>

#include "select/cuda/row.cuh"

namespace kbest::select {

inline constexpr unsigned kPaddingIndex = 0x80000000U;

// Candidates with neighbouring indices, or padding that keeps a lane in step with its warp.
template <class K, int kCount>
struct Candidates {
    static constexpr int kSize = kCount;

    K key[kCount];
    unsigned firstIndex;

    __device__ bool IsReal() const { return firstIndex < kPaddingIndex; }

    __device__ Item<K> operator[](int i) const { return Item<K>::Of(key[i], firstIndex + i); }
};

// The i-th of a contiguous row's EndItems, or padding.
template <class T>
__device__ Candidates<Key<T>, 1> EndCandidate(const Row<T>& row, Ranking ranking, unsigned i) {
    if (i >= row.EndItems()) return {{0}, kPaddingIndex};
    return {{KeyOf<T>(row.data[row.EndIndex(i)], ranking)}, row.EndIndex(i)};
}

// Those of some candidates that pass a test.
template <int kCount>
struct PassingCandidates {
    bool passes[kCount];
    unsigned count = 0;

    template <class K, class Test>
    __device__ PassingCandidates(const Candidates<K, kCount>& candidates, Test test) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            passes[i] = candidates.IsReal() & test(candidates[i]);
            count += passes[i] ? 1 : 0;
        }
    }

    template <class K>
    __device__ void Store(const Candidates<K, kCount>& candidates, Item<K>* out) const {
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            if (passes[i]) *out++ = candidates[i];
        }
    }
};

// Reserves `count` slots from a counter in shared memory, and returns the first. threadIdx.y is 0, but stops
// the compiler from aggregating the atomic over the warp, which costs more than it saves for so few lanes.
__device__ inline unsigned Reserve(unsigned* counter, unsigned count) {
    return atomicAdd(counter + threadIdx.y, count);
}

// Reserve with one atomic for the whole warp, for when many lanes want up to kMost slots each. The prefix sum
// comes from a ballot on each bit of `count`; unlike the steps of a shuffle scan, those are independent.
template <int kMost>
__device__ unsigned ReserveForWarp(unsigned* counter, unsigned count) {
    const unsigned lowerLanes = (1U << LaneId()) - 1;
    unsigned before = 0;
#pragma unroll
    for (unsigned bit = 1; bit <= kMost; bit *= 2)
        before += bit * __popc(__ballot_sync(kFullWarp, (count & bit) != 0) & lowerLanes);
    const bool reserves = LaneId() == kWarpSize - 1 && before + count != 0;
    const unsigned first = reserves ? Reserve(counter, before + count) : 0;
    return before + __shfl_sync(kFullWarp, first, kWarpSize - 1);
}

// A block-strided loop over [first, end). Each thread fetches one step ahead, so `fetch` runs past `end` too.
template <class Fetch, class Visit>
__device__ void ForEachFetched(unsigned first, unsigned end, Fetch fetch, Visit visit) {
    unsigned position = first + threadIdx.x;
    if (position - LaneId() >= end) return;
    auto next = fetch(position);
#pragma unroll 1
    do {
        const auto current = next;
        position += blockDim.x;
        next = fetch(position);
        visit(current);
    } while (position - LaneId() < end);
}

// A row, or the listed groups of it. Its vectors are numbered as "slots", and a block may take a range of
// them. The few elements at the ends of an unaligned row always go with slot 0, listed or not: spare
// candidates do no harm, and the loop over vectors then has no special case.
template <class T>
struct RowSource {
    static constexpr unsigned kWidth = Vector<T>::kWidth;
    static constexpr unsigned kMostEndItems = 2 * (kWidth - 1);

    Row<T> row;
    Ranking ranking;
    const ItemOf<T>* groups;  // null for the whole row
    int groupShift;
    unsigned firstSlot;
    unsigned endSlot;
    bool hasScalarElements = row.stride != 1 || (row.head | row.length % kWidth) != 0;

    __device__ static RowSource Whole(const Row<T>& row, Ranking ranking) {
        return {row, ranking, nullptr, 0, 0, row.Vectors()};
    }

    __device__ static RowSource Listed(const Row<T>& row, Ranking ranking, const ItemOf<T>* groups,
                                       unsigned count, int groupShift) {
        return {row, ranking, groups, groupShift, 0, count << groupShift};
    }

    template <class Visit>
    __device__ void ForEach(Visit visit) const {
        if (row.stride == 1) {
            ForEachWholeVector([&](const Fetched<Vector<T>>& fetched) {
                Candidates<Key<T>, kWidth> candidates{{}, fetched.index};
                KeysOf(fetched.payload, ranking, candidates.key);
                visit(candidates);
            });
        }
        if (hasScalarElements) ForEachScalarElement(visit);
    }

    // As ForEach, but a whole vector shows only its best key.
    template <class Visit>
    __device__ void ForEachBest(Visit visit) const {
        if (row.stride == 1) {
            ForEachWholeVector([&](const Fetched<Vector<T>>& fetched) {
                visit(Candidates<Key<T>, 1>{{BestKey(fetched.payload, ranking)}, fetched.index});
            });
        }
        if (hasScalarElements) ForEachScalarElement(visit);
    }

    // Starts bringing the slots into L2, since ForEach alone has too few loads in flight to hide memory.
    __device__ void Prefetch() const {
        if (row.stride != 1 || endSlot - firstSlot <= 2 * blockDim.x) return;
        const int shift = groups == nullptr ? 2 : min(groupShift, 2);
        for (unsigned slot = firstSlot + (threadIdx.x << shift); slot < endSlot;
             slot += blockDim.x << shift) {
            const unsigned vector = VectorAt(slot);
            if (row.IsWhole(vector)) asm volatile("prefetch.L2 [%0];" ::"l"(row.Address(vector)));
        }
    }

private:
    template <class Payload>
    struct Fetched {
        Payload payload = {};
        unsigned index = kPaddingIndex;
    };

    __device__ unsigned VectorAt(unsigned slot) const {
        if (groups == nullptr) return slot;
        return (groups[slot >> groupShift].Index() << groupShift) + (slot & ((1U << groupShift) - 1));
    }

    template <class Visit>
    __device__ void ForEachWholeVector(Visit visit) const {
        const auto fetch = [&](unsigned slot) {
            Fetched<Vector<T>> fetched{};
            if (slot >= endSlot) return fetched;
            const unsigned vector = VectorAt(slot);
            if (row.IsWhole(vector)) fetched = {Vector<T>::Load(row.Address(vector)), row.FirstIndex(vector)};
            return fetched;
        };
        ForEachFetched(firstSlot, endSlot, fetch, visit);
    }

    // The ends of a contiguous row, or all of a strided one.
    template <class Visit>
    __device__ void ForEachScalarElement(Visit visit) const {
        const unsigned ends = firstSlot == 0 ? row.EndItems() : 0;
        const unsigned count = row.stride == 1 ? ends : (endSlot - firstSlot) * kWidth;
        const auto fetch = [&](unsigned i) {
            Fetched<Bits<T>> fetched{};
            if (i >= count) return fetched;
            const unsigned end = row.EndIndex(i);
            const unsigned index =
                row.stride == 1 ? end : VectorAt(firstSlot + i / kWidth) * kWidth + i % kWidth;
            if (index < row.length) fetched = {row.data[index * row.stride], index};
            return fetched;
        };
        ForEachFetched(0, count, fetch, [&](const Fetched<Bits<T>>& fetched) {
            visit(Candidates<Key<T>, 1>{{KeyOf<T>(fetched.payload, ranking)}, fetched.index});
        });
    }
};

}  // namespace kbest::select
