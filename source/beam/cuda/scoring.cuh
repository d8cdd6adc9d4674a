// From chunk summaries to a beam's scores, and the order of continuations.
#pragma once

#include "beam/cuda/words.cuh"
#include "math/exp.cuh"
#include "select/cuda/item.cuh"

namespace kbest::beam {

__device__ inline unsigned KeyOfFloat(float value) {
    return select::KeyOf<float>(__float_as_uint(value), true);
}
__device__ inline float FloatOfKey(unsigned key) {
    return __uint_as_float(select::FromKey<float>(key, true));
}

__device__ inline float WarpMaximum(float value) {
    return FloatOfKey(WarpReduce(KeyOfFloat(value), MaxOp{}));
}

// It skips NaN. Four chains, since one would wait on itself.
template <int kCount>
__device__ float Maximum(const float (&values)[kCount]) {
    float maxima[4] = {values[0], values[1], values[2], values[3]};
#pragma unroll
    for (int i = 4; i < kCount; ++i) maxima[i % 4] = fmaxf(maxima[i % 4], values[i]);
    return fmaxf(fmaxf(maxima[0], maxima[1]), fmaxf(maxima[2], maxima[3]));
}

// A finite stand-in for the maximum of words that are all -inf, since -inf minus itself is NaN.
__device__ inline float Finite(float maximum) { return maximum == -kInfinity ? 0 : maximum; }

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

    __device__ float Score() const { return FloatOfKey(static_cast<unsigned>(major >> 32)); }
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

struct alignas(16) BeamScorer {
    Normaliser normaliser;
    float beamScore;
    bool isDead;  // every continuation is ruled out

    // A whole warp calls it, and adds in an order that the number of chunks fixes.
    __device__ static BeamScorer Of(const Batch& batch, unsigned sentence, unsigned beam) {
        constexpr int kLoads = 8;  // in flight at once: enough for the largest vocabularies in use
        const Problem& problem = batch.problem;
        const ChunkSummary* chunks = SummariesOf(batch, sentence, beam);
        const float beamScore = static_cast<const float*>(
            problem.beamScores.data)[problem.beamScores.Offset(batch.firstSentence + sentence, beam)];
        float maximum = -kInfinity;
        float sum = 0;
#pragma unroll 1
        for (unsigned first = 0; first < batch.chunksPerRow; first += kLoads * kWarpSize) {
            float maxima[kLoads];
            float sums[kLoads];
#pragma unroll
            for (int i = 0; i < kLoads; ++i) {
                const unsigned chunk = first + i * kWarpSize + LaneId();
                const float2 pair = chunk < batch.chunksPerRow
                                        ? *reinterpret_cast<const float2*>(chunks + chunk)
                                        : float2{-kInfinity, 0};
                maxima[i] = pair.x;
                sums[i] = pair.y;
            }
            const float raised = fmaxf(maximum, WarpMaximum(Maximum(maxima)));
            sum = __fmul_rn(sum, math::FastExp(maximum - Finite(raised)));
#pragma unroll
            for (int i = 0; i < kLoads; ++i)
                sum = __fmaf_rn(sums[i], math::FastExp(maxima[i] - Finite(raised)), sum);
            maximum = raised;
        }
#pragma unroll
        for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
            sum += __shfl_xor_sync(kFullWarp, sum, distance);

        const bool isBad = isnan(sum) || !(beamScore < kInfinity);
        if (isBad) *problem.faultFlag = kFaultScore;
        if (isBad || sum == 0) return {{}, -kInfinity, true};
        return {problem.isLogProbs ? Normaliser{} : Normaliser{maximum, logf(sum)}, beamScore, false};
    }

    __device__ float X(float x) const { return isDead ? -kInfinity : x; }
    __device__ float Score(float x, float penalty) const {
        return ScoreOf(x, normaliser, penalty, beamScore);
    }
};

__device__ inline void WriteResult(const Problem& problem, std::int64_t sentence, unsigned rank, float score,
                                   unsigned beam, unsigned word) {
    static_cast<float*>(problem.scores.data)[problem.scores.Offset(sentence, 0, rank)] = score;
    problem.parents.SetInteger(problem.parents.Offset(sentence, 0, rank), static_cast<int>(beam));
    problem.words.SetInteger(problem.words.Offset(sentence, 0, rank), static_cast<int>(word));
}

}  // namespace kbest::beam
