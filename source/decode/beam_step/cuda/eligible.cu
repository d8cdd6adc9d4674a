// The kernel that writes logits with the bias added, and with -inf for the words that are ruled out.
#include <kbest/launch.cuh>

#include "core/math/integer.h"
#include "decode/beam_step/cuda/word_reader.cuh"

namespace kbest::beam {
namespace {

constexpr int kSlots = 16;
constexpr int kThreads = 128;
constexpr unsigned kWordsPerBlock = kSlots * kThreads;

__global__ void __launch_bounds__(kThreads)
    EligibleKernel(const __grid_constant__ Batch batch, unsigned blocksPerRow, float* rows) {
    const Problem& problem = batch.problem;
    const unsigned row = blockIdx.x / blocksPerRow;
    const unsigned first = blockIdx.x % blocksPerRow * kWordsPerBlock + WarpId() * kSlots * kWarpSize;
    AwaitEarlierKernels();
    AdmitNextKernel();
    if (first >= problem.vocabulary) return;

    WordReader<kSlots> reader(batch, row / problem.beams, row % problem.beams, first);
    const Words<kSlots> words = reader.Read();
    if (first == 0) reader.ReportBadWords();
    float* const own = rows + (batch.firstSentence * problem.beams + row) * problem.vocabulary;
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
        const unsigned word = first + i * kWarpSize + LaneId();
        if (word < problem.vocabulary) own[word] = words.Eligible(i);
    }
}

}  // namespace

void LaunchEligible(const Batch& batch, float* rows, CUstream_st* stream) {
    const auto blocksPerRow = math::CeilDiv<unsigned>(batch.problem.vocabulary, kWordsPerBlock);
    const LaunchShape shape{std::int64_t{batch.sentences} * batch.problem.beams * blocksPerRow, kThreads};
    Launch<EligibleKernel>("applying the rules for words", shape, stream, batch, blocksPerRow, rows);
}

}  // namespace kbest::beam
