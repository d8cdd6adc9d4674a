// The kernel that selects a sentence's best k continuations, with a block or a cluster for each sentence. It
// scores the beams, finds about the k best chunks from their summaries, and reads only those chunks again.
// Each of k chunks holds a word that reaches the k-th chunk's score, so no result lies in a worse chunk.
#include <kbest/launch.cuh>

#include "decode/beam_step/cuda/queries.cuh"
#include "decode/beam_step/cuda/selector.cuh"

namespace kbest::beam {
namespace {

using namespace select;

// What a block knows about its sentence so far. The cluster's blocks own the beams round-robin.
template <class Cluster>
struct Sentence {
    const Batch& batch;
    unsigned number;
    BeamScorer* scorers;  // of the block's own beams
    const Candidate* chunks = nullptr;

    __device__ unsigned OwnBeams() const {
        return (batch.problem.beams + Cluster::Size() - 1 - Cluster::Rank()) >> Cluster::SizeShift();
    }
    __device__ static unsigned OwnBeam(unsigned i) { return (i << Cluster::SizeShift()) + Cluster::Rank(); }
    __device__ BeamScorer ScorerOf(unsigned beam) const {
        if (Cluster::Size() == 1) return scorers[beam];
        return *Cluster::At(scorers + (beam >> Cluster::SizeShift()), beam & (Cluster::Size() - 1));
    }
};

// A ruled-out word loses to every word before it. Without this test, masked rows would flood the selector.
__device__ bool CanWin(const Problem& problem, float x, unsigned word) {
    return x != -kInfinity || word < min(problem.k, problem.vocabulary);
}

// A WordReader starts with a chain of dependent loads. The last warp prefetches them while the others score.
__device__ void PrefetchRules(const Batch& batch, std::int64_t sentence) {
    const Problem& problem = batch.problem;
    const int beam = static_cast<int>(blockDim.x - 1 - threadIdx.x);
    if (!batch.hasWordRules || beam >= min(problem.beams, kWarpSize)) return;
    if (problem.forced.IsPresent()) KeepRead(problem.forced(sentence).Get());
    KeepRead(problem.IsFinished(sentence, beam));
}

__device__ void ScoreBeams(const auto& sentence) {
#pragma unroll 1
    for (unsigned i = UniformWarpId(); i < sentence.OwnBeams(); i += blockDim.x / kWarpSize) {
        const BeamScorer scorer = BeamScorer::Of(sentence.batch, sentence.number, sentence.OwnBeam(i));
        if (LaneId() == 0) sentence.scorers[i] = scorer;
    }
    __syncthreads();
}

// A thread's chunk, as a source of candidates. Within its plain words, and within its penalised ones, a
// higher x means a higher score. So the chunk gives one candidate of each kind.
//
// The summary does not say which word is the best. In that word's place, a candidate holds the chunk's last
// word plus the kind. A later word loses ties, so the candidate is a lower bound for the chunk's real best.
class Chunk {
public:
    static constexpr auto kLevel = kChunks;

    // Words that are ruled out count as plain, unless no other word is plain and some are penalised.
    enum Kind : std::uint8_t { kPlain, kPenalised, kAll };

    __device__ static unsigned KindOf(const Candidate& chunk) { return (chunk.Word() + 1) % kChunkWords; }
    __device__ static unsigned FirstWord(const Candidate& chunk) {
        return chunk.Word() - KindOf(chunk) - (kChunkWords - 1);
    }

    __device__ void Read(const auto& sentence, unsigned number) {
        const Batch& batch = sentence.batch;
        const Problem& problem = batch.problem;
        const unsigned own = number / batch.chunksPerRow;
        const unsigned chunk = number - own * batch.chunksPerRow;
        beam_ = sentence.OwnBeam(own);
        first_ = chunk * kChunkWords;
        const ChunkSummary summary = SummariesOf(batch, sentence.number, beam_)[chunk];
        const BeamScorer scorer = sentence.scorers[own];
        x_[0] = scorer.X(summary.bestPlain);
        scores_[0] = scorer.Score(problem, x_[0], 1);
        x_[1] = scores_[1] = -kInfinity;
        if (!batch.hasWordRules) return;
        x_[1] = scorer.X(summary.bestPenalised);
        scores_[1] = scorer.Score(problem, x_[1], problem.repetitionPenalty);
    }

    // Beams tend to favour the same chunks, so each beam shifts the chunks to other parts of the bound.
    __device__ void Observe(const Problem& /*problem*/, unsigned /*number*/, const auto& selector) const {
        selector.Observe(kLevel, first_ / kChunkWords + 7 * beam_, fmaxf(scores_[0], scores_[1]));
    }

    __device__ void ObserveTies(const Problem& problem, const auto& selector) const {
        const float score = fmaxf(scores_[0], scores_[1]);
        if (!selector.ObserveTiedX(kLevel, score, score == scores_[0] ? x_[0] : x_[1])) return;
        const unsigned last = min(first_ + kChunkWords, problem.vocabulary) - 1;
        selector.ObserveTie(kLevel, first_ / kChunkWords + 7 * beam_, score, beam_, last);
    }

    __device__ void Offer(const Problem& problem, const auto& selector) const {
        const auto offer = [&](float score, float x, unsigned kind) {
            if (selector.MayReach(score) && selector.Reaches(Candidate::Of(score, beam_, x, first_)))
                selector.Offer(kLevel, Candidate::Of(score, beam_, x, first_ + (kChunkWords - 1) + kind));
        };
        const bool hasPlain = x_[0] != -kInfinity;
        const bool hasPenalised = x_[1] != -kInfinity;
        if (hasPlain || (!hasPenalised && CanWin(problem, x_[0], first_))) offer(scores_[0], x_[0], kPlain);
        if (hasPenalised) offer(scores_[1], x_[1], hasPlain ? kPenalised : kAll);
    }

private:
    float scores_[2];
    float x_[2];
    unsigned beam_;
    unsigned first_;
};

// Half of a selected chunk, as a warp's source of candidates. It holds only the words of that chunk's Kind.
template <bool kIsPlain>
class HalfChunk {
public:
    static constexpr auto kLevel = kWords;

    __device__ void Read(const auto& sentence, unsigned number) {
        const Batch& batch = sentence.batch;
        const Candidate chunk = sentence.chunks[number / 2];
        const unsigned kind = Chunk::KindOf(chunk);
        const bool isPenalised = !kIsPlain && kind != Chunk::kPlain;
        beam_ = chunk.Beam();
        first_ = Chunk::FirstWord(chunk) + number % 2 * (kChunkWords / 2);
        scorer_ = sentence.ScorerOf(beam_);
        penalty_ = isPenalised ? batch.problem.repetitionPenalty : 1;
        words_ = WordReader<kSlots, FloatTypes, kIsPlain>(batch, sentence.number, beam_, first_).Read();
        if (scorer_.isDead || isPenalised || (words_.ruledOut | words_.penalised) != 0) {
#pragma unroll
            for (int i = 0; i < kSlots; ++i) {
                const float x = scorer_.X(words_.Eligible(i));
                const bool isOwn =
                    (words_.IsPenalised(i) && x != -kInfinity) == isPenalised || kind == Chunk::kAll;
                words_.x[i] = isOwn ? x : kAbsent;
            }
        }
        FindBest();
    }

    // Beams tend to favour the same halves and lanes too, so those are spread over the parts of the bound.
    __device__ void Observe(const Problem& problem, unsigned number, const auto& selector) const {
        if (!isnan(best_))
            selector.Observe(
                kLevel, (number / 2 + number % 2 * 16) * kWarpSize + (LaneId() + 11 * number) % kWarpSize,
                scorer_.Score(problem, best_, penalty_));
    }

    __device__ void ObserveTies(const Problem& problem, const auto& selector) const {
        const float score = scorer_.Score(problem, best_, penalty_);
        if (isnan(best_) || !selector.ObserveTiedX(kLevel, score, best_)) return;
#pragma unroll
        for (int i = 0; i < kSlots; ++i) {
            const unsigned word = first_ + i * kWarpSize + LaneId();
            if (words_.x[i] == best_) selector.ObserveTie(kLevel, word, score, beam_, word);
        }
    }

    // Each lane offers its words from the best down, until one is below the bound. This overwrites the words.
    __device__ void Offer(const Problem& problem, const auto& selector) {
        while (!isnan(best_)) {
            const float score = scorer_.Score(problem, best_, penalty_);
            if (!selector.MayReach(score)) return;
            const unsigned word = first_ + TakeBest() * kWarpSize + LaneId();
            const Candidate candidate = Candidate::Of(score, beam_, best_, word);
            if (!CanWin(problem, best_, word) || !selector.Reaches(candidate) ||
                !selector.Offer(kLevel, candidate))
                return;
            FindBest();
        }
    }

private:
    static constexpr int kSlots = kChunkWords / 2 / kWarpSize;
    static constexpr float kAbsent = cuda::std::numeric_limits<float>::quiet_NaN();  // fmaxf skips it

    __device__ void FindBest() { best_ = Maximum(words_.x); }

    __device__ int TakeBest() {
        int slot = 0;
#pragma unroll
        for (int i = kSlots - 1; i >= 0; --i) slot = words_.x[i] == best_ ? i : slot;
#pragma unroll
        for (int i = 0; i < kSlots; ++i) words_.x[i] = i == slot ? kAbsent : words_.x[i];
        return slot;
    }

    Words<kSlots> words_;
    BeamScorer scorer_;
    float penalty_;
    float best_;
    unsigned beam_;
    unsigned first_;
};

// The chunks or half chunks that one thread or warp takes: `first`, and every `step` after it.
struct WorkItems {
    unsigned first;
    unsigned step;
    unsigned count;
};

enum class Pass : std::uint8_t { kObserveScores, kObserveTies, kOffer };

// Observes the items' scores to find a bound, and then offers the candidates that reach it. If more than
// `enough` do, as among many equal scores, it raises the bound and offers again. `enough` is above k, and
// within the list's capacity.
//
// A thread observes its first item last, and keeps that one in registers for the offers. The other items are
// read again, unless the bound is already tight enough to offer them as they are observed. All passes share
// one loop: with a copy of Read for each, the kernel would outgrow the instruction cache.
template <class Source>
__device__ CandidateList Collect(const auto& sentence, WorkItems items, bool offersAtOnce, unsigned enough,
                                 auto& selector) {
    const Problem& problem = sentence.batch.problem;
    Source source;
    bool holdsFirst = false;
#pragma unroll 1
    for (Pass pass = Pass::kObserveScores;;) {
        const bool observes = pass == Pass::kObserveScores;
#pragma unroll 1
        for (unsigned number = items.first + (observes ? items.step : 0); items.first < items.count;) {
            if (number >= items.count) number = items.first;
            if (!holdsFirst) source.Read(sentence, number);
            holdsFirst = false;
            if (observes) source.Observe(problem, number, selector);
            if (observes && number == items.first) break;
            if (pass == Pass::kObserveTies) source.ObserveTies(problem, selector);
            if (pass == Pass::kOffer || offersAtOnce) source.Offer(problem, selector);
            number += items.step;
            if (!observes && (number >= items.count || offersAtOnce)) break;
        }

        if (pass != Pass::kOffer) {
            pass =
                selector.RaiseBoundToObserved(Source::kLevel, !observes) ? Pass::kObserveTies : Pass::kOffer;
            holdsFirst = observes;
            offersAtOnce &= pass == Pass::kOffer;
            continue;
        }
        const CandidateList found = selector.Gather(Source::kLevel);
        if (found.count <= enough) return found;
        selector.RaiseBoundToKth(Source::kLevel, found);
        offersAtOnce = false;
    }
}

// Which optional code a kernel is compiled with. Most of its instructions run only once, so even code that it
// jumps over costs it misses in the instruction cache.
enum class Features : std::uint8_t { kPlain, kRules, kQueries };

// The blocks from `selectingBlocks` on answer the score queries, at the same time as the others select.
template <class Cluster, Features kFeatures>
__global__ void __launch_bounds__(1024)
    SelectContinuationsKernel(const __grid_constant__ Batch batch, const __grid_constant__ SelectorPlan plan,
                              unsigned selectingBlocks) {
    __shared__ ResultRows results;
    const Problem& problem = batch.problem;
    const unsigned k = problem.k;
    Sentence<Cluster> sentence{batch, Cluster::Id(), plan.scorers.Data<BeamScorer>()};
    Selector<Cluster> selector(plan, problem);
    if (threadIdx.x == 0) results = ResultRows::Of(problem, batch.firstSentence + sentence.number);
    PrefetchArgument(batch);
    PrefetchArgument(plan);
    AwaitEarlierKernels();
    AdmitNextKernel();
    if constexpr (kFeatures == Features::kQueries) {
        if (blockIdx.x >= selectingBlocks)
            return querying::AnswerQueries(batch, blockIdx.x - selectingBlocks);
    }

    if constexpr (kFeatures != Features::kPlain) {
        const std::int64_t slot = problem.SentenceAt(batch.firstSentence + sentence.number);
        if (slot < 0) return;  // as all blocks of the cluster do
        if (threadIdx.x == 0 && problem.slots != nullptr) results = ResultRows::Of(problem, slot);
        PrefetchRules(batch, slot);
    }
    ScoreBeams(sentence);
    const WorkItems ownChunks{threadIdx.x, blockDim.x, sentence.OwnBeams() * batch.chunksPerRow};
    CandidateList chunks = Collect<Chunk>(sentence, ownChunks, false, 2 * k + 16, selector);

    // With more half chunks than warps, it pays to rank the chunks. Real logits crowd into the best ones, so
    // only the worse half is likely to hold few words that reach the bound.
    const unsigned warps = Cluster::Size() * blockDim.x / kWarpSize;
    const bool ranksChunks = Cluster::Size() == 1 && 2 * chunks.count > warps && chunks.count >= k;
    if (ranksChunks) chunks = selector.KeepBestChunks(chunks);
    sentence.chunks = chunks.candidates;
    const WorkItems halves{(UniformWarpId() << Cluster::SizeShift()) + Cluster::Rank(), warps,
                           2 * chunks.count};
    const CandidateList words = Collect<HalfChunk<kFeatures == Features::kPlain>>(
        sentence, halves, ranksChunks && k <= warps, plan.capacity, selector);

    // No block leaves while another may read its memory.
    Cluster::Arrive();
    selector.Rank(words, k, [&](unsigned rank, const Candidate& winner) {
        results.Write(rank, winner.Score(), winner.Beam(), winner.Word());
    });
    Cluster::Wait();
}

void LaunchClusters(const Batch& batch, const SelectorPlan& plan, std::int64_t clusters,
                    unsigned selectingBlocks, CUstream_st* stream) {
    const LaunchShape shape{clusters, plan.threads, plan.sharedBytes, plan.clusterSize};
    const auto launch = [&]<class Cluster, Features kFeatures>() {
        Launch<SelectContinuationsKernel<Cluster, kFeatures>>("BeamStep: select", shape, stream, batch, plan,
                                                              selectingBlocks);
    };
    if (batch.problem.queries != nullptr) return launch.operator()<LoneBlock, Features::kQueries>();
    if (plan.clusterSize > 1) return launch.operator()<select::Cluster, Features::kRules>();
    if (batch.hasWordRules || batch.problem.bias.IsPresent())
        return launch.operator()<LoneBlock, Features::kRules>();
    launch.operator()<LoneBlock, Features::kPlain>();
}

}  // namespace

void LaunchSelect(const Batch& batch, const SelectorPlan& plan, CUstream_st* stream) {
    LaunchClusters(batch, plan, std::int64_t{batch.sentences} * (batch.problem.queries != nullptr ? 2 : 1),
                   batch.sentences, stream);
}

void LaunchQueries(const Batch& batch, const DeviceLimits& limits, CUstream_st* stream) {
    Problem smallest;  // the kernel sets a selector up in any case
    SelectorPlan plan = *PlanSelector(smallest, limits);
    plan.threads = 1024;
    LaunchClusters(batch, plan, batch.sentences, 0, stream);
}

}  // namespace kbest::beam
