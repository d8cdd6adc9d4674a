// Selects the best k of the candidates that a block's or a cluster's threads offer, in shared memory.
#pragma once

#include "decode/beam_step/cuda/scoring.cuh"
#include "select/cuda/block_sort.cuh"
#include "select/cuda/cluster_list.cuh"
#include "select/cuda/part_bound.cuh"

namespace kbest::beam {

// A sentence's selection runs twice: among its chunks, and then among the words of the best chunks.
enum Level : std::uint8_t { kChunks, kWords };

// The same in every block of the cluster.
struct CandidateList {
    const Candidate* candidates;
    unsigned count;
};

// It first observes the threads' scores, and finds a lower bound that about k candidates reach. Threads then
// offer the candidates that do. The bound only ever rises, so the second level starts with a tight one.
template <class Cluster>
class Selector {
public:
    // A barrier must follow it.
    __device__ Selector(const SelectorPlan& plan, const Problem& problem) : plan_(plan), problem_(problem) {
        Parts(kChunks, false).Clear(4);
        if (threadIdx.x == 0) {
            Own().counts[kChunks] = Own().counts[kWords] = 0;
            Own().leastTied[kChunks] = Own().leastTied[kWords] = ~0U;
            Own().kth = {};
        }
    }

    __device__ bool MayReach(float score) const { return score >= boundScore_; }
    __device__ bool Reaches(const Candidate& candidate) const { return !bound_.Beats(candidate); }

    // Records a candidate's score, at most once for each candidate. `number` picks the part whose maximum the
    // score may raise. Any number is right, and the bound is tightest if good candidates have different ones.
    __device__ void Observe(Level level, unsigned number, float score) const {
        if (MayReach(score)) Parts(level, false).Hint(number, KeyOfFloat(score));
    }

    // Ends a pass of Observe, or with `areTies` of ObserveTie. Returns whether many scores equal the bound.
    // The caller then passes the same candidates, or more, to ObserveTiedX and ObserveTie.
    __device__ bool RaiseBoundToObserved(Level level, bool areTies) {
        // Too many ties reached the bound of any offers so far, so those offers are dropped.
        if (areTies && threadIdx.x == 0) Own().counts[level] = 0;
        const auto found = Parts(level, areTies).Find();
        if (!areTies) {
            if (found.key > bound_.LeadingKey()) SetBound(Candidate::WorstWith(found.key));
            return found.isTied && found.key == bound_.LeadingKey() && boundScore_ != -kInfinity;
        }
        // At least k candidates score higher, or tie and come no later than `place` in the order of beams and
        // words. No tie has a lower x than `x`. So k candidates reach a bound made of that place and that x.
        const unsigned place = ~found.key;
        const unsigned x = Cluster::template Fold<unsigned>(&Own().leastTied[level], MinOp{});
        if (place != ~0U && x != ~0U)
            RaiseBound(Candidate::Of(boundScore_, place / problem_.vocabulary, FloatOfKey(x),
                                     place % problem_.vocabulary));
        return false;
    }

    // Tracks the least x among the candidates that tie with the bound. If it returns true, call ObserveTie
    // for each word with this score and x.
    __device__ bool ObserveTiedX(Level level, float score, float x) const {
        if (score == boundScore_) atomicMin(&Own().leastTied[level], KeyOfFloat(x));
        return MayReach(score);
    }
    // Records where such a word lies: at `word`, which is in the vocabulary, or before it.
    __device__ void ObserveTie(Level level, unsigned number, float score, unsigned beam,
                               unsigned word) const {
        Parts(level, true).Hint(number, score > boundScore_ ? ~0U : ~(beam * problem_.vocabulary + word));
    }

    // Returns false if the block's list is full. More offers would then be in vain.
    __device__ bool Offer(Level level, const Candidate& candidate) const {
        const unsigned slot = select::Reserve(&Own().counts[level], 1);
        if (slot < plan_.capacity) OwnList(level)[slot] = candidate;
        return slot < plan_.capacity;
    }

    // All offers so far. The count may be above the capacity, and then some are missing. The words are
    // gathered where the block's own chunks were, which nobody reads any more.
    __device__ CandidateList Gather(Level level) const {
        Cluster::Sync();
        if (Cluster::Size() == 1) return {OwnList(level), Own().counts[level]};
        select::ClusterList<Candidate> lists(OwnList(level), &Own().counts[level], Own().lengths);
        Candidate* const all = List(level == kChunks ? 2 : kChunks);
        const unsigned total = lists.Total();
        lists.Limit(plan_.capacity);
        lists.CopyTo(all, plan_.capacity);
        __syncthreads();
        return {all, total};
    }

    // Raises the bound to the k-th best of more than k offers, and empties the lists for a new pass.
    __device__ void RaiseBoundToKth(Level level, const CandidateList& found) {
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
            Own().counts[level] = 0;
        }
        __syncthreads();
        RaiseBound(Own().bestKth);
    }

    // Calls emit(rank, candidate) for each of the best k, in some thread of the cluster.
    template <class Emit>
    __device__ void Rank(const CandidateList& found, unsigned k, const Emit& emit) const {
        select::RankByCounting(found.candidates, found.count, k, emit, Cluster::Rank(), Cluster::SizeShift());
    }

    // For a lone block with k chunks or more: the best k, in order. The one after them stays too if words are
    // penalised, since it may be the other kind of the same chunk.
    __device__ CandidateList KeepBestChunks(const CandidateList& chunks) {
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
        unsigned leastTied[2];  // the key of the least x among the candidates that tie at the bound
        unsigned lengths[kWarpSize];
    };
    static_assert(sizeof(State) <= SelectorPlan::kStateBytes);

    __device__ State& Own() const { return *plan_.state.Data<State>(); }
    __device__ select::PartBound<Cluster> Parts(Level level, bool areTies) const {
        return select::PartBound<Cluster>(plan_.quorum, plan_.parts.Data<unsigned>())
            .After(2 * level + (areTies ? 1 : 0));
    }
    __device__ Candidate* List(unsigned number) const {
        return plan_.lists.Data<Candidate>() + number * plan_.capacity;
    }
    __device__ Candidate* OwnList(Level level) const { return List(level); }

    __device__ void RaiseBound(Candidate bound) {
        if (bound.Beats(bound_)) SetBound(bound);
    }
    __device__ void SetBound(Candidate bound) {
        bound_ = bound;
        boundScore_ = bound_.Score();
    }

    const SelectorPlan& plan_;
    const Problem& problem_;
    Candidate bound_ = Candidate::WorstWith(KeyOfFloat(-kInfinity));
    float boundScore_ = -kInfinity;
};

}  // namespace kbest::beam
