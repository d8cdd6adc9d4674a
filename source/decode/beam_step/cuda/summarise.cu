// The kernel that reads the logits: a warp turns a chunk of words into its maximum and its sum of exps.
#include <kbest/launch.cuh>

#include "core/math/log_sum.h"
#include "decode/beam_step/cuda/scoring.cuh"
#include "select/cuda/vector.cuh"

namespace kbest::beam {
namespace {

using namespace select;

constexpr int kSlots = kChunkWords / kWarpSize;
constexpr int kThreads = 128;

// Adds the upper half of the values to the lower, until kLeft are left.
template <int kCount, int kLeft>
__device__ void Fold(float* values) {
    if constexpr (kCount > kLeft) {
#pragma unroll
        for (int i = 0; i < kCount / 2; ++i) values[i] += values[i + kCount / 2];
        Fold<kCount / 2, kLeft>(values);
    }
}

// Folds a chunk in halves: term p lies in slot p / (32 kWidth) * kWidth + p % kWidth of lane p / kWidth % 32.
// Term p first meets p + 512, then p + 256 and so on, around a circle. So the sum has the same bits for every
// kWidth and for every rotation of the terms, which is what a row's alignment changes.
template <int kWidth>
__device__ float FoldedSum(float (&terms)[kSlots]) {
    Fold<kSlots, kWidth>(terms);
    int distance = kWarpSize / 2;
    // Two lanes split the slots between them, which halves the shuffles of the next step.
#pragma unroll
    for (int half = kWidth / 2; half > 0; half /= 2, distance /= 2) {
        const bool keepsUpper = (LaneId() & distance) != 0;
#pragma unroll
        for (int i = 0; i < half; ++i) {
            const float given = keepsUpper ? terms[i] : terms[i + half];
            const float kept = keepsUpper ? terms[i + half] : terms[i];
            terms[i] = kept + __shfl_xor_sync(kFullWarp, given, distance);
        }
    }
    float sum = terms[0];
#pragma unroll
    for (; distance > 0; distance /= 2) sum += __shfl_xor_sync(kFullWarp, sum, distance);
#pragma unroll
    for (distance = kWarpSize / 2; distance >= kWarpSize / kWidth; distance /= 2)
        sum += __shfl_xor_sync(kFullWarp, sum, distance);
    return sum;
}

// The sum of the terms, minus 1.
template <int kWidth>
__device__ float RestOf(float (&terms)[kSlots]) {
    float copy[kSlots];
#pragma unroll
    for (int i = 0; i < kSlots; ++i) copy[i] = terms[i];
    const float sum = FoldedSum<kWidth>(copy);
    if (!math::IsDominated(sum)) return sum - 1;
#pragma unroll
    for (float& term : terms) term = term == 1 ? 0 : term;
    return FoldedSum<kWidth>(terms);
}

template <int kWidth>
__device__ ChunkSummary Summarise(float (&x)[kSlots], float scale) {
    const float maximum = WarpMaximum(Maximum(x));
    const float finite = Finite(maximum);
#pragma unroll
    for (float& term : x) term = Weight(term, finite, scale);
    return {maximum, RestOf<kWidth>(x), maximum, -kInfinity};
}

// Reads aligned vectors from `skew` elements before the chunk. Lane 0 puts the chunk's last words in the
// place of those elements.
template <class T>
__device__ ChunkSummary SummariseVectors(const T* chunk, unsigned skew, float scale) {
    constexpr int kWidth = Vector<T>::kWidth;
    const Vector<T>* at = reinterpret_cast<const Vector<T>*>(chunk - skew) + LaneId();
    const unsigned wrapped = LaneId() == 0 ? skew : 0;
    Vector<T> vectors[kSlots / kWidth];
    Vector<T> last{};
#pragma unroll
    for (int i = 0; i < kSlots / kWidth; ++i) vectors[i] = Vector<T>::LoadOnce(at + i * kWarpSize);
    if (wrapped != 0) last = Vector<T>::LoadOnce(at + kChunkWords / kWidth);

    float x[kSlots];
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
        const Bits<T> bits = i < kWidth && i < wrapped ? last[i % kWidth] : vectors[i / kWidth][i % kWidth];
        x[i] = math::Widen(math::BitCast<T>(bits));
    }
    return Summarise<kWidth>(x, scale);
}

__device__ ChunkSummary SummariseWords(Words<kSlots> words, float scale) {
    if (!__any_sync(kFullWarp, (words.ruledOut | words.penalised) != 0)) return Summarise<1>(words.x, scale);
    float plain = -kInfinity;
    float penalised = -kInfinity;
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
        if (words.IsPenalised(i)) {
            penalised = fmaxf(penalised, words.Eligible(i));
        } else {
            plain = fmaxf(plain, words.Eligible(i));
        }
    }
    const ChunkSummary all = Summarise<1>(words.x, scale);
    return {all.maximum, all.rest, WarpMaximum(plain), WarpMaximum(penalised)};
}

template <class T>
__global__ void __launch_bounds__(kThreads, 8) SummariseKernel(const __grid_constant__ Batch batch) {
    constexpr unsigned kWidth = Vector<T>::kWidth;
    const Problem& problem = batch.problem;
    const unsigned task = blockIdx.x * (kThreads / kWarpSize) + WarpId();
    const unsigned row = task / batch.chunksPerRow;
    const unsigned first = task % batch.chunksPerRow * kChunkWords;
    const unsigned sentence = row / problem.beams;
    WarmArgument(batch);
    AwaitEarlierKernels();
    AdmitNextKernel();
    if (sentence >= batch.sentences) return;

    const WordReader<T, kSlots> reader(batch, sentence, row % problem.beams, first);
    if (first == 0) reader.ReportBadWords();
    const unsigned skew = reinterpret_cast<std::uintptr_t>(reader.Logits()) / sizeof(T) % kWidth;
    const bool vectorsAreInRow = problem.logits.strides.along == 1 && first >= skew &&
                                 first + kChunkWords + (kWidth - skew) % kWidth <= problem.vocabulary;
    const ChunkSummary summary = vectorsAreInRow && reader.IsPlain()
                                     ? SummariseVectors(reader.Logits(), skew, problem.inverseTemperature)
                                     : SummariseWords(reader.Read(), problem.inverseTemperature);
    if (LaneId() == 0) batch.summaries[task] = summary;
}

}  // namespace

void LaunchSummarise(const Batch& batch, CUstream_st* stream) {
    const std::int64_t tasks = std::int64_t{batch.sentences} * batch.problem.beams * batch.chunksPerRow;
    const LaunchShape shape{CeilDiv<std::int64_t>(tasks, kThreads / kWarpSize), kThreads};
    DispatchDataType<FloatTypes>(batch.problem.logits.type, [&]<class T>(std::type_identity<T>) {
        Launch<SummariseKernel<T>>("BeamStep: summarise", shape, stream, batch);
    });
}

}  // namespace kbest::beam
