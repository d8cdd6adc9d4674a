// Rows of floats to 8-bit levels, and integer sums back to floats. Compiled once for each Highway target. No
// step is fused with another or depends on the vectors' width, so all targets give the same bits.
#if defined(KBEST_DENSE_QUANTISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_DENSE_QUANTISE_INL_H
#undef KBEST_DENSE_QUANTISE_INL_H
#else
#define KBEST_DENSE_QUANTISE_INL_H
#endif

#include <bit>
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

// The least and the greatest value of each of several groups of a row's values, and 0.
struct GroupRanges {
    static constexpr int kVectors = 2;

    // An implicit constructor is not compiled for the target, and so cannot inline a NEON vector's.
    HWY_INLINE GroupRanges() {}  // NOLINT(modernize-use-equals-default)

    // Calls valuesAt(i) for each vector of a row of whole lines.
    template <class Values>
    HWY_INLINE void Find(std::int64_t count, const Values& valuesAt) {
        for (int v = 0; v < kVectors; ++v) least[v] = most[v] = hn::Zero(Tag<float>());
        const auto add = [&](int v, Vector<float> values) HWY_ATTR {
            least[v] = hn::Min(least[v], values);
            most[v] = hn::Max(most[v], values);
        };
        std::int64_t i = 0;
        for (; i + kVectors * kFloatLanes <= count; i += kVectors * kFloatLanes) {
            for (int v = 0; v < kVectors; ++v) add(v, valuesAt(i + v * kFloatLanes));
        }
        if (i < count) add(0, valuesAt(i));
    }

    [[nodiscard]] HWY_INLINE Range OfAll() const {
        const Tag<float> d;
        return {hn::GetLane(hn::MinOfLanes(d, hn::Min(least[0], least[1]))),
                hn::GetLane(hn::MaxOfLanes(d, hn::Max(most[0], most[1])))};
    }

    // At least so many values lie outside [-limit, limit].
    [[nodiscard]] HWY_INLINE std::int64_t CountOutside(float limit) const {
        const Tag<float> d;
        std::size_t count = 0;
        for (int v = 0; v < kVectors; ++v)
            count += hn::CountTrue(d, hn::Lt(least[v], hn::Set(d, -limit))) +
                     hn::CountTrue(d, hn::Gt(most[v], hn::Set(d, limit)));
        return static_cast<std::int64_t>(count);
    }

    Vector<float> least[kVectors];
    Vector<float> most[kVectors];
};

// Returns false if the row is not finite.
HWY_INLINE bool ScaleRow(float* row, const float* scales, std::int64_t count, GroupRanges& groups) {
    const Tag<float> d;
    auto poison = hn::Zero(d);
    groups.Find(count, [&](std::int64_t i) HWY_ATTR {
        const auto values = hn::Mul(hn::Load(d, row + i), hn::Load(d, scales + i));
        hn::Store(values, d, row + i);
        poison = hn::Or(poison, hn::Sub(values, values));
        return values;
    });
    return hn::AllFalse(d, hn::IsNaN(poison));
}

// Finds the ranges of the values within [-limit, limit], and returns the number of the others.
HWY_INLINE std::int64_t LeaveOut(const float* row, std::int64_t count, float limit, GroupRanges& groups) {
    const Tag<float> d;
    const Tag<std::int32_t> di;
    auto outside = hn::Zero(di);
    groups.Find(count, [&](std::int64_t i) HWY_ATTR {
        const auto values = hn::Load(d, row + i);
        const auto isOutside = hn::Gt(hn::Abs(values), hn::Set(d, limit));
        outside = hn::Sub(outside, hn::VecFromMask(di, hn::RebindMask(di, isOutside)));
        return hn::IfThenZeroElse(isOutside, values);
    });
    return hn::GetLane(hn::SumOfLanes(di, outside));
}

// Moves the values outside [-limit, limit] from the row to its scale.
HWY_INLINE void ListOutliers(float* row, std::int64_t count, float limit, const PanelLayout& layout,
                             RowScale& scale) {
    const Tag<float> d;
    const auto isOutside = [&](std::int64_t i)
                               HWY_ATTR { return hn::Gt(hn::Abs(hn::Load(d, row + i)), hn::Set(d, limit)); };
    // The vectors that hold any are listed first, since a branch on each would often be mispredicted.
    std::int64_t firsts[kMostOutliers + 1];
    int vectors = 0;
    for (std::int64_t i = 0; i < count; i += kFloatLanes) {
        firsts[vectors] = i;
        vectors += hn::AllFalse(d, isOutside(i)) ? 0 : 1;
    }
    for (const std::int64_t first : std::span(firsts, vectors)) {
        std::uint64_t lanes = 0;
        hn::StoreMaskBits(d, isOutside(first), reinterpret_cast<std::uint8_t*>(&lanes));
        for (; lanes != 0; lanes &= lanes - 1) {
            const std::int64_t i = first + std::countr_zero(lanes);
            scale.outliers[scale.outlierCount++] = {
                .value = std::exchange(row[i], 0.0F),
                .line = static_cast<std::int32_t>(layout.Offset(0, i / kWordBytes)),
                .panelPitch = static_cast<std::int32_t>(layout.BlockDepth(i / kWordBytes) * kLineBytes),
                .place = static_cast<std::int32_t>(i % kWordBytes)};
        }
    }
}

// Sets a few values aside for as long as that halves the range of the rest. The feed-forward activations of
// T5 have such values, and without this most of the others would round to the first few levels. Returns
// the range of the rest.
HWY_INLINE Range TakeOutliers(const Weight& weight, float* row, std::int64_t count, GroupRanges groups,
                              RowScale& scale) {
    // An outlier costs a product about as much time as eight inputs.
    constexpr std::int64_t kInputsPerOutlier = 128;
    const std::int64_t budget = std::clamp<std::int64_t>(count / kInputsPerOutlier, 1, kMostOutliers);
    Range range = groups.OfAll();
    std::int64_t taken = 0;
    while (range.Magnitude() >= FLT_MIN) {
        const float limit = range.Magnitude() / 2;
        // The groups mostly tell that there are too many, which spares a pass over the row.
        if (taken + groups.CountOutside(limit) > budget) break;
        const std::int64_t outside = LeaveOut(row, count, limit, groups);
        if (outside > budget) break;
        taken = outside;
        range = groups.OfAll();
    }
    if (taken > 0) ListOutliers(row, count, range.Magnitude(), PanelLayout(X_INT8, weight.Inputs()), scale);
    return range;
}

inline void Quantise(const Weight& weight, float* row, std::int64_t count, std::uint8_t* levels,
                     RowScale& scale) {
    const Tag<float> d;
    const Tag<std::int32_t> di;
    const hn::Rebind<std::uint8_t, Tag<float>> bytes;
    scale.common = weight.inputMeans != nullptr ? Dot(row, weight.inputMeans, count) : 0;
    GroupRanges groups;
    const bool isFinite = ScaleRow(row, weight.inputScales, count, groups);
    scale.outlierCount = 0;
    const Range range = isFinite ? TakeOutliers(weight, row, count, groups, scale) : Range{};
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

inline constexpr std::int64_t kStripVectors = kStripPanels * kPanelVectors;

class Dequantiser {
public:
    explicit HWY_INLINE Dequantiser(const StripScales& scales) : rows_(scales.rows) {
        const Weight& weight = *scales.weight;
        strip_ = static_cast<const std::byte*>(weight.matrix.data) +
                 scales.first * PanelLayout(X_INT8, weight.Inputs()).depth * kWordBytes;
        for (std::int64_t v = 0; v < kStripVectors; ++v) {
            outputSums_[v] =
                hn::Load(Tag<std::int32_t>(), weight.outputSums + scales.first + v * kFloatLanes);
            outputScales_[v] = hn::Load(Tag<float>(), weight.outputScales + scales.first + v * kFloatLanes);
        }
    }

    // `sums` are those of row 0.
    HWY_INLINE void ReadRow(const void* sums, std::int64_t row,
                            Vector<float> (&values)[kStripVectors]) const {
        const Tag<float> d;
        const RowScale& scale = rows_[row];
        const std::byte* const own = static_cast<const std::byte*>(sums) + row * kStripBytes;
        for (std::int64_t v = 0; v < kStripVectors; ++v) {
            const auto zeros = hn::Mul(outputSums_[v], hn::Set(Tag<std::int32_t>(), scale.zeroLevel));
            const auto exact = hn::Sub(LoadWords<std::int32_t>(own + v * kFloatLanes * kWordBytes), zeros);
            values[v] = hn::Mul(hn::ConvertTo(d, exact), hn::Mul(outputScales_[v], hn::Set(d, scale.step)));
        }
        for (const Outlier& outlier : std::span(scale.outliers, scale.outlierCount)) {
            for (std::int64_t v = 0; v < kStripVectors; ++v) {
                const auto words =
                    LoadWords<std::int32_t>(strip_ + outlier.line + v / kPanelVectors * outlier.panelPitch +
                                            v % kPanelVectors * kFloatLanes * kWordBytes);
                const auto weights =
                    hn::Mul(hn::ConvertTo(d, SignedByte(words, outlier.place)), outputScales_[v]);
                values[v] = hn::Add(values[v], hn::Mul(weights, hn::Set(d, outlier.value)));
            }
        }
        for (Vector<float>& value : values) value = hn::Add(value, hn::Set(d, scale.common));
    }

private:
    Integers outputSums_[kStripVectors];
    Vector<float> outputScales_[kStripVectors];
    const RowScale* rows_;
    const std::byte* strip_;
};

inline void Dequantise(const StripScales& scales, RowRange rows, std::byte* sums) {
    const Dequantiser dequantiser(scales);
    for (std::int64_t row = rows.first; row < rows.End(); ++row) {
        Vector<float> values[kStripVectors];
        dequantiser.ReadRow(sums, row, values);
        for (std::int64_t v = 0; v < kStripVectors; ++v)
            hn::Store(values[v], Tag<float>(),
                      reinterpret_cast<float*>(sums + row * kStripBytes) + v * kFloatLanes);
    }
}

}  // namespace kbest::dense::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
