// Answers a sentence's score queries, in one block. A warp finds a beam's best word, or scores a share of the
// words that the beam asks about.
#pragma once

#include "decode/beam_step/cuda/scoring.cuh"

namespace kbest::beam::querying {

struct Beam {
    const Batch& batch;
    unsigned sentence;
    unsigned number;
    BeamScorer scorer;
};

// The chunk that holds the beam's best word. Of equals, the first.
__device__ inline unsigned BestChunk(const Beam& beam) {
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

__device__ inline void FindBestWord(const Beam& beam, ScoreQuery& query) {
    constexpr int kSlots = kChunkWords / 2 / kWarpSize;  // half a chunk, for lack of registers
    const unsigned chunk = BestChunk(beam);
    const ChunkBest best = ChunkBest::Of(beam.batch.problem, beam.scorer,
                                         SummariesOf(beam.batch, beam.sentence, beam.number)[chunk]);
    const unsigned first = chunk * kChunkWords;
    unsigned place = kChunkWords - 1;
#pragma unroll 1
    for (unsigned half = 0; half < kChunkWords; half += kChunkWords / 2) {
        const auto words = WordReader<kSlots>(beam.batch, beam.sentence, beam.number, first + half).Read();
#pragma unroll
        for (int i = 0; i < kSlots; ++i) {
            if (words.Eligible(i) == best.x && words.IsPenalised(i) == best.isPenalised)
                place = min(place, half + i * kWarpSize + LaneId());
        }
    }
    place = ~WarpReduce(~place, MaxOp{});
    if (LaneId() == 0)
        query = {best.score > -kInfinity ? static_cast<int>(first + place) : kNoWord, best.score};
}

__device__ inline void ScoreWord(const Beam& beam, ScoreQuery& query, int word) {
    if (word == kNoWord) {
        if (LaneId() == 0) query.score = -kInfinity;
        return;
    }
    const Problem& problem = beam.batch.problem;
    const auto words = WordReader<1>(beam.batch, beam.sentence, beam.number, word & -kWarpSize).Read();
    if (LaneId() != word % kWarpSize) return;
    query.score = beam.scorer.Score(problem, beam.scorer.X(words.Eligible(0)),
                                    words.IsPenalised(0) ? problem.repetitionPenalty : 1);
}

__device__ inline void AnswerQueries(const Batch& batch, unsigned sentence) {
    const unsigned beams = batch.problem.beams;
    const unsigned warps = blockDim.x / kWarpSize;
    const unsigned shares = max(warps / beams, 2U);
    const std::int64_t slot = batch.problem.SentenceAt(batch.firstSentence + sentence);
    if (slot < 0) return;
#pragma unroll 1
    for (unsigned task = WarpId(); task < beams * shares; task += warps) {
        const unsigned number = task % beams;
        const int share = static_cast<int>(task / beams);
        const ScoreQueries queries = batch.problem.queries[slot * beams + number];
        const Beam beam{batch, sentence, number, BeamScorer::Of(batch, sentence, number)};
        if (share == 0 && queries.count > 0) FindBestWord(beam, queries.items[0]);
#pragma unroll 1
        for (int i = share; share > 0 && i < queries.count; i += static_cast<int>(shares) - 1)
            ScoreWord(beam, queries.items[i], queries.items[i].word);
    }
}

}  // namespace kbest::beam::querying
