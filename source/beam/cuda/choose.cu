// The kernel in which one block finishes a sentence: score the beams, find the k best chunks, and read only
// those again. The k-th of them is a proven bound, since each of k chunks holds a word that reaches it.
#include <kbest/block/shared_layout.h>

#include <algorithm>

#include "beam/cuda/scoring.cuh"
#include "select/cuda/launch.cuh"
#include "select/cuda/sizes.h"

namespace kbest::beam {
namespace {

using namespace select;

// A chosen chunk is read by several warps, so that few chunks still occupy them all.
constexpr int kSliceSlots = 16;
constexpr unsigned kSlicesPerChunk = kChunkWords / (kSliceSlots * kWarpSize);

struct Layout {
    SharedArray<BeamScorer> scorers;
    SharedArray<Candidate> found;  // more than k, so that every overflow raises the bound
    SharedArray<Candidate> chunks;
    SharedArray<Candidate> best;
    SharedArray<unsigned> counts;
};

// The best k of the candidates that a block's threads offer.
class BlockChooser {
public:
    __device__ BlockChooser(const Layout& layout, unsigned k)
        : found_(layout.found.Data()),
          capacity_(static_cast<unsigned>(layout.found.count)),
          counts_(layout.counts.Data()),
          k_(k) {
        if (threadIdx.x < 2) counts_[threadIdx.x] = 0;
    }

    // Calls `offerAll` until all that reach the bound fit, writes the best of them to `best` in order, and
    // returns their number. A barrier must precede it, and one ends it.
    template <class OfferAll>
    __device__ unsigned Choose(Candidate* best, const OfferAll& offerAll) {
        while (true) {
            offerAll();
            __syncthreads();
            const unsigned count = counts_[round_];
            // The other counter was last read before the previous round's closing barrier.
            round_ ^= 1;
            if (threadIdx.x == 0) counts_[round_] = 0;
            Rank(min(count, capacity_), best);
            __syncthreads();
            if (count >= k_) SetBound(best[k_ - 1]);
            if (count <= capacity_) return min(count, k_);
        }
    }

    // A cheap first test, which few words pass.
    __device__ bool MayReach(float score) const { return !(score < boundScore_); }

    __device__ void Offer(const Candidate& candidate) const {
        if (bound_.Beats(candidate)) return;
        const unsigned slot = atomicAdd(&counts_[round_], 1);
        if (slot < capacity_) found_[slot] = candidate;
    }

private:
    __device__ void SetBound(const Candidate& bound) {
        bound_ = bound;
        boundScore_ = bound.Score();
    }

    // A warp counts the betters of one candidate, 32 at a time, and gives up on it at k.
    __device__ void Rank(unsigned count, Candidate* best) const {
        const Candidate firstRival = LaneId() < count ? found_[LaneId()] : Candidate{};
        for (unsigned i = WarpId(); i < count; i += blockDim.x / kWarpSize) {
            const Candidate candidate = found_[i];
            unsigned rank = __popc(__ballot_sync(kFullWarp, firstRival.Beats(candidate)));
            for (unsigned start = kWarpSize; start < count && rank < k_; start += kWarpSize) {
                const unsigned rival = start + LaneId();
                rank += __popc(__ballot_sync(kFullWarp, rival < count && found_[rival].Beats(candidate)));
            }
            if (rank < k_ && LaneId() == 0) best[rank] = candidate;
        }
    }

    Candidate* found_;
    unsigned capacity_;
    unsigned* counts_;
    unsigned k_;
    unsigned round_ = 0;
    Candidate bound_ = Candidate::Worst();
    float boundScore_ = -kInfinity;
};

__device__ void ScoreBeams(const Batch& batch, BeamScorer* scorers) {
    for (unsigned beam = WarpId(); beam < batch.problem.beams; beam += blockDim.x / kWarpSize) {
        const BeamScorer scorer = BeamScorer::Of(batch, blockIdx.x, beam);
        if (LaneId() == 0) scorers[beam] = scorer;
    }
    __syncthreads();
}

// A chunk stands for its best word, as if that were its last, which ranks no higher.
__device__ void OfferChunks(const Batch& batch, const BeamScorer* scorers, const BlockChooser& chooser) {
    const unsigned chunks = batch.problem.beams * batch.chunksPerRow;
    for (unsigned i = threadIdx.x; i < chunks; i += blockDim.x) {
        const ChunkSummary summary = batch.summaries[blockIdx.x * chunks + i];
        const unsigned beam = i / batch.chunksPerRow;
        const unsigned lastWord = i % batch.chunksPerRow * kChunkWords + (kChunkWords - 1);
        const BeamScorer scorer = scorers[beam];
        const auto candidateOf = [&](float x, float penalty) {
            return Candidate::Of(scorer.Score(x, penalty), beam, x, lastWord);
        };
        Candidate best = candidateOf(scorer.X(summary.bestPlain), 1);
        const Candidate penalised =
            candidateOf(scorer.X(summary.bestPenalised), batch.problem.repetitionPenalty);
        if (penalised.Beats(best)) best = penalised;
        chooser.Offer(best);
    }
}

template <class T>
__device__ void OfferSlice(const Problem& problem, std::int64_t sentence, unsigned beam, unsigned first,
                           const BeamScorer& scorer, const BlockChooser& chooser) {
    const Words<kSliceSlots> words = WordReader<T, kSliceSlots>(problem, sentence, beam, first).Read();
    const auto offer = [&](int i, float x, float penalty) {
        const float score = scorer.Score(x, penalty);
        if (!chooser.MayReach(score)) return;
        const unsigned word = first + i * kWarpSize + LaneId();
        // A ruled-out word loses to all before it. Without this test, masked rows would flood the buffer.
        if (word < problem.vocabulary && (x != -kInfinity || word < problem.k))
            chooser.Offer(Candidate::Of(score, beam, x, word));
    };
    if (!scorer.isDead && (words.ruledOut | words.penalised) == 0) {
#pragma unroll
        for (int i = 0; i < kSliceSlots; ++i) offer(i, words.x[i], 1);
    } else {
#pragma unroll
        for (int i = 0; i < kSliceSlots; ++i)
            offer(i, scorer.X(words.Eligible(i)), words.IsPenalised(i) ? problem.repetitionPenalty : 1);
    }
}

template <class T>
__global__ void __launch_bounds__(1024)
    ChooseKernel(const __grid_constant__ Batch batch, const __grid_constant__ Layout layout) {
    const Problem& problem = batch.problem;
    const std::int64_t sentence = batch.firstSentence + blockIdx.x;
    BeamScorer* const scorers = layout.scorers.Data();
    Candidate* const chunks = layout.chunks.Data();
    Candidate* const best = layout.best.Data();
    BlockChooser chooser(layout, problem.k);
    AwaitEarlierKernels();
    AdmitNextKernel();

    ScoreBeams(batch, scorers);
    const unsigned chosen = chooser.Choose(chunks, [&] { OfferChunks(batch, scorers, chooser); });
    chooser.Choose(best, [&] {
        for (unsigned slice = WarpId(); slice < chosen * kSlicesPerChunk; slice += blockDim.x / kWarpSize) {
            const Candidate chunk = chunks[slice / kSlicesPerChunk];
            const unsigned first =
                chunk.Word() - (kChunkWords - 1) + slice % kSlicesPerChunk * (kChunkWords / kSlicesPerChunk);
            OfferSlice<T>(problem, sentence, chunk.Beam(), first, scorers[chunk.Beam()], chooser);
        }
    });
    if (threadIdx.x < problem.k) {
        const Candidate winner = best[threadIdx.x];
        WriteResult(problem, sentence, threadIdx.x, winner.Score(), winner.Beam(), winner.Word());
    }
}

}  // namespace

void LaunchChoose(const Batch& batch, int multiprocessors, CUstream_st* stream) {
    const int k = batch.problem.k;
    SharedLayout shared;
    const Layout layout{shared.Add<BeamScorer>(batch.problem.beams),
                        shared.Add<Candidate>(std::clamp(16 * k, 256, 1024)), shared.Add<Candidate>(k),
                        shared.Add<Candidate>(k), shared.Add<unsigned>(2)};
    // As many threads as leave every sentence running at once.
    const auto rounds = CeilDiv<std::int64_t>(batch.sentences, multiprocessors);
    const int threads = rounds == 1 ? 1024 : rounds == 2 ? 512 : 256;
    static_assert(kMaxChosen <= 256, "a thread writes one result");
    math::DispatchFloatType(batch.problem.logits.type, [&]<class T>(std::type_identity<T>) {
        Launch<ChooseKernel<T>>("BeamStep: choose", {batch.sentences, threads, shared.Bytes()}, stream, batch,
                                layout);
    });
}

}  // namespace kbest::beam
