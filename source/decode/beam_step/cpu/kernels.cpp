// Compiles the kernels for each Highway target, and picks among them at run time.
#include "decode/beam_step/cpu/kernels.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/float_runs.h"
#include "core/math/integer.h"
#include "core/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decode/beam_step/cpu/kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/math/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::beam::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
namespace floats = math::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kTag;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(kTag));
// The loops take two vectors at once, which halves their chains of dependent steps.
constexpr int kStep = 2 * kLanes;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

void Widen(const core::Row& row, const Chunk& chunk, ChunkValues& values) {
    core::WidenRun(row.type, row.Bytes(chunk.firstWord), row.stride, chunk.words, values.x);
    std::fill(values.x + chunk.words, values.x + math::RoundUp(chunk.words, kStep), -kInfinity);
}

void Load(const Problem& problem, const Chunk& chunk, ChunkValues& values) {
    float* const x = values.x;
    const int words = chunk.words;
    Widen(problem.logits(chunk.place, chunk.beam), chunk, values);
    if (problem.bias.IsPresent()) {
        ChunkValues bias;
        Widen(problem.bias(chunk.sentence, chunk.beam), chunk, bias);
        for (int i = 0; i < words; i += kLanes)
            hn::Store(hn::Add(hn::Load(kTag, x + i), hn::Load(kTag, bias.x + i)), kTag, x + i);
    }
}

float Maximum(const float* x, int words) {
    const auto infinity = hn::Set(kTag, kInfinity);
    auto even = hn::Neg(infinity);
    auto odd = even;
    auto isGood = hn::Lt(even, infinity);
    for (int i = 0; i < words; i += kStep) {
        const auto first = hn::LoadU(kTag, x + i);
        const auto second = hn::LoadU(kTag, x + i + kLanes);
        even = hn::Max(even, first);
        odd = hn::Max(odd, second);
        isGood = hn::And(isGood, hn::And(hn::Lt(first, infinity), hn::Lt(second, infinity)));
    }
    return hn::AllTrue(kTag, isGood) ? hn::GetLane(hn::MaxOfLanes(kTag, hn::Max(even, odd))) : kInfinity;
}

// The sum of exp(exponentOf(x)) over a chunk.
template <class Function>
HWY_INLINE float SumOfExps(const Problem& problem, const Chunk& chunk, const float* x, Function exponentOf) {
    // The exponentials leave memory idle, so what lies after this chunk is fetched meanwhile. That address
    // may be outside the tensor, which a prefetch allows and a pointer's arithmetic does not.
    const auto itemBytes = static_cast<std::uintptr_t>(UnitSize(problem.logits.type));
    const void* const own = problem.logits(chunk.place, chunk.beam).Bytes(chunk.firstWord);
    const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(own) + chunk.words * itemBytes;
    auto even = hn::Zero(kTag);
    auto odd = even;
    for (int i = 0; i < chunk.words; i += kStep) {
        hwy::Prefetch(reinterpret_cast<const char*>(ahead + i * itemBytes));
        if constexpr (kStep * sizeof(float) > 64)
            hwy::Prefetch(reinterpret_cast<const char*>(ahead + (i + kLanes) * itemBytes));
        even = floats::AddFastExp(kTag, even, exponentOf(hn::LoadU(kTag, x + i)));
        odd = floats::AddFastExp(kTag, odd, exponentOf(hn::LoadU(kTag, x + i + kLanes)));
    }
    return hn::GetLane(hn::SumOfLanes(kTag, hn::Add(even, odd)));
}

using Vector = hn::Vec<decltype(kTag)>;

template <bool kIsScaled>
struct Exponent {
    float maximum;
    float scale;

    HWY_INLINE Vector operator()(Vector x) const {
        const Vector shifted = hn::Sub(x, hn::Set(kTag, maximum));
        if constexpr (kIsScaled) return hn::Mul(shifted, hn::Set(kTag, scale));
        return shifted;
    }
};

bool Hide(const MaskGroup* mask, const Chunk& chunk, ChunkValues& values) {
    constexpr hn::RebindToUnsigned<decltype(kTag)> kBitsTag;
    alignas(64) static constexpr auto kBits = [] {
        std::array<MaskGroup, 32> bits{};
        for (unsigned i = 0; i < bits.size(); ++i) bits[i] = BitOf(i);
        return bits;
    }();
    bool hasHidden = false;
    for (int first = 0; first < chunk.words; first += 32) {
        const MaskGroup group = mask[(chunk.firstWord + first) / 32];
        if (group == 0) continue;
        hasHidden = true;
        for (int i = 0; i < 32 && first + i < chunk.words; i += kLanes) {
            float* const x = values.x + first + i;
            const auto isHidden = hn::TestBit(hn::Set(kBitsTag, group), hn::Load(kBitsTag, kBits.data() + i));
            hn::Store(
                hn::IfThenElse(hn::RebindMask(kTag, isHidden), hn::Set(kTag, -kInfinity), hn::Load(kTag, x)),
                kTag, x);
        }
    }
    return hasHidden;
}

Summary Summarise(const Problem& problem, const Chunk& chunk, const MaskGroup* hidden) {
    ChunkValues values;
    const core::Row row = problem.logits(chunk.place, chunk.beam);
    const bool isReadInPlace = row.type == X_FLOAT && row.stride == 1 && chunk.words % kStep == 0 &&
                               !problem.bias.IsPresent() && hidden == nullptr;
    if (!isReadInPlace) Load(problem, chunk, values);
    const float* const x = isReadInPlace ? row.Address<float>(chunk.firstWord) : values.x;
    float maximum = Maximum(x, chunk.words);
    // A NaN is bad data even in a word that is hidden.
    if (hidden != nullptr && maximum < kInfinity && Hide(hidden, chunk, values))
        maximum = Maximum(values.x, chunk.words);
    if (problem.isLogProbs || maximum == kInfinity || maximum == -kInfinity) return {maximum, 0};
    const float scale = problem.inverseTemperature;
    return {maximum, scale == 1 ? SumOfExps(problem, chunk, x, Exponent<false>{maximum, scale})
                                : SumOfExps(problem, chunk, x, Exponent<true>{maximum, scale})};
}

float SumBelowOne(const Problem& problem, const Chunk& chunk, const MaskGroup* hidden, float maximum) {
    ChunkValues values;
    Load(problem, chunk, values);
    if (hidden != nullptr) Hide(hidden, chunk, values);
    for (int i = 0; i < chunk.words; i += kLanes) {
        const Vector x = hn::Load(kTag, values.x + i);
        hn::Store(hn::IfThenElse(hn::Eq(x, hn::Set(kTag, maximum)), hn::Set(kTag, -kInfinity), x), kTag,
                  values.x + i);
    }
    return SumOfExps(problem, chunk, values.x, Exponent<true>{maximum, problem.inverseTemperature});
}

// The k-th greatest of the maxima of disjoint groups of words, which at least k words therefore reach.
float FloorOfBest(const ChunkValues& values, int words, int k) {
    constexpr int kGroups = 64;
    if (k > kGroups || words < kGroups) return -kInfinity;
    alignas(64) float maxima[kGroups];
    for (int group = 0; group < kGroups; group += kLanes) {
        auto best = hn::Load(kTag, values.x + group);
        for (int i = group + kGroups; i < words; i += kGroups)
            best = hn::Max(best, hn::Load(kTag, values.x + i));
        hn::Store(best, kTag, maxima + group);
    }
    float floor = -kInfinity;
    for (const float maximum : maxima) {
        std::size_t reaching = 0;
        for (int group = 0; group < kGroups; group += kLanes)
            reaching += hn::CountTrue(kTag, hn::Ge(hn::Load(kTag, maxima + group), hn::Set(kTag, maximum)));
        if (static_cast<int>(reaching) >= k) floor = std::max(floor, maximum);
    }
    return floor;
}

int FindScore(const ChunkValues& values, int from, int end, Normaliser normaliser, float scale,
              float beamScore, float least) {
    int start = from / kLanes * kLanes;
    auto counts = hn::Not(hn::FirstN(kTag, from - start));
    for (; start < end; start += kLanes) {
        // The steps of ScoreOf.
        const auto shifted = Exponent<true>{normaliser.maximum, scale}(hn::Load(kTag, values.x + start));
        const auto score =
            hn::Add(hn::Set(kTag, beamScore), hn::Sub(shifted, hn::Set(kTag, normaliser.logSum)));
        const auto reaches = hn::And(counts, hn::Ge(score, hn::Set(kTag, least)));
        if (!hn::AllFalse(kTag, reaches)) return start + static_cast<int>(hn::FindFirstTrue(kTag, reaches));
        counts = hn::FirstN(kTag, kLanes);
    }
    return end;
}

Kernels ChooseKernels() {
    return {.load = Load,
            .summarise = Summarise,
            .sumBelowOne = SumBelowOne,
            .hide = Hide,
            .floorOfBest = FloorOfBest,
            .findScore = FindScore};
}

}  // namespace kbest::beam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::beam::cpu, ChooseKernels)
#endif
