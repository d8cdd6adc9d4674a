// The kernel in which one block finishes a sentence: score the beams, find the k best chunks, and read only
// those again. The k-th of them is a proven bound, since each of k chunks holds a word that reaches it.
#include "beam/cuda/block_chooser.cuh"
#include "select/cuda/launch.cuh"
#include "select/cuda/sizes.h"

namespace kbest::beam {
namespace {

using namespace select;

struct Layout {
    BlockChooser::Layout chooser;
    SharedArray<BeamScorer> scorers;
    SharedArray<Candidate> chunks;
    SharedArray<Candidate> winners;
};

// A ruled-out word loses to every word before it. Without this test, masked rows would flood the chooser.
__device__ bool CanWin(const Problem& problem, float x, unsigned word) {
    return x != -kInfinity || word < min(problem.k, problem.vocabulary);
}

// Calls visit(number, score, x) with the best word of each of a beam's chunks.
template <class Visit>
__device__ void ForEachChunk(const Batch& batch, unsigned beam, const BeamScorer& scorer,
                             const Visit& visit) {
    const ChunkSummary* chunks = SummariesOf(batch, blockIdx.x, beam);
#pragma unroll 1
    for (unsigned i = LaneId(); i < batch.chunksPerRow; i += kWarpSize) {
        float x = scorer.X(chunks[i].bestPlain);
        float score = scorer.Score(x, 1);
        if (batch.problem.repeated.data != nullptr) {
            const float otherX = scorer.X(chunks[i].bestPenalised);
            const float other = scorer.Score(otherX, batch.problem.repetitionPenalty);
            x = other == score ? fmaxf(x, otherX) : other > score ? otherX : x;
            score = fmaxf(score, other);
        }
        visit(i, score, x);
    }
}

// Writes the beams' scorers and the best chunks, and returns the number of those.
__device__ unsigned ChooseChunks(const Batch& batch, const Layout& layout, BlockChooser& chooser) {
    const unsigned warps = blockDim.x / kWarpSize;
    for (unsigned beam = WarpId(); beam < batch.problem.beams; beam += warps) {
        const BeamScorer scorer = BeamScorer::Of(batch, blockIdx.x, beam);
        if (LaneId() == 0) layout.scorers.Data()[beam] = scorer;
        // Beams tend to favour the same chunks, so each gets other numbers.
        ForEachChunk(batch, beam, scorer,
                     [&](unsigned i, float score, float /*x*/) { chooser.Hint(i + 7 * beam, score); });
    }
    return chooser.Choose(layout.chunks.Data(), [&] {
        for (unsigned beam = WarpId(); beam < batch.problem.beams; beam += warps) {
            const BeamScorer scorer = layout.scorers.Data()[beam];
            ForEachChunk(batch, beam, scorer, [&](unsigned i, float score, float x) {
                // A chunk stands for its best word as if that were its last, which ranks no higher.
                if (chooser.MayReach(score) && CanWin(batch.problem, x, i * kChunkWords))
                    chooser.Offer(Candidate::Of(score, beam, x, i * kChunkWords + (kChunkWords - 1)));
            });
        }
    });
}

// A warp's share of a chosen chunk: some of its words, all with one penalty, so that x orders them.
template <class T>
class Slice {
public:
    // A chunk has 2^Shift slices: two halves, and again for the penalised words.
    __device__ static int Shift(const Problem& problem) { return problem.repeated.data != nullptr ? 2 : 1; }

    __device__ void Read(const Batch& batch, const Layout& layout, unsigned number) {
        const Problem& problem = batch.problem;
        const Candidate chunk = layout.chunks.Data()[number >> Shift(problem)];
        const bool isPenalised = problem.repeated.data != nullptr && (number & 2) != 0;
        beam_ = chunk.Beam();
        first_ = chunk.Word() - (kChunkWords - 1) + number % 2 * (kChunkWords / 2);
        scorer_ = layout.scorers.Data()[beam_];
        penalty_ = isPenalised ? problem.repetitionPenalty : 1;
        words_ = WordReader<T, kSlots>(problem, batch.firstSentence + blockIdx.x, beam_, first_).Read();
        if (scorer_.isDead || isPenalised || (words_.ruledOut | words_.penalised) != 0) {
#pragma unroll
            for (int i = 0; i < kSlots; ++i)
                words_.x[i] = words_.IsPenalised(i) == isPenalised ? scorer_.X(words_.Eligible(i)) : kAbsent;
        }
        FindBest();
    }

    __device__ void Hint(unsigned number, const BlockChooser& chooser) const {
        if (!isnan(best_)) chooser.Hint(number * kWarpSize + LaneId(), scorer_.Score(best_, penalty_));
    }

    // Each lane offers its words from the best down, until one falls short. That uses them up.
    __device__ void Offer(const Problem& problem, const BlockChooser& chooser) {
        while (!isnan(best_)) {
            const float score = scorer_.Score(best_, penalty_);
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

template <class T>
__device__ void ChooseWords(const Batch& batch, const Layout& layout, unsigned chunks,
                            BlockChooser& chooser) {
    const int warps = static_cast<int>(blockDim.x / kWarpSize);
    const int slices = static_cast<int>(chunks << Slice<T>::Shift(batch.problem));
    Slice<T> slice;
    int last = -1;
    for (int number = WarpId(); number < slices; number += warps) {
        slice.Read(batch, layout, number);
        slice.Hint(number, chooser);
        last = number;
    }
    // Backwards, to begin with the slice that is still in registers, which is often a warp's only one.
    bool isInRegisters = true;
    chooser.Choose(layout.winners.Data(), [&] {
        for (int number = last; number >= 0; number -= warps, isInRegisters = false) {
            if (!isInRegisters) slice.Read(batch, layout, number);
            slice.Offer(batch.problem, chooser);
        }
    });
}

template <class T>
__global__ void __launch_bounds__(1024)
    ChooseKernel(const __grid_constant__ Batch batch, const __grid_constant__ Layout layout) {
    BlockChooser chooser(layout.chooser, batch.problem.k);
    __syncthreads();
    AwaitEarlierKernels();
    AdmitNextKernel();
    const unsigned chunks = ChooseChunks(batch, layout, chooser);
    ChooseWords<T>(batch, layout, chunks, chooser);
    if (threadIdx.x < batch.problem.k) {
        const Candidate winner = layout.winners.Data()[threadIdx.x];
        WriteResult(batch.problem, batch.firstSentence + blockIdx.x, threadIdx.x, winner.Score(),
                    winner.Beam(), winner.Word());
    }
}

}  // namespace

void LaunchChoose(const Batch& batch, int multiprocessors, CUstream_st* stream) {
    const int k = batch.problem.k;
    SharedLayout shared;
    const Layout layout{BlockChooser::Layout::For(k, shared), shared.Add<BeamScorer>(batch.problem.beams),
                        shared.Add<Candidate>(k), shared.Add<Candidate>(k)};
    // A warp for each slice, as far as that leaves every sentence running at once.
    const auto rounds = CeilDiv<std::int64_t>(batch.sentences, multiprocessors);
    const int most = rounds == 1 ? 1024 : rounds == 2 ? 512 : 256;
    const int threads = std::clamp(2 * k * kWarpSize, 256, most);
    static_assert(kMaxChosen <= 256, "a thread writes one result, and clears one part");
    math::DispatchFloatType(batch.problem.logits.type, [&]<class T>(std::type_identity<T>) {
        Launch<ChooseKernel<T>>("BeamStep: choose", {batch.sentences, threads, shared.Bytes()}, stream, batch,
                                layout);
    });
}

}  // namespace kbest::beam
