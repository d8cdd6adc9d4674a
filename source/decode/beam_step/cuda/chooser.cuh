// The best k of the candidates that a cluster's threads offer.
#pragma once

#include "decode/beam_step/cuda/scoring.cuh"
#include "select/cuda/block_sort.cuh"
#include "select/cuda/cluster_list.cuh"
#include "select/cuda/part_bound.cuh"

namespace kbest::beam {

enum Stage : std::uint8_t { kChunks, kWords };

// The same in every block of the cluster.
struct Found {
    const Candidate* candidates;
    unsigned count;
};

// Threads first hint at scores, of which the k-th best is a bound that about k candidates reach. Then they
// offer those that do. There are two stages, and the bound only ever rises, so the second starts tight.
template <class Cluster>
class Chooser {
public:
    // A barrier must follow it.
    __device__ Chooser(const ChooserPlan& plan, const Problem& problem) : plan_(plan), problem_(problem) {
        Parts(kChunks, false).Clear(4);
        if (threadIdx.x == 0) {
            Own().counts[kChunks] = Own().counts[kWords] = 0;
            Own().leastTied[kChunks] = Own().leastTied[kWords] = ~0U;
            Own().kth = {};
        }
    }

    __device__ bool MayReach(float score) const { return score >= boundScore_; }
    __device__ bool Reaches(const Candidate& candidate) const { return !bound_.Beats(candidate); }

    // Says that a candidate has this score. Each candidate is hinted at most once, under any number.
    __device__ void Hint(Stage stage, unsigned number, float score) const {
        if (MayReach(score)) Parts(stage, false).Hint(number, KeyOfFloat(score));
    }

    // After a pass of hints, or of ties. Returns whether many scores tie at the bound. The same candidates,
    // or more, are then to be hinted as ties.
    __device__ bool RaiseBoundToHints(Stage stage, bool areTies) {
        // Any offers so far were made under a bound that a flood of ties reaches.
        if (areTies && threadIdx.x == 0) Own().counts[stage] = 0;
        const auto found = Parts(stage, areTies).Find();
        if (!areTies) {
            if (found.key > bound_.LeadingKey()) SetBound(Candidate::WorstWith(found.key));
            return found.isTied && found.key == bound_.LeadingKey() && boundScore_ != -kInfinity;
        }
        // The first k ties by beam and word all reach the last one's place with the least x of any.
        const unsigned place = ~found.key;
        const unsigned x = Cluster::template Fold<unsigned>(&Own().leastTied[stage], MinOp{});
        if (place != ~0U && x != ~0U)
            RaiseBound(Candidate::Of(boundScore_, place / problem_.vocabulary, FloatOfKey(x),
                                     place % problem_.vocabulary));
        return false;
    }

    // Says that a beam has a word with this score and x. HintTie then says where, once for each such word.
    __device__ bool NoteTie(Stage stage, float score, float x) const {
        if (score == boundScore_) atomicMin(&Own().leastTied[stage], KeyOfFloat(x));
        return MayReach(score);
    }
    // The word is no later than `word`, which is in the vocabulary.
    __device__ void HintTie(Stage stage, unsigned number, float score, unsigned beam, unsigned word) const {
        Parts(stage, true).Hint(number, score > boundScore_ ? ~0U : ~(beam * problem_.vocabulary + word));
    }

    // Returns false if the block's list is full. More offers would then be in vain.
    __device__ bool Offer(Stage stage, const Candidate& candidate) const {
        const unsigned slot = select::Reserve(&Own().counts[stage], 1);
        if (slot < plan_.capacity) OwnList(stage)[slot] = candidate;
        return slot < plan_.capacity;
    }

    // All offers so far. The count may be above the capacity, and then some are missing. The words are
    // gathered where the block's own chunks were, which nobody reads any more.
    __device__ Found Gather(Stage stage) const {
        Cluster::Sync();
        if (Cluster::Size() == 1) return {OwnList(stage), Own().counts[stage]};
        select::ClusterList<Candidate> lists(OwnList(stage), &Own().counts[stage], Own().lengths);
        Candidate* const all = List(stage == kChunks ? 2 : kChunks);
        const unsigned total = lists.Total();
        lists.Limit(plan_.capacity);
        lists.CopyTo(all, plan_.capacity);
        __syncthreads();
        return {all, total};
    }

    // For more than k offers, which then start afresh.
    __device__ void RaiseBoundToKth(Stage stage, const Found& found) {
        Rank({found.candidates, min(found.count, plan_.capacity)}, problem_.k,
             [&](unsigned rank, const Candidate& candidate) {
                 if (rank + 1 == problem_.k) Own().kth = candidate;
             });
        Cluster::Sync();
        if (threadIdx.x == 0) {
            // What the other blocks hold is an older bound, or none.
            Candidate best = Own().kth;
#pragma unroll 4
            for (unsigned rank = 0; rank < Cluster::Size(); ++rank) {
                const Candidate other = *Cluster::At(&Own().kth, rank);
                if (other.Beats(best)) best = other;
            }
            Own().bestKth = best;
            Own().counts[stage] = 0;
        }
        __syncthreads();
        RaiseBound(Own().bestKth);
    }

    // Calls emit(rank, candidate) for each of the best k, in some thread of the cluster.
    template <class Emit>
    __device__ void Rank(const Found& found, unsigned k, const Emit& emit) const {
        select::RankByCounting(found.candidates, found.count, k, emit, Cluster::Rank(), Cluster::SizeShift());
    }

    // For a lone block with k chunks or more: the best k, in order. The one after them stays too if words are
    // penalised, since it may be the other kind of the same chunk.
    __device__ Found KeepBestChunks(const Found& chunks) {
        const unsigned kept = min(chunks.count, problem_.k + (problem_.repeated.IsPresent() ? 1 : 0));
        Rank(chunks, kept, [&](unsigned rank, const Candidate& chunk) { List(2)[rank] = chunk; });
        __syncthreads();
        RaiseBound(List(2)[problem_.k - 1]);
        return {List(2), kept};
    }

private:
    struct State {
        Candidate kth;  // the last that this block has ranked
        Candidate bestKth;
        unsigned counts[2];
        unsigned leastTied[2];  // the key of the least x among hints that tie at the bound
        unsigned lengths[kWarpSize];
    };
    static_assert(sizeof(State) <= ChooserPlan::kStateBytes);

    __device__ State& Own() const { return *plan_.state.Data<State>(); }
    __device__ select::PartBound<Cluster> Parts(Stage stage, bool areTies) const {
        return select::PartBound<Cluster>(plan_.quorum, plan_.parts.Data<unsigned>())
            .After(2 * stage + (areTies ? 1 : 0));
    }
    __device__ Candidate* List(unsigned number) const {
        return plan_.lists.Data<Candidate>() + number * plan_.capacity;
    }
    __device__ Candidate* OwnList(Stage stage) const { return List(stage); }

    __device__ void RaiseBound(Candidate bound) {
        if (bound.Beats(bound_)) SetBound(bound);
    }
    __device__ void SetBound(Candidate bound) {
        bound_ = bound;
        boundScore_ = bound_.Score();
    }

    const ChooserPlan& plan_;
    const Problem& problem_;
    Candidate bound_ = Candidate::WorstWith(KeyOfFloat(-kInfinity));
    float boundScore_ = -kInfinity;
};

}  // namespace kbest::beam
