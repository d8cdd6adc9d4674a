// Rows of floats to 8-bit levels, and integer sums back to floats. Compiled once for each Highway target. No
// step is fused with another or depends on the vectors' width, so all targets give the same bits.
#if defined(KBEST_DENSE_QUANTISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_DENSE_QUANTISE_INL_H
#undef KBEST_DENSE_QUANTISE_INL_H
#else
#define KBEST_DENSE_QUANTISE_INL_H
#endif

#include <cfloat>
#include <cmath>
#include <numeric>
#include <utility>

#include "matmul/dense/cpu/multipliers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::dense::cpu::HWY_NAMESPACE {

inline constexpr std::int64_t kFloatLanes = HWY_LANES(float);
inline constexpr std::int64_t kPanelVectors = kPanelColumns / kFloatLanes;

// It keeps a sum for each place in a cache line.
HWY_INLINE float Dot(const float* a, const float* b, std::int64_t count) {
    const Tag<float> d;
    alignas(kLineBytes) float sums[kPanelColumns] = {};
    for (std::int64_t lane = 0; lane < kPanelColumns; lane += kFloatLanes) {
        auto sum = hn::Zero(d);
        for (std::int64_t i = lane; i < count; i += kPanelColumns)
            sum = hn::Add(sum, hn::Mul(hn::Load(d, a + i), hn::Load(d, b + i)));
        hn::Store(sum, d, sums + lane);
    }
    return std::accumulate(sums, sums + kPanelColumns, 0.0F);
}

// It always holds 0, which so has an exact level.
struct Range {
    float least = 0;
    float most = 0;

    [[nodiscard]] float Magnitude() const { return std::max(most, -least); }
};

HWY_INLINE Range RangeOfLanes(Vector<float> least, Vector<float> most) {
    const Tag<float> d;
    return {hn::GetLane(hn::MinOfLanes(d, least)), hn::GetLane(hn::MaxOfLanes(d, most))};
}

// Returns false if the row is not finite.
HWY_INLINE bool ScaleRow(float* row, const float* scales, std::int64_t count, Range& range) {
    const Tag<float> d;
    auto least = hn::Zero(d), most = hn::Zero(d), poison = hn::Zero(d);
    for (std::int64_t i = 0; i < count; i += kFloatLanes) {
        const auto values = hn::Mul(hn::Load(d, row + i), hn::Load(d, scales + i));
        hn::Store(values, d, row + i);
        least = hn::Min(least, values);
        most = hn::Max(most, values);
        poison = hn::Or(poison, hn::Sub(values, values));
    }
    range = RangeOfLanes(least, most);
    return hn::AllFalse(d, hn::IsNaN(poison));
}

// If at most `budget` values lie outside [-limit, limit], gives the range of the others and returns true.
HWY_INLINE bool NarrowRange(const float* row, std::int64_t count, float limit, std::size_t budget,
                            Range& range) {
    const Tag<float> d;
    auto least = hn::Zero(d), most = hn::Zero(d);
    std::size_t outside = 0;
    for (std::int64_t i = 0; i < count; i += kFloatLanes) {
        const auto values = hn::Load(d, row + i);
        const auto isOutside = hn::Gt(hn::Abs(values), hn::Set(d, limit));
        outside += hn::CountTrue(d, isOutside);
        if (outside > budget) return false;
        least = hn::Min(least, hn::IfThenZeroElse(isOutside, values));
        most = hn::Max(most, hn::IfThenZeroElse(isOutside, values));
    }
    range = RangeOfLanes(least, most);
    return true;
}

// Sets a few values aside for as long as that halves the range of the rest. The feed-forward activations of
// T5 have such values, and without this most of the others would round to the first few levels.
HWY_INLINE void TakeOutliers(float* row, std::int64_t count, Range& range, RowScale& scale) {
    // An outlier costs a product about as much time as eight inputs.
    constexpr std::int64_t kInputsPerOutlier = 128;
    const Tag<float> d;
    const auto budget =
        static_cast<std::size_t>(std::clamp<std::int64_t>(count / kInputsPerOutlier, 1, kMostOutliers));
    bool hasOutliers = false;
    while (range.Magnitude() >= FLT_MIN && NarrowRange(row, count, range.Magnitude() / 2, budget, range))
        hasOutliers = true;
    if (!hasOutliers) return;

    const float limit = range.Magnitude();
    for (std::int64_t first = 0; first < count; first += kFloatLanes) {
        if (hn::AllFalse(d, hn::Gt(hn::Abs(hn::Load(d, row + first)), hn::Set(d, limit)))) continue;
        for (std::int64_t i = first; i < first + kFloatLanes; ++i) {
            if (std::abs(row[i]) <= limit) continue;
            scale.outlierInputs[scale.outliers] = static_cast<std::int32_t>(i);
            scale.outlierValues[scale.outliers++] = std::exchange(row[i], 0.0F);
        }
    }
}

inline void Quantise(const Weight& weight, float* row, std::int64_t count, std::uint8_t* levels,
                     RowScale& scale) {
    const Tag<float> d;
    const Tag<std::int32_t> di;
    const hn::Rebind<std::uint8_t, Tag<float>> bytes;
    scale.common = weight.inputMeans != nullptr ? Dot(row, weight.inputMeans, count) : 0;
    Range range;
    const bool isFinite = ScaleRow(row, weight.inputScales, count, range);
    scale.outliers = 0;
    if (isFinite) TakeOutliers(row, count, range, scale);
    scale.step = isFinite ? range.most / kMostInputLevel - range.least / kMostInputLevel : NAN;
    if (!std::isnormal(scale.step)) {
        scale.zeroLevel = 0;
        std::memset(levels, 0, count);
        return;
    }

    const float inverse = 1 / scale.step;
    const float zero = -range.least * inverse + kRounder;
    scale.zeroLevel = static_cast<std::int32_t>(zero - kRounder);
    for (std::int64_t i = 0; i < count; i += kFloatLanes) {
        const auto rounded = hn::Add(hn::Mul(hn::Load(d, row + i), hn::Set(d, inverse)), hn::Set(d, zero));
        const auto level = hn::Sub(hn::BitCast(di, rounded), hn::BitCast(di, hn::Set(d, kRounder)));
        hn::StoreU(hn::DemoteTo(bytes, hn::Min(level, hn::Set(di, kMostInputLevel))), bytes, levels + i);
    }
}

inline void Dequantise(const Weight& weight, std::int64_t first, const RowScale* scales, std::int64_t rows,
                       std::byte* sums) {
    constexpr std::int64_t kVectors = kStripPanels * kPanelVectors;
    const Tag<float> d;
    const Tag<std::int32_t> di;
    const PanelLayout layout(X_INT8, weight.Inputs());
    const std::byte* const strip =
        static_cast<const std::byte*>(weight.matrix.data) + layout.Offset(first, 0);
    const std::int32_t* const outputSums = weight.outputSums + first;
    const float* const outputScales = weight.outputScales + first;
    const auto scaleOf = [&](std::int64_t v) HWY_ATTR { return hn::Load(d, outputScales + v * kFloatLanes); };
    for (const RowScale& scale : std::span(scales, rows)) {
        Vector<float> values[kVectors];
        for (std::int64_t v = 0; v < kVectors; ++v) {
            const auto zeros =
                hn::Mul(hn::Load(di, outputSums + v * kFloatLanes), hn::Set(di, scale.zeroLevel));
            const auto exact = hn::Sub(LoadWords<std::int32_t>(sums + v * kFloatLanes * kWordBytes), zeros);
            values[v] = hn::Mul(hn::ConvertTo(d, exact), hn::Mul(scaleOf(v), hn::Set(d, scale.step)));
        }
        for (int outlier = 0; outlier < scale.outliers; ++outlier) {
            const std::int64_t word = scale.outlierInputs[outlier] / kWordBytes;
            const int place = scale.outlierInputs[outlier] % kWordBytes;
            const std::byte* const line = strip + layout.Offset(0, word);
            const std::int64_t panelPitch = layout.BlockDepth(word) * kLineBytes;
            for (std::int64_t v = 0; v < kVectors; ++v) {
                const auto words = LoadWords<std::int32_t>(line + v / kPanelVectors * panelPitch +
                                                           v % kPanelVectors * kFloatLanes * kWordBytes);
                const auto weights = hn::Mul(hn::ConvertTo(d, SignedByte(words, place)), scaleOf(v));
                values[v] = hn::Add(values[v], hn::Mul(weights, hn::Set(d, scale.outlierValues[outlier])));
            }
        }
        for (std::int64_t v = 0; v < kVectors; ++v)
            hn::Store(hn::Add(values[v], hn::Set(d, scale.common)), d,
                      reinterpret_cast<float*>(sums) + v * kFloatLanes);
        sums += kStripBytes;
    }
}

}  // namespace kbest::dense::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
