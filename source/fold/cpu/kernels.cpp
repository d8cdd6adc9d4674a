// Compiles the loops for each Highway target, and picks among them at run time.
#include "fold/cpu/kernels.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/vector_targets.h"
#include "fold/problem.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fold/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/math/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::fold::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
namespace floats = math::HWY_NAMESPACE;

template <class Wide>
using Tag = hn::ScalableTag<Wide>;
template <class Wide>
using Vector = hn::Vec<Tag<Wide>>;
template <class Wide>
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag<Wide>()));

// The last, partial vector of a chunk, and its padding.
template <class T, int kCount>
struct Tail {
    T items[kCount];

    HWY_INLINE Tail(const T* source, int count, T padding) {
        for (int i = 0; i < kCount; ++i) items[i] = i < count ? source[i] : padding;
    }
};

// A vector of the items from `first` on, with padding after the last.
template <class Wide>
HWY_INLINE Vector<Wide> LoadNext(const Wide* items, int first, int count, Wide padding) {
    constexpr int kStep = kLanes<Wide>;
    const Tag<Wide> d;
    if (first + kStep <= count) return hn::LoadU(d, items + first);
    if (count < kStep) return hn::LoadU(d, Tail<Wide, kStep>(items, count, padding).items);
    // Loading a vector that was just stored item by item would stall. So the last whole one is rotated.
    const hn::RebindToSigned<Tag<Wide>> di;
    const auto sources =
        hn::And(hn::Add(hn::Iota(di, 0), hn::Set(di, kStep - (count - first))), hn::Set(di, kStep - 1));
    const auto rest =
        hn::TableLookupLanes(hn::LoadU(d, items + count - kStep), hn::IndicesFromVec(d, sources));
    return hn::IfThenElse(hn::FirstN(d, count - first), rest, hn::Set(d, padding));
}

// Folds vectors into four totals, since each addition waits for the one before.
template <class Wide, class Term, class Combine>
HWY_INLINE Vector<Wide> FoldVectors(const Wide* items, int count, Wide padding, Term term, Combine combine) {
    constexpr int kStep = kLanes<Wide>;
    const Tag<Wide> d;
    auto a = term(hn::Set(d, padding));
    auto b = a;
    auto c = a;
    auto e = a;
    int i = 0;
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
        a = combine(a, term(hn::LoadU(d, items + i)));
        b = combine(b, term(hn::LoadU(d, items + i + kStep)));
        c = combine(c, term(hn::LoadU(d, items + i + 2 * kStep)));
        e = combine(e, term(hn::LoadU(d, items + i + 3 * kStep)));
    }
    if (i < count) a = combine(a, term(LoadNext(items, i, count, padding)));
    if (i + kStep < count) b = combine(b, term(LoadNext(items, i + kStep, count, padding)));
    if (i + 2 * kStep < count) c = combine(c, term(LoadNext(items, i + 2 * kStep, count, padding)));
    if (i + 3 * kStep < count) e = combine(e, term(LoadNext(items, i + 3 * kStep, count, padding)));
    return combine(combine(a, c), combine(b, e));
}

// Calls map(from, to) for one whole vector after another.
template <int kStep, class From, class To, class Map>
HWY_INLINE void MapVectors(const From* from, To* to, int count, Map map) {
    int i = 0;
    for (; i + kStep <= count; i += kStep) map(from + i, to + i);
    if (i == count) return;
    To mapped[kStep];
    map(Tail<From, kStep>(from + i, count - i, From{}).items, mapped);
    for (int lane = 0; lane < kStep; ++lane) {
        if (i + lane < count) to[i + lane] = mapped[lane];
    }
}

// Unlike Highway's own sum of lanes, it promises an order.
template <class D>
HWY_INLINE hn::TFromD<D> SumByHalves([[maybe_unused]] D d, hn::Vec<D> v) {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (hn::MaxLanes(D()) > 1) {
        const hn::Half<D> half;
        return SumByHalves(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
    }
#endif
    return hn::GetLane(v);
}

template <class Wide>
void Sum(const Wide* const* rows, int rowCount, int count, Wide* sums) {
    using V = Vector<Wide>;
    for (int r = 0; r < rowCount; ++r) {
        sums[r] = SumByHalves(Tag<Wide>(), FoldVectors(
                                               rows[r], count, Wide{0}, [](V x) HWY_ATTR { return x; },
                                               [](V a, V b) HWY_ATTR { return hn::Add(a, b); }));
    }
}

// The compiler makes the vectors of these two.
template <class Wide>
void AddEach(const Wide* HWY_RESTRICT items, Wide* HWY_RESTRICT sums, int count) {
    for (int i = 0; i < count; ++i) sums[i] = Plus(sums[i], items[i]);
}

template <class Wide>
void KeepBetter(const Wide* HWY_RESTRICT items, Wide* HWY_RESTRICT best, int* HWY_RESTRICT positions,
                int count, int position, bool largest) {
    const auto keep = [&](auto isBetter) HWY_ATTR {
        for (int i = 0; i < count; ++i) {
            const Wide item = items[i];
            const Wide held = best[i];
            const bool wins = isBetter(item, held);
            best[i] = wins ? item : held;
            positions[i] = std::max(positions[i], wins ? position : 0);
        }
    };
    if (largest) return keep([](Wide item, Wide held) { return BestProblem::IsGreater(item, held); });
    keep([](Wide item, Wide held) { return BestProblem::IsGreater(held, item); });
}

// Moves each lane up by `distance`, and fills with zeros.
template <class Wide>
HWY_INLINE Vector<Wide> Raise(Vector<Wide> v, int distance) {
    const Tag<Wide> d;
    const hn::RebindToSigned<Tag<Wide>> di;
    const auto sources = hn::And(hn::Iota(di, kLanes<Wide> - distance), hn::Set(di, kLanes<Wide> - 1));
    return hn::IfThenZeroElse(hn::FirstN(d, distance),
                              hn::TableLookupLanes(v, hn::IndicesFromVec(d, sources)));
}

template <class Wide, int kDistance = 1>
HWY_INLINE Vector<Wide> ScanLanes(Vector<Wide> v) {
    if constexpr (kDistance < kLanes<Wide>) {
        return ScanLanes<Wide, 2 * kDistance>(hn::Add(v, Raise<Wide>(v, kDistance)));
    } else {
        return v;
    }
}

template <class Wide>
void Scan(const Wide* items, Wide* sums, int count, Wide base, bool isExclusive) {
    const Tag<Wide> d;
    const auto last = hn::IndicesFromVec(d, hn::Set(hn::RebindToSigned<Tag<Wide>>(), kLanes<Wide> - 1));
    auto carry = hn::Zero(d);
    MapVectors<kLanes<Wide>>(items, sums, count, [&](const Wide* from, Wide* to) HWY_ATTR {
        const auto own = ScanLanes<Wide>(hn::LoadU(d, from));
        hn::StoreU(hn::Add(hn::Set(d, base), hn::Add(carry, isExclusive ? Raise<Wide>(own, 1) : own)), d, to);
        carry = hn::Add(carry, hn::TableLookupLanes(own, last));
    });
}

template <class Wide>
HWY_INLINE auto IsNan([[maybe_unused]] Vector<Wide> v) {
    if constexpr (std::is_integral_v<Wide>) {
        return hn::FirstN(Tag<Wide>(), 0);
    } else {
        return hn::IsNaN(v);
    }
}

template <class Wide>
Wide Greatest(const Wide* items, int count, Wide least) {
    using V = Vector<Wide>;
    const V maxima = FoldVectors(
        items, count, least, [](V x) HWY_ATTR { return x; }, [](V a, V b) HWY_ATTR { return hn::Max(a, b); });
    return hn::GetLane(hn::MaxOfLanes(Tag<Wide>(), maxima));
}

// What the processor's own maximum and minimum make of NaN differs, so these do not show it one.
template <class Wide>
HWY_INLINE Wide BestOf(const Wide* items, int count, bool largest, Wide worst) {
    using V = Vector<Wide>;
    const Tag<Wide> d;
    const V greatest = hn::Set(d, std::is_integral_v<Wide> ? std::numeric_limits<Wide>::max()
                                                           : std::numeric_limits<Wide>::infinity());
    auto anyNan = hn::FirstN(d, 0);
    auto allNan = hn::FirstN(d, kLanes<Wide>);
    const auto withoutNan = [&](V x) HWY_ATTR {
        const auto isNan = IsNan<Wide>(x);
        anyNan = hn::Or(anyNan, isNan);
        allNan = hn::And(allNan, isNan);
        return hn::IfThenElse(isNan, greatest, x);
    };
    const Wide nan = std::numeric_limits<Wide>::quiet_NaN();
    if (largest) {
        const V maxima =
            FoldVectors(items, count, worst, withoutNan, [](V a, V b) HWY_ATTR { return hn::Max(a, b); });
        return hn::AllFalse(d, anyNan) ? hn::GetLane(hn::MaxOfLanes(d, maxima)) : nan;
    }
    const V minima =
        FoldVectors(items, count, worst, withoutNan, [](V a, V b) HWY_ATTR { return hn::Min(a, b); });
    return hn::AllTrue(d, allNan) ? nan : hn::GetLane(hn::MinOfLanes(d, minima));
}

template <class Wide>
void BestOfRows(const Wide* const* rows, int rowCount, int count, bool largest, Wide worst, Wide* best) {
    for (int r = 0; r < rowCount; ++r) best[r] = BestOf(rows[r], count, largest, worst);
}

template <class Wide>
int Find(const Wide* items, int count, Wide value) {
    const Tag<Wide> d;
    if (std::isnan(value))
        return static_cast<int>(std::find_if(items, items + count, [](Wide x) { return std::isnan(x); }) -
                                items);
    int i = 0;
    for (; i + kLanes<Wide> <= count; i += kLanes<Wide>) {
        const auto lane = hn::FindFirstTrue(d, hn::Eq(hn::LoadU(d, items + i), hn::Set(d, value)));
        if (lane >= 0) return i + static_cast<int>(lane);
    }
    return static_cast<int>(std::find(items + i, items + count, value) - items);
}

template <class From, class To>
void Convert(const From* items, To* converted, int count) {
    const Tag<float> d;
    const auto convert = [&](const From* from, To* to)
                             HWY_ATTR { floats::StoreFloats(floats::LoadFloats(d, from), d, to); };
    if (count < kLanes<float>) return MapVectors<kLanes<float>>(items, converted, count, convert);
    // The two never overlap, so the last vector may repeat some of the one before.
    const int last = count - kLanes<float>;
    for (int i = 0; i < last; i += kLanes<float>) convert(items + i, converted + i);
    convert(items + last, converted + last);
}

float SumExp(const float* items, int count, float maximum) {
    using V = Vector<float>;
    const Tag<float> d;
    const V sums = FoldVectors(
        items, count, -INFINITY,
        [&](V x) HWY_ATTR { return floats::FastExp(d, hn::Sub(x, hn::Set(d, maximum))); },
        [](V a, V b) HWY_ATTR { return hn::Add(a, b); });
    return hn::GetLane(hn::SumOfLanes(d, sums));
}

void Normalize(const float* items, float* out, int count, float maximum, float normalizer, bool isLog) {
    const Tag<float> d;
    const auto by = hn::Set(d, normalizer);
    MapVectors<kLanes<float>>(items, out, count, [&](const float* from, float* to) HWY_ATTR {
        const auto x = hn::Sub(hn::LoadU(d, from), hn::Set(d, maximum));
        hn::StoreU(isLog ? hn::Sub(x, by) : hn::Mul(floats::FastExp(d, x), by), d, to);
    });
}

template <class Wide>
constexpr WideKernels<Wide> kWideKernels{4 * kLanes<Wide>, Sum<Wide>,     Scan<Wide>,      BestOfRows<Wide>,
                                         Find<Wide>,       AddEach<Wide>, KeepBetter<Wide>};
static_assert(4 * sizeof(Vector<float>) <= kMaxPartialBytes);
template <class Half>
constexpr HalfKernels<Half> kHalfKernels{Convert<Half, float>, Convert<float, Half>};

const AllKernels* TargetKernels() {
    static constexpr AllKernels kKernels{
        kWideKernels<float>,   kWideKernels<double>,   kWideKernels<std::int64_t>,
        kHalfKernels<Float16>, kHalfKernels<BFloat16>, SoftmaxKernels{Greatest<float>, SumExp, Normalize}};
    return &kKernels;
}

}  // namespace kbest::fold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kbest::fold::cpu {

HWY_EXPORT(TargetKernels);

const AllKernels& ChooseKernels() { return *HWY_DYNAMIC_DISPATCH(TargetKernels)(); }

}  // namespace kbest::fold::cpu
#endif
