// From chunk summaries to a beam's scores, and the order of continuations.
#pragma once

#include "core/math/exp.cuh"
#include "decode/beam_step/cuda/word_reader.cuh"
#include "select/cuda/item.cuh"

namespace kbest::beam {

__device__ inline unsigned KeyOfFloat(float value) {
    return select::KeyOf<float>(__float_as_uint(value), {.largest = true});
}
__device__ inline float FloatOfKey(unsigned key) {
    return __uint_as_float(select::FromKey<float>(key, {.largest = true}));
}

__device__ inline float WarpMaximum(float value) {
    return FloatOfKey(WarpReduce(KeyOfFloat(value), MaxOp{}));
}

// It skips NaN. Four independent maxima hide the latency of fmaxf.
template <int kCount>
__device__ float Maximum(const float (&values)[kCount]) {
    float maxima[4] = {values[0], values[1], values[2 % kCount], values[3 % kCount]};
#pragma unroll
    for (int i = 4; i < kCount; ++i) maxima[i % 4] = fmaxf(maxima[i % 4], values[i]);
    return fmaxf(fmaxf(maxima[0], maxima[1]), fmaxf(maxima[2], maxima[3]));
}

// A finite stand-in for the maximum of words that are all -inf, since -inf minus itself is NaN.
__device__ inline float Finite(float maximum) { return maximum == -kInfinity ? 0 : maximum; }

// exp((x - maximum) * scale): the term of x in its row's sum.
__device__ inline float Weight(float x, float maximum, float scale) {
    return math::FastExp2(__fmul_rn(x - maximum, __fmul_rn(scale, math::kLog2E)));
}

// A continuation, or a bound for some. No two of a sentence are equal.
struct alignas(16) Candidate {
    unsigned long long minor;  // x, then the word
    unsigned long long major;  // the score, then the beam

    __device__ static Candidate Of(float score, unsigned beam, float x, unsigned word) {
        return {Pack(x, word), Pack(score, beam)};
    }
    __device__ static Candidate WorstWith(unsigned scoreKey) {
        return {0, static_cast<unsigned long long>(scoreKey) << 32};
    }

    __device__ unsigned LeadingKey() const { return static_cast<unsigned>(major >> 32); }
    __device__ float Score() const { return FloatOfKey(LeadingKey()); }
    __device__ unsigned Beam() const { return ~static_cast<unsigned>(major); }
    __device__ unsigned Word() const { return ~static_cast<unsigned>(minor); }

    __device__ bool Beats(const Candidate& other) const {
        return Packed() > other.Packed();  // one chain of comparisons, with no branch
    }

private:
    __device__ __uint128_t Packed() const { return static_cast<__uint128_t>(major) << 64 | minor; }
    __device__ static unsigned long long Pack(float value, unsigned position) {
        return static_cast<unsigned long long>(KeyOfFloat(value)) << 32 | ~position;
    }
};

__device__ inline const ChunkSummary* SummariesOf(const Batch& batch, unsigned sentence, unsigned beam) {
    return batch.summaries + (sentence * batch.problem.beams + beam) * batch.chunksPerRow;
}

// As in a chunk's summary, but for a whole row.
struct RowSum {
    float maximum;
    float rest;

    // A whole warp calls it, and adds in an order that the number of chunks fixes.
    __device__ static RowSum Of(const ChunkSummary* chunks, unsigned count, float scale) {
        // Eight loads in flight cover the largest vocabularies in use. Those past the end add nothing.
        return count <= 2 * kWarpSize ? With<2>(chunks, count, scale) : With<8>(chunks, count, scale);
    }

private:
    template <int kLoads>
    __device__ static RowSum With(const ChunkSummary* chunks, unsigned count, float scale) {
        float maximum = -kInfinity;
        float ones = 0;  // the best words of the chunks that reach the maximum, kept apart from `rest`
        float rest = 0;
#pragma unroll 1
        for (unsigned first = 0; first < count; first += kLoads * kWarpSize) {
            float maxima[kLoads];
            float rests[kLoads];
#pragma unroll
            for (int i = 0; i < kLoads; ++i) {
                const unsigned chunk = first + i * kWarpSize + LaneId();
                const float2 pair =
                    chunk < count ? *reinterpret_cast<const float2*>(chunks + chunk) : float2{-kInfinity, -1};
                maxima[i] = pair.x;
                rests[i] = pair.y;
            }
            const float raised = fmaxf(maximum, WarpMaximum(Maximum(maxima)));
            const float finite = Finite(raised);
            if (raised != maximum) {
                rest = __fmul_rn(rest + ones, Weight(maximum, finite, scale));
                ones = 0;
            }
#pragma unroll
            for (int i = 0; i < kLoads; ++i) {
                const bool reaches = maxima[i] == finite;
                ones += reaches ? 1.0F : 0.0F;
                rest = __fmaf_rn(reaches ? rests[i] : rests[i] + 1, Weight(maxima[i], finite, scale), rest);
            }
            maximum = raised;
        }
        const bool dropsOne = LaneId() == __ffs(__ballot_sync(kFullWarp, ones > 0)) - 1;
        rest += dropsOne ? ones - 1 : ones;
#pragma unroll
        for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
            rest += __shfl_xor_sync(kFullWarp, rest, distance);
        return {maximum, rest};
    }
};

struct alignas(16) BeamScorer {
    Normaliser normaliser;
    float beamScore;
    bool isDead;  // every continuation is ruled out

    __device__ static BeamScorer Dead() { return {{}, -kInfinity, true}; }

    // A whole warp calls it, for a place that is not skipped.
    __device__ static BeamScorer Of(const Batch& batch, unsigned sentence, unsigned beam) {
        const Problem& problem = batch.problem;
        const std::int64_t place = batch.firstSentence + sentence;
        const std::int64_t row = problem.SentenceAt(place);
        const float scale = problem.inverseTemperature;
        const float beamScore = problem.BeamScore(row, beam);
        const auto [maximum, rest] =
            RowSum::Of(SummariesOf(batch, sentence, beam), batch.chunksPerRow, scale);

        const bool hasBadLogit = isnan(rest) || (problem.isLogProbs && maximum * scale == kInfinity);
        const bool isBad = hasBadLogit || !(beamScore < kInfinity);
        if (isBad && LaneId() == 0)
            problem.faults.Report(row, hasBadLogit ? Cause::kBeamLogit : Cause::kBeamScore);
        const bool isDead = isBad || maximum == -kInfinity;
        const Normaliser normaliser =
            isDead || problem.isLogProbs ? Normaliser{} : Normaliser{maximum, log1pf(rest)};
        if (problem.normalisers != nullptr && LaneId() == 0)
            problem.normalisers[place * problem.beams + beam] = isDead ? Normaliser{NAN, NAN} : normaliser;
        if (isDead) return Dead();
        if (problem.sawPositive != nullptr && maximum > 0) problem.sawPositive[row] = 1;
        return {normaliser, beamScore, false};
    }

    __device__ float X(float x) const { return isDead ? -kInfinity : x; }
    __device__ float Score(const Problem& problem, float x, float penalty) const {
        return ScoreOf(x, normaliser, problem.inverseTemperature, penalty, beamScore);
    }
};

// The score and x of a chunk's best continuation. A summary does not say which word that is.
struct ChunkBest {
    float score;
    float x;
    bool isPenalised;

    __device__ static ChunkBest Of(const Problem& problem, const BeamScorer& scorer,
                                   const ChunkSummary& summary) {
        const float plainX = scorer.X(summary.bestPlain);
        const ChunkBest plain{scorer.Score(problem, plainX, 1), plainX, false};
        if (!problem.repeated.IsPresent()) return plain;
        const float x = scorer.X(summary.bestPenalised);
        const float score = scorer.Score(problem, x, problem.repetitionPenalty);
        return score > plain.score || (score == plain.score && x > plainX) ? ChunkBest{score, x, true}
                                                                           : plain;
    }
};

// Where a sentence's results go.
struct ResultRows {
    core::Row scores;
    core::Row parents;
    core::Row words;

    __device__ static ResultRows Of(const Problem& problem, std::int64_t sentence) {
        return {problem.scores(sentence), problem.parents(sentence), problem.words(sentence)};
    }

    __device__ void Write(unsigned rank, float score, unsigned beam, unsigned word) const {
        scores.At<float>(rank) = score;
        parents.SetIndex(rank, static_cast<int>(beam));
        words.SetIndex(rank, static_cast<int>(word));
    }
};

}  // namespace kbest::beam
