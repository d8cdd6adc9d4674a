// The kernel that scores a beam's probes: a block for each beam, and a warp for each probe.
#include <kbest/launch.cuh>

#include "decode/beam_step/cuda/scoring.cuh"

namespace kbest::beam {
namespace {

constexpr int kThreads = 256;

struct Beam {
    const Batch& batch;
    unsigned sentence;
    unsigned number;
    BeamScorer scorer;
};

// The chunk that holds the beam's best word. Of equals, the first.
__device__ unsigned BestChunk(const Beam& beam) {
    const ChunkSummary* const summaries = SummariesOf(beam.batch, beam.sentence, beam.number);
    Candidate best = Candidate::WorstWith(0);
#pragma unroll 4
    for (unsigned chunk = LaneId(); chunk < beam.batch.chunksPerRow; chunk += kWarpSize) {
        const ChunkBest own = ChunkBest::Of(beam.batch.problem, beam.scorer, summaries[chunk]);
        const Candidate candidate = Candidate::Of(own.score, 0, own.x, chunk);
        if (candidate.Beats(best)) best = candidate;
    }
    // The score, x and the chunk in turn, each among the lanes that tie so far.
    const auto score = static_cast<unsigned>(best.major >> 32);
    const unsigned x = score == WarpReduce(score, MaxOp{}) ? static_cast<unsigned>(best.minor >> 32) : 0;
    return ~WarpReduce(x == WarpReduce(x, MaxOp{}) ? ~best.Word() : 0U, MaxOp{});
}

template <class T>
__device__ void FindBestWord(const Beam& beam, Probe& probe) {
    constexpr int kSlots = kChunkWords / kWarpSize;
    const unsigned chunk = BestChunk(beam);
    const ChunkBest best = ChunkBest::Of(beam.batch.problem, beam.scorer,
                                         SummariesOf(beam.batch, beam.sentence, beam.number)[chunk]);
    const unsigned first = chunk * kChunkWords;
    const auto words = WordReader<T, kSlots>(beam.batch, beam.sentence, beam.number, first).Read();
    unsigned place = kChunkWords - 1;
#pragma unroll
    for (int i = kSlots - 1; i >= 0; --i) {
        if (words.Eligible(i) == best.x && words.IsPenalised(i) == best.isPenalised)
            place = i * kWarpSize + LaneId();
    }
    place = ~WarpReduce(~place, MaxOp{});
    if (LaneId() == 0)
        probe = {best.score > -kInfinity ? static_cast<int>(first + place) : kNoWord, best.score};
}

template <class T>
__device__ void ScoreWord(const Beam& beam, Probe& probe, int word) {
    if (word == kNoWord) {
        if (LaneId() == 0) probe.score = -kInfinity;
        return;
    }
    const Problem& problem = beam.batch.problem;
    const auto words = WordReader<T, 1>(beam.batch, beam.sentence, beam.number, word & -kWarpSize).Read();
    if (LaneId() != word % kWarpSize) return;
    probe.score = beam.scorer.Score(problem, beam.scorer.X(words.Eligible(0)),
                                    words.IsPenalised(0) ? problem.repetitionPenalty : 1);
}

template <class T>
__global__ void __launch_bounds__(kThreads) ProbesKernel(const __grid_constant__ Batch batch) {
    const Problem& problem = batch.problem;
    const unsigned sentence = blockIdx.x / problem.beams;
    const unsigned number = blockIdx.x % problem.beams;
    WarmArgument(batch);
    AwaitEarlierKernels();
    AdmitNextKernel();

    const Probes probes = problem.probes[batch.firstSentence * problem.beams + blockIdx.x];
    const Beam beam{batch, sentence, number, BeamScorer::Of(batch, sentence, number)};
    if (WarpId() == 0) {
        if (probes.count > 0) FindBestWord<T>(beam, probes.items[0]);
        return;
    }
    for (int i = WarpId(); i < probes.count; i += kThreads / kWarpSize - 1)
        ScoreWord<T>(beam, probes.items[i], probes.items[i].word);
}

}  // namespace

void LaunchProbes(const Batch& batch, CUstream_st* stream) {
    const LaunchShape shape{std::int64_t{batch.sentences} * batch.problem.beams, kThreads};
    DispatchDataType<FloatTypes>(batch.problem.logits.type, [&]<class T>(std::type_identity<T>) {
        Launch<ProbesKernel<T>>("BeamStep: probes", shape, stream, batch);
    });
}

}  // namespace kbest::beam
