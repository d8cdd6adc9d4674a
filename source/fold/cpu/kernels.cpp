// Compiles the loops for each Highway target, and picks among them at run time.
#include "fold/cpu/kernels.h"

#include <algorithm>
#include <cmath>

#include "core/vector_targets.h"
#include "fold/problem.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fold/cpu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "fold/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::fold::cpu::HWY_NAMESPACE {

// Calls map(from, to) for one whole vector after another.
template <class Wide, class Map>
HWY_INLINE void MapVectors(const Wide* from, Wide* to, int count, Map map) {
    constexpr int kStep = kLanes<Wide>;
    int i = 0;
    for (; i + kStep <= count; i += kStep) map(from + i, to + i);
    if (i == count) return;
    Wide mapped[kStep];
    map(Tail<Wide, kStep>(from + i, count - i, 0).items, mapped);
    for (int lane = 0; lane < kStep; ++lane) {
        if (i + lane < count) to[i + lane] = mapped[lane];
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
    MapVectors(items, sums, count, [&](const Wide* from, Wide* to) HWY_ATTR {
        const auto own = ScanLanes<Wide>(hn::LoadU(d, from));
        hn::StoreU(hn::Add(hn::Set(d, base), hn::Add(carry, isExclusive ? Raise<Wide>(own, 1) : own)), d, to);
        carry = hn::Add(carry, hn::TableLookupLanes(own, last));
    });
}

float Greatest(const float* items, int count, float least) {
    using V = Vector<float>;
    const V maxima = FoldVectors(
        items, count, least, [](V x) HWY_ATTR { return x; }, [](V a, V b) HWY_ATTR { return hn::Max(a, b); });
    return hn::GetLane(hn::MaxOfLanes(Tag<float>(), maxima));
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
    MapVectors(items, out, count, [&](const float* from, float* to) HWY_ATTR {
        const auto x = hn::Sub(hn::LoadU(d, from), hn::Set(d, maximum));
        hn::StoreU(isLog ? hn::Sub(x, by) : hn::Mul(floats::FastExp(d, x), by), d, to);
    });
}

template <class Wide>
constexpr WideKernels<Wide> kWideKernels{Scan<Wide>, AddEach<Wide>, KeepBetter<Wide>};

const AllKernels& ChooseKernels() {
    static constexpr AllKernels kKernels{kWideKernels<float>, kWideKernels<double>,
                                         kWideKernels<std::int64_t>,
                                         SoftmaxKernels<float>{Greatest, SumExp, Normalize}};
    return kKernels;
}

}  // namespace kbest::fold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::fold::cpu, ChooseKernels)
#endif
