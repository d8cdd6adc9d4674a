// Items that the blocks of a cluster gather, each in its own shared memory, and then all read.
#pragma once

#include "select/cuda/cluster.cuh"
#include "select/cuda/source.cuh"

namespace kbest::select {

// A block's own list. Its count goes on past the capacity, and then some items are missing.
template <class K>
struct ItemList {
    Item<K>* items;
    unsigned* count;
    unsigned capacity;

    // Adds the candidates that pass the test. A whole warp calls it.
    template <int kCount, class Test>
    __device__ void Add(const Candidates<K, kCount>& candidates, Test test) const {
        const PassingCandidates wanted(candidates, test);
        const unsigned slot = ReserveForWarp<kCount>(count, wanted.count);
        if (slot + wanted.count <= capacity) wanted.Store(candidates, items + slot);
    }
};

// The lists of all blocks, which lie at the same address in each. A cluster barrier has made them visible.
template <class Element>
class ClusterList {
public:
    // `lengths` is shared memory for 32 numbers. One warp fetches the lists' lengths into it, since reads
    // from other blocks are costly. In a cluster of several blocks this is a block barrier.
    __device__ ClusterList(const Element* own, const unsigned* count, unsigned* lengths) : own_(own) {
        if (Cluster::Size() == 1) {
            count_ = LaneId() == 0 ? *count : 0;
            return;
        }
        if (threadIdx.x < kWarpSize)
            lengths[threadIdx.x] = threadIdx.x < Cluster::Size() ? *Cluster::At(count, threadIdx.x) : 0;
        __syncthreads();
        count_ = lengths[LaneId()];
    }

    __device__ unsigned Total() const { return WarpReduce(count_, SumOp{}); }
    __device__ unsigned Longest() const { return WarpReduce(count_, MaxOp{}); }

    // Takes only so many from the front of each list.
    __device__ void Limit(unsigned most) { count_ = min(count_, most); }

    // Calls visit(place, element, isReal) with each element's place in the lists joined end to end. Whole
    // warps call it together.
    template <class Visit>
    __device__ void ForEachPlaced(Visit visit) const {
        // Warps take turns at the lists, and several share one if there are enough.
        const unsigned warps = blockDim.x / kWarpSize;
        const unsigned shares = max(warps >> Cluster::SizeShift(), 1U);
#pragma unroll 1
        for (unsigned task = UniformWarpId(); task < shares << Cluster::SizeShift(); task += warps) {
            const unsigned rank = (task + Cluster::Rank()) & (Cluster::Size() - 1);
            const unsigned count = __shfl_sync(kFullWarp, count_, rank);
            const unsigned before = WarpReduce(LaneId() < rank ? count_ : 0U, SumOp{});
            const Element* const list = Cluster::At(own_, rank);
            const auto fetch = [&](unsigned i) { return i < count ? list[i] : Element{}; };
            const unsigned step = shares * kWarpSize;
            unsigned i = (task >> Cluster::SizeShift()) * kWarpSize + LaneId();
            // Another block's memory is slow to answer, so two loads run ahead.
            Element next = fetch(i);
            Element afterNext = fetch(i + step);
#pragma unroll 1
            for (; i - LaneId() < count; i += step) {
                const Element element = next;
                next = afterNext;
                afterNext = fetch(i + 2 * step);
                visit(before + i, element, i < count);
            }
        }
    }

    // Copies the first `most` of them to `out`. A barrier must follow.
    __device__ void CopyTo(Element* out, unsigned most) const {
        ForEachPlaced([&](unsigned place, const Element& element, bool isReal) {
            if (isReal && place < most) out[place] = element;
        });
    }

    // As a source of items: see source.cuh.
    template <class Visit>
    __device__ void ForEach(Visit visit) const {
        ForEachPlaced([&](unsigned /*place*/, const Element& item, bool isReal) {
            visit(Candidates<decltype(item.key), 1>{{item.key}, isReal ? item.Index() : kPaddingIndex});
        });
    }

private:
    const Element* own_;
    unsigned count_;  // of the block whose rank is this lane's number
};

}  // namespace kbest::select
