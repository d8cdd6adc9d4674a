// The tile of a row that one warp of the sieve holds in registers and filters.
#pragma once

#include <kbest/launch.cuh>

#include "select/cuda/cluster.cuh"
#include "select/cuda/source.cuh"
#include "topk/cuda/plan.h"

namespace kbest::topk {

// A tile is kLoads neighbouring vectors for each lane, numbered among the row's whole vectors.
template <class T>
class SieveTile {
public:
    static constexpr int kLoads = SievePlan::kLoads;
    static constexpr unsigned kVectors = kLoads * kWarpSize;
    using Vector = select::Vector<T>;

    // The first vector of a block's tile with this number. The blocks interleave tile by tile, in a hashed
    // order, so that the winners spread over all of them even in a row with a trend or a period.
    __device__ static unsigned FirstOf(unsigned tile) {
        using select::Cluster;
        const unsigned turn = (Cluster::Rank() + (tile * 0x9E3779B9U >> 28)) & (Cluster::Size() - 1);
        return (tile * Cluster::Size() + turn) * kVectors;
    }

    // Starts bringing a tile into L2, a line for each lane.
    __device__ static void Prefetch(const Vector* start, unsigned vectors, unsigned first) {
        const unsigned vector = first + LaneId() * kLoads;
        if (vector < vectors) PrefetchToL2(start + vector);
    }

    // The tile begins inside the row, whose whole vectors are `start` and those after it.
    __device__ SieveTile(const Vector* start, unsigned vectors, unsigned first) : first_(first + LaneId()) {
        if (first + kVectors <= vectors) {
#pragma unroll
            for (int i = 0; i < kLoads; ++i) loaded_[i] = Vector::LoadOnce(start + first_ + i * kWarpSize);
            return;
        }
#pragma unroll
        for (int i = 0; i < kLoads; ++i)
            loaded_[i] = Vector::LoadOnce(start + min(first_ + i * kWarpSize, vectors - 1));
        present_ = (1U << select::CeilDiv<unsigned>(vectors - min(first_, vectors), kWarpSize)) - 1;
    }

    // Calls visit(candidates) for the vectors that hold a key of `least` or more. As in source.cuh, the whole
    // warp calls it together. `firstIndex` is that of the row's first whole vector.
    template <class Visit>
    __device__ void ForEachReaching(unsigned least, select::Ranking ranking, unsigned firstIndex,
                                    Visit visit) const {
        unsigned hits = (ranking.largest ? Reaching(least, true) : Reaching(least, false)) & present_;
        for (; __any_sync(kFullWarp, hits != 0); hits &= hits - 1) {
            const unsigned i = __ffs(static_cast<int>(hits)) - 1;
            const unsigned index = firstIndex + (first_ + i * kWarpSize) * Vector::kWidth;
            select::Candidates<unsigned, Vector::kWidth> candidates{
                {}, hits != 0 ? index : select::kPaddingIndex};
            select::KeysOf(Pick<0, kLoads>(i), ranking, candidates.key);
            visit(candidates);
        }
    }

private:
    __device__ unsigned Reaching(unsigned least, bool isLargest) const {
        unsigned hits = 0;
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            if (select::BestKey(loaded_[i], {isLargest}) >= least) hits |= 1U << i;
        }
        return hits;
    }

    // An index that is known only at run time would move the vectors out of their registers.
    template <int kFirst, int kCount>
    __device__ Vector Pick(unsigned i) const {
        if constexpr (kCount == 1) {
            return loaded_[kFirst];
        } else {
            Vector picked = Pick<kFirst, kCount / 2>(i);
            const Vector upper = Pick<kFirst + kCount / 2, kCount / 2>(i);
#pragma unroll
            for (int j = 0; j < 4; ++j)
                picked.word[j] = (i & kCount / 2) != 0 ? upper.word[j] : picked.word[j];
            return picked;
        }
    }

    unsigned first_;
    unsigned present_ = ~0U;  // a bit for each loaded vector that lies inside the row
    Vector loaded_[kLoads];
};

}  // namespace kbest::topk
