// The kernel that reads the logits: a warp turns a chunk of words into its maximum and its sum of exps.
#include <kbest/launch.cuh>

#include "core/math/log_sum.h"
#include "decode/beam_step/cuda/scoring.cuh"
#include "select/cuda/vector.cuh"

namespace kbest::beam {
namespace {

using namespace select;

constexpr int kSlots = kChunkWords / kWarpSize;
constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpSize;

// Adds the upper half of the values to the lower, until kLeft are left.
template <int kCount, int kLeft>
__device__ void Fold(float* values) {
    if constexpr (kCount > kLeft) {
#pragma unroll
        for (int i = 0; i < kCount / 2; ++i) values[i] += values[i + kCount / 2];
        Fold<kCount / 2, kLeft>(values);
    }
}

// Sums a chunk as a binary tree. Term p lies in slot p / (32 kWidth) * kWidth + p % kWidth of lane
// p / kWidth % 32. It is added to term p + 512, the result to that of p + 256, and so on, modulo the terms
// that are left. So the sum has the same bits for every kWidth, and for every rotation of the terms, which is
// all that a row's alignment changes.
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

// The warp's highest x among these slots, and among the others.
__device__ float2 BestAmong(const float (&x)[kSlots], unsigned slots) {
    float among[2] = {-kInfinity, -kInfinity};
    float others[2] = {-kInfinity, -kInfinity};
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
        if ((slots >> i & 1) != 0) {
            among[i % 2] = fmaxf(among[i % 2], x[i]);
        } else {
            others[i % 2] = fmaxf(others[i % 2], x[i]);
        }
    }
    return {WarpMaximum(fmaxf(among[0], among[1])), WarpMaximum(fmaxf(others[0], others[1]))};
}

// It overwrites words.x.
template <int kWidth>
__device__ ChunkSummary Summarise(Words<kSlots>& words, bool hasSpecialWords, const Problem& problem) {
    float maximum;
    float plain;
    float penalised = -kInfinity;
    if (hasSpecialWords) {
        if (problem.normalisesAfterBans) {
            // The subtraction hides a finite x, but leaves a NaN for bad data.
#pragma unroll
            for (int i = 0; i < kSlots; ++i) {
                if ((words.ruledOut >> i & 1) != 0) words.x[i] -= kInfinity;
            }
        }
        const float2 best = BestAmong(words.x, words.ruledOut | words.penalised);
        maximum = fmaxf(best.x, best.y);
        plain = best.y;
        if (__any_sync(kFullWarp, words.penalised != 0)) {
            const bool hasBoth = __any_sync(kFullWarp, words.ruledOut != 0);
            penalised = hasBoth ? BestAmong(words.x, words.penalised & ~words.ruledOut).x : best.x;
        }
    } else {
        plain = maximum = WarpMaximum(Maximum(words.x));
    }
    const float finite = Finite(maximum);
#pragma unroll
    for (float& term : words.x) term = Weight(term, finite, problem.inverseTemperature);
    return {maximum, RestOf<kWidth>(words.x), plain, penalised};
}

// Maps a chunk's mask to this lane's slots, as SummariseVectors fills them. Both wrap at the chunk's end.
template <int kWidth>
__device__ unsigned SlotsOfVectors(MaskGroup group, unsigned misalignment) {
    if (!__any_sync(kFullWarp, group != 0)) return 0;
    unsigned slots = 0;
#pragma unroll
    for (int slot = 0; slot < kSlots; slot += kWidth) {
        const unsigned word = (slot * kWarpSize + LaneId() * kWidth - misalignment) % kChunkWords;
        const unsigned low = __shfl_sync(kFullWarp, group, word / kWarpSize);
        const unsigned high = __shfl_sync(kFullWarp, group, word / kWarpSize + 1);
        slots |= (__funnelshift_r(low, high, word) & ((1U << kWidth) - 1)) << slot;
    }
    return slots;
}

// Reads aligned vectors from `misalignment` elements before the chunk. Lane 0 puts the chunk's last words in
// the place of those elements.
template <class T>
__device__ ChunkSummary SummariseVectors(WordReader<kSlots, TypeSet<T>>& reader, unsigned misalignment,
                                         const Problem& problem) {
    constexpr int kWidth = Vector<T>::kWidth;
    const Vector<T>* at =
        reinterpret_cast<const Vector<T>*>(static_cast<const T*>(reader.Logits()) - misalignment) + LaneId();
    const unsigned wrapped = LaneId() == 0 ? misalignment : 0;
    Vector<T> vectors[kSlots / kWidth];
    Vector<T> last{};
#pragma unroll
    for (int i = 0; i < kSlots / kWidth; ++i) vectors[i] = Vector<T>::LoadOnce(at + i * kWarpSize);
    if (wrapped != 0) last = Vector<T>::LoadOnce(at + kChunkWords / kWidth);

    reader.ReadRules();
    Words<kSlots> words{{}, 0, 0};
    const bool hasSpecialWords = __any_sync(kFullWarp, (reader.RuledOut() | reader.Penalised()) != 0);
    if (hasSpecialWords) {
        words.ruledOut = SlotsOfVectors<kWidth>(reader.RuledOut(), misalignment);
        words.penalised = SlotsOfVectors<kWidth>(reader.Penalised(), misalignment);
    }
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
        const Bits<T> bits = i < kWidth && i < wrapped ? last[i % kWidth] : vectors[i / kWidth][i % kWidth];
        words.x[i] = math::Widen(math::BitCast<T>(bits));
    }
    return Summarise<kWidth>(words, hasSpecialWords, problem);
}

__device__ ChunkSummary SummariseWords(Words<kSlots> words, const Problem& problem) {
    return Summarise<1>(words, __any_sync(kFullWarp, (words.ruledOut | words.penalised) != 0), problem);
}

// A block's warps take one chunk of neighbouring rows, so that a shared bias reaches them through L1.
template <class T>
__global__ void __launch_bounds__(kThreads, 8) SummariseKernel(const __grid_constant__ Batch batch) {
    constexpr unsigned kWidth = Vector<T>::kWidth;
    const Problem& problem = batch.problem;
    const unsigned chunk = blockIdx.x % batch.chunksPerRow;
    const unsigned row = blockIdx.x / batch.chunksPerRow * kWarps + UniformWarpId();
    const unsigned first = chunk * kChunkWords;
    const unsigned sentence = row / problem.beams;
    WordReader<kSlots, TypeSet<T>> reader(batch, sentence, row % problem.beams, first);
    PrefetchArgument(batch);
    AwaitEarlierKernels();
    AdmitNextKernel();
    if (sentence >= batch.sentences) return;

    reader.Open();
    const unsigned misalignment = reinterpret_cast<std::uintptr_t>(reader.Logits()) / sizeof(T) % kWidth;
    const bool vectorsAreInRow = problem.logits.strides.along == 1 && first >= misalignment &&
                                 first + kChunkWords + (kWidth - misalignment) % kWidth <= problem.vocabulary;
    const ChunkSummary summary = vectorsAreInRow && reader.ReadsPlainLogits()
                                     ? SummariseVectors(reader, misalignment, problem)
                                     : SummariseWords(reader.ReadOpened(), problem);
    if (LaneId() == 0) batch.summaries[row * batch.chunksPerRow + chunk] = summary;
    if (first == 0) reader.ReportBadWords();
}

}  // namespace

void LaunchSummarise(const Batch& batch, CUstream_st* stream) {
    const std::int64_t rows = std::int64_t{batch.sentences} * batch.problem.beams;
    const LaunchShape shape{CeilDiv<std::int64_t>(rows, kWarps) * batch.chunksPerRow, kThreads};
    DispatchDataType<FloatTypes>(batch.problem.logits.type, [&]<class T>(std::type_identity<T>) {
        Launch<SummariseKernel<T>>("BeamStep: summarise", shape, stream, batch);
    });
}

}  // namespace kbest::beam
