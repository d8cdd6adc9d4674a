// The kernels on either side of TopK, for a k or a beam count too large for one cluster.
#include <kbest/launch.cuh>

#include "decode/beam_step/cuda/scoring.cuh"
#include "select/cuda/sizes.h"

namespace kbest::beam {
namespace {

using namespace select;

constexpr int kSlots = 8;
constexpr int kThreads = 256;
constexpr unsigned kWordsPerBlock = 8 * kChunkWords;
constexpr unsigned kSignBit = Order<std::int32_t>::kSign;  // turns an unsigned order into a signed one

__global__ void __launch_bounds__(kThreads)
    KeysKernel(const __grid_constant__ Batch batch, unsigned blocksPerRow, std::int64_t* keys) {
    const Problem& problem = batch.problem;
    const unsigned row = blockIdx.x / blocksPerRow;
    const unsigned sentence = row / problem.beams;
    const unsigned beam = row % problem.beams;
    const unsigned begin = blockIdx.x % blocksPerRow * kWordsPerBlock;
    const unsigned end = min(begin + kWordsPerBlock, static_cast<unsigned>(problem.vocabulary));
    AwaitEarlierKernels();
    AdmitNextKernel();

    const bool isSkipped = problem.SentenceAt(batch.firstSentence + sentence) < 0;
    const BeamScorer scorer = isSkipped ? BeamScorer::Dead() : BeamScorer::Of(batch, sentence, beam);
    keys += std::int64_t{row} * problem.vocabulary;
    for (unsigned first = begin + WarpId() * kWarpSize * kSlots; first < end; first += kThreads * kSlots) {
        const auto words = WordReader<kSlots>(batch, sentence, beam, first).Read();
#pragma unroll
        for (int i = 0; i < kSlots; ++i) {
            const unsigned word = first + i * kWarpSize + LaneId();
            const float x = scorer.X(words.Eligible(i));
            const float score =
                scorer.Score(problem, x, words.IsPenalised(i) ? problem.repetitionPenalty : 1);
            const std::uint64_t upper = KeyOfFloat(score) ^ kSignBit;
            if (word < end) keys[word] = static_cast<std::int64_t>(upper << 32 | KeyOfFloat(x));
        }
    }
}

__global__ void __launch_bounds__(kThreads)
    WriteResultsKernel(const __grid_constant__ Batch batch, const TopKResults best) {
    const Problem& problem = batch.problem;
    const std::int64_t result = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
    const std::int64_t sentence = result / problem.k;
    AwaitEarlierKernels();
    AdmitNextKernel();
    if (sentence >= batch.sentences) return;
    const std::int64_t slot = problem.SentenceAt(batch.firstSentence + sentence);
    if (slot < 0) return;
    const int winner = best.winners[result];
    const std::int64_t at = sentence * problem.beams * best.perBeam + winner;
    const float score = FloatOfKey(static_cast<unsigned>(best.keys[at] >> 32) ^ kSignBit);
    ResultRows::Of(problem, slot)
        .Write(static_cast<unsigned>(result % problem.k), score, winner / best.perBeam, best.words[at]);
}

}  // namespace

void LaunchKeys(const Batch& batch, std::int64_t* keys, CUstream_st* stream) {
    const auto blocksPerRow = CeilDiv<unsigned>(batch.problem.vocabulary, kWordsPerBlock);
    const LaunchShape shape{std::int64_t{batch.sentences} * batch.problem.beams * blocksPerRow, kThreads};
    Launch<KeysKernel>("BeamStep: keys", shape, stream, batch, blocksPerRow, keys);
}

void LaunchWriteResults(const Batch& batch, const TopKResults& best, CUstream_st* stream) {
    const std::int64_t results = std::int64_t{batch.sentences} * batch.problem.k;
    Launch<WriteResultsKernel>("BeamStep: results", {CeilDiv<std::int64_t>(results, kThreads), kThreads},
                               stream, batch, best);
}

}  // namespace kbest::beam
