// The best k of the candidates that a block's threads offer.
#pragma once

#include <kbest/block/shared_layout.h>

#include <algorithm>
#include <bit>

#include "beam/cuda/scoring.cuh"

namespace kbest::beam {

// Threads first hint at scores, of which the k-th best is a bound that about k candidates reach. Then they
// offer those that do. The bound only ever rises, so a second choice among the first's members starts tight.
class BlockChooser {
public:
    struct Layout {
        static Layout For(int k, SharedLayout& shared) {
            const unsigned parts = std::clamp(std::bit_ceil(3U * k), 32U, 256U);
            return {shared.Add<Candidate>(std::max(128, 4 * k)), shared.Add<unsigned>(parts),
                    shared.Add<unsigned>(3)};
        }

        SharedArray<Candidate> found;  // more than k, so that every overflow raises the bound
        SharedArray<unsigned> parts;   // the best score key of each of some disjoint sets of candidates
        SharedArray<unsigned> words;   // the k-th best of those, and the counts of two rounds
    };

    // A barrier must follow it.
    __device__ BlockChooser(const Layout& layout, unsigned k) : layout_(layout), k_(k) {
        ClearParts();
        if (threadIdx.x < layout.words.count) layout.words.Data()[threadIdx.x] = 0;
    }

    __device__ bool MayReach(float score) const { return score >= boundScore_; }

    // Says that a candidate has this score. Each candidate is hinted at most once, under any number.
    __device__ void Hint(unsigned number, float score) const {
        if (MayReach(score)) atomicMax(&layout_.parts.Data()[number & (Parts() - 1)], KeyOfFloat(score));
    }

    // Returns whether the candidate reaches the bound.
    __device__ bool Offer(const Candidate& candidate) const {
        if (bound_.Beats(candidate)) return false;
        const unsigned slot = atomicAdd(&Count(), 1);
        if (slot < layout_.found.count) layout_.found.Data()[slot] = candidate;
        return true;
    }

    // Calls `offerAll` until all that reach the bound fit, which takes more than one round only among ties.
    // Writes the best of them to `best` in order, and returns their number. It starts and ends with a
    // barrier.
    template <class OfferAll>
    __device__ unsigned Choose(Candidate* best, const OfferAll& offerAll) {
        RaiseBoundToHints();
        const auto capacity = static_cast<unsigned>(layout_.found.count);
        while (true) {
            offerAll();
            __syncthreads();
            const unsigned count = Count();
            // The other count was last read before the previous round's closing barrier.
            round_ ^= 1;
            if (threadIdx.x == 0) Count() = 0;
            Rank(min(count, capacity), best);
            __syncthreads();
            if (count >= k_) SetBound(best[k_ - 1]);
            if (count <= capacity) return min(count, k_);
        }
    }

private:
    __device__ unsigned Parts() const { return static_cast<unsigned>(layout_.parts.count); }
    __device__ unsigned& HintedKey() const { return layout_.words.Data()[2]; }
    __device__ unsigned& Count() const { return layout_.words.Data()[round_]; }

    __device__ void ClearParts() const {
        if (threadIdx.x < Parts()) layout_.parts.Data()[threadIdx.x] = 0;
    }

    __device__ void SetBound(const Candidate& bound) {
        bound_ = bound;
        boundScore_ = bound.Score();
    }

    // The highest part that k parts reach.
    __device__ void RaiseBoundToHints() {
        const unsigned* parts = layout_.parts.Data();
        __syncthreads();
        const unsigned firstRival = parts[LaneId()];
        unsigned highest = 0;
#pragma unroll 1
        for (unsigned i = WarpId(); i < Parts(); i += blockDim.x / kWarpSize) {
            const unsigned key = parts[i];
            unsigned reach = firstRival >= key ? 1 : 0;
#pragma unroll 1
            for (unsigned rival = kWarpSize + LaneId(); rival < Parts(); rival += kWarpSize)
                reach += parts[rival] >= key ? 1 : 0;
            if (WarpReduce(reach, SumOp{}) >= k_) highest = max(highest, key);
        }
        if (LaneId() == 0) atomicMax(&HintedKey(), highest);
        __syncthreads();
        ClearParts();
        const unsigned key = HintedKey();
        if (key > KeyOfFloat(boundScore_)) SetBound(Candidate::WorstWith(FloatOfKey(key)));
    }

    // A warp counts the betters of one candidate, 32 at a time, and gives up on it at k.
    __device__ void Rank(unsigned count, Candidate* best) const {
        const Candidate* found = layout_.found.Data();
        const Candidate firstRival = LaneId() < count ? found[LaneId()] : Candidate{};
#pragma unroll 1
        for (unsigned i = WarpId(); i < count; i += blockDim.x / kWarpSize) {
            const Candidate candidate = found[i];
            unsigned rank = __popc(__ballot_sync(kFullWarp, firstRival.Beats(candidate)));
#pragma unroll 1
            for (unsigned start = kWarpSize; start < count && rank < k_; start += kWarpSize) {
                const unsigned rival = start + LaneId();
                const Candidate other = found[min(rival, count - 1)];
                rank += __popc(__ballot_sync(kFullWarp, rival < count && other.Beats(candidate)));
            }
            if (rank < k_ && LaneId() == 0) best[rank] = candidate;
        }
    }

    const Layout& layout_;
    unsigned k_;
    unsigned round_ = 0;
    Candidate bound_ = Candidate::WorstWith(-kInfinity);
    float boundScore_ = -kInfinity;
};

}  // namespace kbest::beam
