// The kernel in which a cluster finishes a sentence: score the beams, find about k best chunks, and read only
// those again. The k-th of them is a proven bound, since each of k chunks holds a word that reaches it.
#include <kbest/launch.cuh>

#include "decode/beam_step/cuda/chooser.cuh"
#include "decode/beam_step/cuda/probes.cuh"

namespace kbest::beam {
namespace {

using namespace select;

// What a block knows about its sentence so far. The beams are dealt out to the cluster's blocks in turn.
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

// A ruled-out word loses to every word before it. Without this test, masked rows would flood the chooser.
__device__ bool CanWin(const Problem& problem, float x, unsigned word) {
    return x != -kInfinity || word < min(problem.k, problem.vocabulary);
}

// The last warp fetches what a WordReader asks for first, one wait after another, while the beams are scored.
__device__ void WarmRules(const Batch& batch, unsigned number) {
    const Problem& problem = batch.problem;
    const int beam = static_cast<int>(blockDim.x - 1 - threadIdx.x);
    if (!batch.hasWordRules || beam >= min(problem.beams, kWarpSize)) return;
    const std::int64_t sentence = batch.firstSentence + number;
    if (problem.forced.IsPresent()) KeepRead(problem.forced(sentence).Get());
    KeepRead(problem.PlaceOf(sentence) + problem.IsFinished(sentence, beam));
}

__device__ void ScoreBeams(const auto& sentence) {
#pragma unroll 1
    for (unsigned i = UniformWarpId(); i < sentence.OwnBeams(); i += blockDim.x / kWarpSize) {
        const BeamScorer scorer = BeamScorer::Of(sentence.batch, sentence.number, sentence.OwnBeam(i));
        if (LaneId() == 0) sentence.scorers[i] = scorer;
    }
    __syncthreads();
}

// A thread's chunk. Its plain words and its penalised ones compete apart, since x orders each kind.
//
// The summary does not say which word is the best. A candidate names the chunk's last word plus its kind. A
// later word loses ties, so it is a lower bound for the real best.
class Chunk {
public:
    static constexpr auto kStage = kChunks;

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

    // Beams tend to favour the same chunks, so those get different numbers.
    __device__ void Hint(const Problem& /*problem*/, unsigned /*number*/, const auto& chooser) const {
        chooser.Hint(kStage, first_ / kChunkWords + 7 * beam_, fmaxf(scores_[0], scores_[1]));
    }

    __device__ void HintTies(const Problem& problem, const auto& chooser) const {
        const float score = fmaxf(scores_[0], scores_[1]);
        if (!chooser.NoteTie(kStage, score, score == scores_[0] ? x_[0] : x_[1])) return;
        const unsigned last = min(first_ + kChunkWords, problem.vocabulary) - 1;
        chooser.HintTie(kStage, first_ / kChunkWords + 7 * beam_, score, beam_, last);
    }

    __device__ void Offer(const Problem& problem, const auto& chooser) const {
        const auto offer = [&](float score, float x, unsigned kind) {
            if (chooser.MayReach(score) && chooser.Reaches(Candidate::Of(score, beam_, x, first_)))
                chooser.Offer(kStage, Candidate::Of(score, beam_, x, first_ + (kChunkWords - 1) + kind));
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

// A warp's half of a chosen chunk: its words of one kind.
template <bool kIsPlain>
class Slice {
public:
    static constexpr auto kStage = kWords;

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

    // Beams tend to favour the same halves and lanes too.
    __device__ void Hint(const Problem& problem, unsigned number, const auto& chooser) const {
        if (!isnan(best_))
            chooser.Hint(kStage,
                         (number / 2 + number % 2 * 16) * kWarpSize + (LaneId() + 11 * number) % kWarpSize,
                         scorer_.Score(problem, best_, penalty_));
    }

    __device__ void HintTies(const Problem& problem, const auto& chooser) const {
        const float score = scorer_.Score(problem, best_, penalty_);
        if (isnan(best_) || !chooser.NoteTie(kStage, score, best_)) return;
#pragma unroll
        for (int i = 0; i < kSlots; ++i) {
            const unsigned word = first_ + i * kWarpSize + LaneId();
            if (words_.x[i] == best_) chooser.HintTie(kStage, word, score, beam_, word);
        }
    }

    // Each lane offers its words from the best down, until one falls short. That uses them up.
    __device__ void Offer(const Problem& problem, const auto& chooser) {
        while (!isnan(best_)) {
            const float score = scorer_.Score(problem, best_, penalty_);
            if (!chooser.MayReach(score)) return;
            const unsigned word = first_ + TakeBest() * kWarpSize + LaneId();
            const Candidate candidate = Candidate::Of(score, beam_, best_, word);
            if (!CanWin(problem, best_, word) || !chooser.Reaches(candidate) ||
                !chooser.Offer(kStage, candidate))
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

// The chunks or slices that one thread or warp takes: `first`, and every `step` after it.
struct Turns {
    unsigned first;
    unsigned step;
    unsigned count;
};

enum class Pass : std::uint8_t { kHints, kTies, kOffers };

// Hints, and then offers until no more than `enough` reach the bound, which takes more than one pass only
// among ties and crowds. `enough` is above k, and within the capacity.
//
// Only the first turn waits in registers for the hints' bound. The others are read again, unless the bound is
// already tight enough to offer them at once. All passes share one loop: with a copy of Read for each, the
// kernel would outgrow the instruction cache.
template <class Source>
__device__ Found Collect(const auto& sentence, Turns turns, bool offersAtOnce, unsigned enough,
                         auto& chooser) {
    const Problem& problem = sentence.batch.problem;
    Source source;
    bool holdsFirst = false;
#pragma unroll 1
    for (Pass pass = Pass::kHints;;) {
        const bool hints = pass == Pass::kHints;
#pragma unroll 1
        for (unsigned number = turns.first + (hints ? turns.step : 0); turns.first < turns.count;) {
            if (number >= turns.count) number = turns.first;
            if (!holdsFirst) source.Read(sentence, number);
            holdsFirst = false;
            if (hints) source.Hint(problem, number, chooser);
            if (hints && number == turns.first) break;
            if (pass == Pass::kTies) source.HintTies(problem, chooser);
            if (pass == Pass::kOffers || offersAtOnce) source.Offer(problem, chooser);
            number += turns.step;
            if (!hints && (number >= turns.count || offersAtOnce)) break;
        }

        if (pass != Pass::kOffers) {
            pass = chooser.RaiseBoundToHints(Source::kStage, !hints) ? Pass::kTies : Pass::kOffers;
            holdsFirst = hints;
            offersAtOnce &= pass == Pass::kOffers;
            continue;
        }
        const Found found = chooser.Gather(Source::kStage);
        if (found.count <= enough) return found;
        chooser.RaiseBoundToKth(Source::kStage, found);
        offersAtOnce = false;
    }
}

// What a call needs. The kernel's time is one chain of steps, most of them run once, so code that it only
// jumps over still costs it misses in the instruction cache.
enum class Needs : std::uint8_t { kNothing, kRules, kProbes };

// Blocks from `choosers` on score the probes, which so take no time of their own.
template <class Cluster, Needs kNeeds>
__global__ void __launch_bounds__(1024)
    ChooseKernel(const __grid_constant__ Batch batch, const __grid_constant__ ChooserPlan plan,
                 unsigned choosers) {
    __shared__ ResultRows results;
    const Problem& problem = batch.problem;
    const unsigned k = problem.k;
    Sentence<Cluster> sentence{batch, Cluster::Id(), plan.scorers.Data<BeamScorer>()};
    Chooser<Cluster> chooser(plan, problem);
    if (threadIdx.x == 0) results = ResultRows::Of(problem, batch.firstSentence + sentence.number);
    WarmArgument(batch);
    WarmArgument(plan);
    AwaitEarlierKernels();
    AdmitNextKernel();
    if constexpr (kNeeds == Needs::kProbes) {
        if (blockIdx.x >= choosers) return probing::ScoreProbes(batch, blockIdx.x - choosers);
    }

    if (kNeeds != Needs::kNothing) WarmRules(batch, sentence.number);
    ScoreBeams(sentence);
    const Turns ownChunks{threadIdx.x, blockDim.x, sentence.OwnBeams() * batch.chunksPerRow};
    Found chunks = Collect<Chunk>(sentence, ownChunks, false, 2 * k + 16, chooser);

    // With more slices than warps, it pays to rank the chunks. Real logits crowd into the best ones, so only
    // the worse half is likely to hold few words that reach the bound.
    const unsigned warps = Cluster::Size() * blockDim.x / kWarpSize;
    const bool ranksChunks = Cluster::Size() == 1 && 2 * chunks.count > warps && chunks.count >= k;
    if (ranksChunks) chunks = chooser.KeepBestChunks(chunks);
    sentence.chunks = chunks.candidates;
    const Turns slices{(UniformWarpId() << Cluster::SizeShift()) + Cluster::Rank(), warps, 2 * chunks.count};
    const Found words = Collect<Slice<kNeeds == Needs::kNothing>>(sentence, slices, ranksChunks && k <= warps,
                                                                  plan.capacity, chooser);

    // No block leaves while another may read its memory.
    Cluster::Arrive();
    chooser.Rank(words, k, [&](unsigned rank, const Candidate& winner) {
        results.Write(rank, winner.Score(), winner.Beam(), winner.Word());
    });
    Cluster::Wait();
}

void LaunchClusters(const Batch& batch, const ChooserPlan& plan, std::int64_t clusters, unsigned choosers,
                    CUstream_st* stream) {
    const LaunchShape shape{clusters, plan.threads, plan.sharedBytes, plan.clusterSize};
    const auto launch = [&]<class Cluster, Needs kNeeds>() {
        Launch<ChooseKernel<Cluster, kNeeds>>("BeamStep: choose", shape, stream, batch, plan, choosers);
    };
    if (batch.problem.probes != nullptr) return launch.operator()<LoneBlock, Needs::kProbes>();
    if (plan.clusterSize > 1) return launch.operator()<select::Cluster, Needs::kRules>();
    if (batch.hasWordRules || batch.problem.bias.IsPresent())
        return launch.operator()<LoneBlock, Needs::kRules>();
    launch.operator()<LoneBlock, Needs::kNothing>();
}

}  // namespace

void LaunchChoose(const Batch& batch, const ChooserPlan& plan, CUstream_st* stream) {
    LaunchClusters(batch, plan, std::int64_t{batch.sentences} * (batch.problem.probes != nullptr ? 2 : 1),
                   batch.sentences, stream);
}

void LaunchProbes(const Batch& batch, const DeviceLimits& limits, CUstream_st* stream) {
    Problem smallest;  // the kernel sets a chooser up in any case
    ChooserPlan plan = *PlanChooser(smallest, 1, limits);
    plan.threads = 1024;
    LaunchClusters(batch, plan, batch.sentences, 0, stream);
}

}  // namespace kbest::beam
