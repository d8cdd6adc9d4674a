// The norm of one row of floats, compiled for each Highway target.
#include <algorithm>
#include <cmath>

#include "core/float_runs.h"
#include "core/vector_targets.h"
#include "layers/norm/stage.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layers/norm/cpu/row.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kbest::norm::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kLanes = HWY_LANES(float);
constexpr hn::ScalableTag<float> kWhole;
constexpr hn::CappedTag<float, 1> kSingle;
// A row is walked in runs of so many items. Short sums stay accurate, and a run's gains fit on the stack.
constexpr std::int64_t kRunItems = 1024;

// A row's mean as the sum of two floats. One alone is too coarse where the mean is far above the deviation.
struct Mean {
    float rough = 0;
    float rest = 0;
};

template <class D>
HWY_INLINE hn::Vec<D> LoadCentred(D d, const float* items, Mean mean) {
    return hn::Sub(hn::Sub(hn::LoadU(d, items), hn::Set(d, mean.rough)), hn::Set(d, mean.rest));
}

enum class Term { kItself, kMagnitude, kSquare };

template <Term kTerm, class Vector>
HWY_INLINE Vector AddTerm(Vector sum, Vector x) {
    if constexpr (kTerm == Term::kSquare) return hn::MulAdd(x, x, sum);
    return hn::Add(sum, kTerm == Term::kMagnitude ? hn::Abs(x) : x);
}

// The average over the row of a term of item - mean.
template <Term kTerm>
float Average(const float* items, std::int64_t width, Mean mean) {
    constexpr int kChains = 4;  // since each addition waits for the one before
    double total = 0;
    for (std::int64_t i = 0; i < width;) {
        const std::int64_t end = std::min(width, i + kRunItems);
        hn::Vec<decltype(kWhole)> sums[kChains];
        for (auto& sum : sums) sum = hn::Zero(kWhole);
        for (; i + kChains * kLanes <= end; i += kChains * kLanes) {
            for (int chain = 0; chain < kChains; ++chain)
                sums[chain] =
                    AddTerm<kTerm>(sums[chain], LoadCentred(kWhole, items + i + chain * kLanes, mean));
        }
        auto sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
        for (; i + kLanes <= end; i += kLanes)
            sum = AddTerm<kTerm>(sum, LoadCentred(kWhole, items + i, mean));
        auto last = hn::Zero(kSingle);
        for (; i < end; ++i) last = AddTerm<kTerm>(last, LoadCentred(kSingle, items + i, mean));
        total += hn::GetLane(hn::SumOfLanes(kWhole, sum)) + hn::GetLane(last);
    }
    return static_cast<float>(total / static_cast<double>(width));
}

// What is done to each item of a run.
struct Transform {
    Mean mean;
    float factor;
    float gainOffset;
    const float* gain;
    const float* shift;
};

template <class D>
HWY_INLINE void WriteVector(D d, const Transform& by, const float* input, std::int64_t i, float* output) {
    const auto normalised = hn::Mul(LoadCentred(d, input + i, by.mean), hn::Set(d, by.factor));
    const auto gain = by.gain != nullptr ? hn::LoadU(d, by.gain + i) : hn::Set(d, 1.0F);
    const auto shift = by.shift != nullptr ? hn::LoadU(d, by.shift + i) : hn::Zero(d);
    hn::StoreU(hn::MulAdd(normalised, hn::Add(gain, hn::Set(d, by.gainOffset)), shift), d, output + i);
}

// A run of a gain or a shift as floats, in `room` if it needs converting. Null if there is no such vector.
const float* FloatsOf(const core::Row& vector, std::int64_t first, std::int64_t count, float* room) {
    if (vector.data == nullptr) return nullptr;
    if (vector.type == X_FLOAT) return vector.Address<float>(first);
    core::WidenRun(vector.type, vector.Bytes(first), 1, count, room);
    return room;
}

void NormaliseFloats(const Norm& norm, const float* input, std::int64_t width, float* output) {
    Mean mean;
    if (norm.kind != NormKind::Rms) {
        mean.rough = Average<Term::kItself>(input, width, mean);
        mean.rest = Average<Term::kItself>(input, width, mean);
    }
    const float deviation = norm.kind == NormKind::LayerL1
                                ? Average<Term::kMagnitude>(input, width, mean) + norm.epsilon
                                : std::sqrt(Average<Term::kSquare>(input, width, mean) + norm.epsilon);

    float gains[kRunItems];
    float shifts[kRunItems];
    for (std::int64_t first = 0; first < width; first += kRunItems) {
        const std::int64_t count = std::min(kRunItems, width - first);
        const Transform by{mean, 1 / deviation, norm.gainOffset, FloatsOf(norm.gain, first, count, gains),
                           FloatsOf(norm.shift, first, count, shifts)};
        std::int64_t i = 0;
        for (; i + kLanes <= count; i += kLanes) WriteVector(kWhole, by, input + first, i, output + first);
        for (; i < count; ++i) WriteVector(kSingle, by, input + first, i, output + first);
    }
}

auto ChooseRowKernel() { return &NormaliseFloats; }

}  // namespace kbest::norm::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::norm, ChooseRowKernel)

void kbest::norm::NormaliseRow(const Norm& norm, const float* input, std::int64_t width, float* output) {
    ChooseRowKernel()(norm, input, width, output);
}
#endif
