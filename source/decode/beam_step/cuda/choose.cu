// The kernel in which one block finishes a sentence: score the beams, find the k best chunks, and read only
// those again. The k-th of them is a proven bound, since each of k chunks holds a word that reaches it.
#include <kbest/launch.cuh>

#include <algorithm>

#include "decode/beam_step/cuda/block_chooser.cuh"
#include "decode/beam_step/cuda/probes.cuh"
#include "select/cuda/sizes.h"

namespace kbest::beam {
namespace {

using namespace select;

struct Shared {
    BlockChooser::Shared chooser;
    Candidate chunks[kMaxChosen];
    Candidate winners[kMaxChosen];
};

// What a block knows about its sentence so far.
struct Sentence {
    const Batch& batch;
    const BeamScorer* scorers;
    const Candidate* chunks;
};

// A ruled-out word loses to every word before it. Without this test, masked rows would flood the chooser.
__device__ bool CanWin(const Problem& problem, float x, unsigned word) {
    return x != -kInfinity || word < min(problem.k, problem.vocabulary);
}

// The last warp fetches what a WordReader asks for first, one wait after another, while the beams are scored.
__device__ void WarmRules(const Batch& batch) {
    const Problem& problem = batch.problem;
    const int beam = static_cast<int>(blockDim.x - 1 - threadIdx.x);
    if (!batch.hasWordRules || beam >= min(problem.beams, kWarpSize)) return;
    const std::int64_t sentence = batch.firstSentence + blockIdx.x;
    if (problem.forced.IsPresent()) KeepRead(problem.forced(sentence).Get());
    KeepRead(problem.PlaceOf(sentence) + problem.IsFinished(sentence, beam));
}

__device__ void ScoreBeams(const Batch& batch, BeamScorer* scorers) {
#pragma unroll 1
    for (unsigned beam = WarpId(); beam < batch.problem.beams; beam += blockDim.x / kWarpSize) {
        const BeamScorer scorer = BeamScorer::Of(batch, blockIdx.x, beam);
        if (LaneId() == 0) scorers[beam] = scorer;
    }
    __syncthreads();
}

// A thread's chunk, and the best word in it.
class Chunk {
public:
    __device__ void Read(const Sentence& sentence, unsigned number) {
        const Batch& batch = sentence.batch;
        const ChunkSummary summary = SummariesOf(batch, blockIdx.x, 0)[number];
        beam_ = number / batch.chunksPerRow;
        first_ = number % batch.chunksPerRow * kChunkWords;
        const ChunkBest best = ChunkBest::Of(batch.problem, sentence.scorers[beam_], summary);
        score_ = best.score;
        x_ = best.x;
    }

    // Beams tend to favour the same chunks, so those get different numbers.
    __device__ void Hint(const Problem& /*problem*/, unsigned /*number*/, const BlockChooser& chooser) const {
        chooser.Hint(first_ / kChunkWords + 7 * beam_, score_);
    }

    // The summary does not say which word is the best. Naming the chunk's last keeps the candidate a lower
    // bound, since a later word loses ties.
    __device__ void Offer(const Problem& problem, const BlockChooser& chooser) const {
        if (chooser.MayReach(score_) && CanWin(problem, x_, first_))
            chooser.Offer(Candidate::Of(score_, beam_, x_, first_ + (kChunkWords - 1)));
    }

private:
    float score_;
    float x_;
    unsigned beam_;
    unsigned first_;
};

// A warp's share of a chosen chunk: some of its words, all with one penalty, so that x orders them.
template <class T>
class Slice {
public:
    // A chunk has 2^Shift slices: two halves, and again for the penalised words.
    __device__ static int Shift(const Problem& problem) { return problem.repeated.IsPresent() ? 2 : 1; }

    __device__ void Read(const Sentence& sentence, unsigned number) {
        const Batch& batch = sentence.batch;
        const Problem& problem = batch.problem;
        const Candidate chunk = sentence.chunks[number >> Shift(problem)];
        const bool isPenalised = problem.repeated.IsPresent() && (number & 2) != 0;
        beam_ = chunk.Beam();
        first_ = chunk.Word() - (kChunkWords - 1) + number % 2 * (kChunkWords / 2);
        scorer_ = sentence.scorers[beam_];
        penalty_ = isPenalised ? problem.repetitionPenalty : 1;
        words_ = WordReader<T, kSlots>(batch, blockIdx.x, beam_, first_).Read();
        if (scorer_.isDead || isPenalised || (words_.ruledOut | words_.penalised) != 0) {
#pragma unroll
            for (int i = 0; i < kSlots; ++i)
                words_.x[i] = words_.IsPenalised(i) == isPenalised ? scorer_.X(words_.Eligible(i)) : kAbsent;
        }
        FindBest();
    }

    __device__ void Hint(const Problem& problem, unsigned number, const BlockChooser& chooser) const {
        if (!isnan(best_))
            chooser.Hint(number * kWarpSize + LaneId(), scorer_.Score(problem, best_, penalty_));
    }

    // Each lane offers its words from the best down, until one falls short. That uses them up.
    __device__ void Offer(const Problem& problem, const BlockChooser& chooser) {
        while (!isnan(best_)) {
            const float score = scorer_.Score(problem, best_, penalty_);
            if (!chooser.MayReach(score)) return;
            const unsigned word = first_ + TakeBest() * kWarpSize + LaneId();
            if (!CanWin(problem, best_, word) || !chooser.Offer(Candidate::Of(score, beam_, best_, word)))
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

// Chooses among `count` chunks or slices, of which the caller takes `first` and every `step` after it. Only
// the first, the likeliest to hold winners, waits in registers for the hints' bound. The others are read
// again, unless the bound is already tight enough to offer them at once.
template <class Source>
__device__ unsigned ChooseAmong(const Sentence& sentence, unsigned first, unsigned step, unsigned count,
                                bool offersAtOnce, Candidate* best, BlockChooser& chooser) {
    const Problem& problem = sentence.batch.problem;
    Source source;
#pragma unroll 1
    for (unsigned next = first + step; first < count; next += step) {
        const unsigned number = next < count ? next : first;
        source.Read(sentence, number);
        source.Hint(problem, number, chooser);
        if (number == first) break;
        if (offersAtOnce) source.Offer(problem, chooser);
    }
    return chooser.Choose(best, [&](bool isFirstRound) {
#pragma unroll 1
        for (unsigned number = first; number < count; number += step) {
            if (!isFirstRound || number != first) source.Read(sentence, number);
            source.Offer(problem, chooser);
            if (isFirstRound && offersAtOnce) break;
        }
    });
}

// Blocks from `choosers` on score the probes, which so take no time of their own. They need more registers
// than there are, so a call with no probes has a kernel without them.
template <class T, bool kHasProbes>
__global__ void __launch_bounds__(1024) ChooseKernel(const __grid_constant__ Batch batch, unsigned choosers) {
    __shared__ Shared shared;
    extern __shared__ BeamScorer scorers[];
    const Problem& problem = batch.problem;
    const Sentence sentence{batch, scorers, shared.chunks};
    BlockChooser chooser(shared.chooser, problem.k);
    WarmArgument(batch);
    AwaitEarlierKernels();
    AdmitNextKernel();
    if constexpr (kHasProbes) {
        if (blockIdx.x >= choosers) return probing::ScoreProbes<T>(batch, blockIdx.x - choosers);
    }

    WarmRules(batch);
    ScoreBeams(batch, scorers);
    const unsigned chunks = ChooseAmong<Chunk>(
        sentence, threadIdx.x, blockDim.x, problem.beams * batch.chunksPerRow, false, shared.chunks, chooser);
    const unsigned warps = blockDim.x / kWarpSize;
    const unsigned slices = chunks << Slice<T>::Shift(problem);
    // Real logits crowd into the best chunks, so only the worse half is likely to hold few words that reach.
    const bool offersAtOnce = chunks == problem.k && slices <= 2 * warps;
    ChooseAmong<Slice<T>>(sentence, WarpId(), warps, slices, offersAtOnce, shared.winners, chooser);
    if (threadIdx.x < problem.k) {
        const Candidate winner = shared.winners[threadIdx.x];
        WriteResult(problem, batch.firstSentence + blockIdx.x, threadIdx.x, winner.Score(), winner.Beam(),
                    winner.Word());
    }
}

void LaunchBlocks(const Batch& batch, const LaunchShape& shape, unsigned choosers, CUstream_st* stream) {
    DispatchDataType<FloatTypes>(batch.problem.logits.type, [&]<class T>(std::type_identity<T>) {
        if (batch.problem.probes == nullptr)
            return Launch<ChooseKernel<T, false>>("BeamStep: choose", shape, stream, batch, choosers);
        Launch<ChooseKernel<T, true>>("BeamStep: choose and probe", shape, stream, batch, choosers);
    });
}

}  // namespace

void LaunchChoose(const Batch& batch, int multiprocessors, CUstream_st* stream) {
    const bool hasProbes = batch.problem.probes != nullptr;
    const std::int64_t blocks = std::int64_t{batch.sentences} * (hasProbes ? 2 : 1);
    const int k = batch.problem.k;
    // A thread for each chunk and a warp for each slice, as far as that leaves every sentence running at
    // once.
    const auto rounds = CeilDiv<std::int64_t>(blocks, multiprocessors);
    const int most = rounds == 1 ? 1024 : rounds == 2 ? 512 : BlockChooser::kLeastThreads;
    const auto chunkWarps =
        static_cast<int>(CeilDiv<unsigned>(batch.problem.beams * batch.chunksPerRow, kWarpSize));
    const int threads =
        hasProbes ? most
                  : std::clamp(std::max(2 * k, chunkWarps) * kWarpSize, BlockChooser::kLeastThreads, most);
    LaunchBlocks(batch, {blocks, threads, batch.problem.beams * sizeof(BeamScorer)}, batch.sentences, stream);
}

void LaunchProbes(const Batch& batch, CUstream_st* stream) {
    LaunchBlocks(batch, {batch.sentences, 1024}, 0, stream);
}

}  // namespace kbest::beam
