// Compiles the loops of maxima and minima for each Highway target and type of item, and picks among them at
// run time.
#include "fold/reduce/cpu/best_kernels.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fold/reduce/cpu/best_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "fold/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::fold::cpu::HWY_NAMESPACE {

// The best so far in each lane. What the processor's own maximum and minimum make of NaN differs, so the
// first notes NaNs on the side, and the second takes them for +inf.
template <class Wide, bool kLargest>
class Extremes {
public:
    using Limits = std::numeric_limits<Wide>;

    // An implicit constructor is not compiled for the target, and so cannot inline a NEON vector's.
    HWY_INLINE Extremes() {}  // NOLINT(modernize-use-equals-default)

    HWY_INLINE void Start(Vector<Wide> x) {
        best_ = Ordered(x);
        hasNan_ = Nans(x);
    }

    HWY_INLINE void See(Vector<Wide> x) {
        best_ = Better(best_, Ordered(x));
        hasNan_ = hn::Or(hasNan_, Nans(x));
    }

    // In pairs, which halves the chain of steps that wait for each other.
    HWY_INLINE void See(Vector<Wide> x, Vector<Wide> y) {
        best_ = Better(best_, Better(Ordered(x), Ordered(y)));
        hasNan_ = hn::Or(hasNan_, hn::Or(Nans(x), Nans(y)));
    }

    [[nodiscard]] HWY_INLINE Vector<Wide> OfEachLane() const {
        return hn::IfThenElse(hasNan_, hn::Set(Tag<Wide>(), Limits::quiet_NaN()), best_);
    }

    [[nodiscard]] HWY_INLINE Wide OfAll() const {
        const Tag<Wide> d;
        if (!hn::AllFalse(d, hasNan_)) return Limits::quiet_NaN();
        return hn::GetLane(kLargest ? hn::MaxOfLanes(d, best_) : hn::MinOfLanes(d, best_));
    }

private:
    static HWY_INLINE Vector<Wide> Better(Vector<Wide> a, Vector<Wide> b) {
        return kLargest ? hn::Max(a, b) : hn::Min(a, b);
    }

    static HWY_INLINE Vector<Wide> Ordered(Vector<Wide> x) {
        if constexpr (Limits::has_quiet_NaN && !kLargest)
            return hn::IfThenElse(hn::IsNaN(x), hn::Set(Tag<Wide>(), Limits::infinity()), x);
        return x;
    }

    static HWY_INLINE hn::Mask<Tag<Wide>> Nans([[maybe_unused]] Vector<Wide> x) {
        if constexpr (Limits::has_quiet_NaN && kLargest) return hn::IsNaN(x);
        return hn::MaskFromVec(hn::Zero(Tag<Wide>()));
    }

    Vector<Wide> best_;
    hn::Mask<Tag<Wide>> hasNan_;
};

// A line that is shorter than a vector, padded with its first item. Where lines follow one another, it
// reads on into the next ones, which is much faster than item by item.
template <class Wide, class T>
HWY_INLINE Vector<Wide> LoadShort(const Lines& lines, int line) {
    constexpr int kStep = kLanes<Wide>;
    const Tag<Wide> d;
    const T* items = static_cast<const T*>(lines.first) + line * lines.stride;
    if (lines.stride != lines.length || (lines.count - line) * lines.length < kStep)
        return LoadWide<Wide>(Tail<T, kStep>(items, lines.length, items[0]).items);
    const Vector<Wide> x = LoadWide<Wide>(items);
    return hn::IfThenElse(hn::FirstN(d, lines.length), x, hn::Set(d, hn::GetLane(x)));
}

template <class T>
bool IsNan(T item) {
    return std::isnan(ToWide<double>(item));
}

template <class Wide, class T, bool kLargest>
HWY_INLINE void BestAlong(const Lines lines, Wide* best) {
    constexpr int kStep = kLanes<Wide>;
    const int last = lines.length - kStep;
    // The ends of a line are not prefetched, and prefetching with many gaps is slower than none.
    const bool isLong = lines.length >= 16 * kStep;
    for (int line = 0; line < lines.count; ++line) {
        const T* items = static_cast<const T*>(lines.first) + line * lines.stride;
        const auto load = [items](int i) HWY_ATTR { return LoadWide<Wide>(items + i); };
        Extremes<Wide, kLargest> extremes;
        if (last < 0) {
            extremes.Start(LoadShort<Wide, T>(lines, line));
        } else {
            // The last vector may repeat some of the one before.
            extremes.Start(load(0));
            int i = kStep;
            for (; i + 3 * kStep < last; i += 4 * kStep) {
                if (isLong) PrefetchPast<4 * kStep>(items + i);
                extremes.See(load(i), load(i + kStep));
                extremes.See(load(i + 2 * kStep), load(i + 3 * kStep));
            }
            for (; i < last; i += kStep) extremes.See(load(i));
            extremes.See(load(last));
        }
        best[line] = extremes.OfAll();
        if constexpr (!kLargest && !std::is_integral_v<Wide>) {
            if (best[line] == INFINITY && std::all_of(items, items + lines.length, IsNan<T>))
                best[line] = NAN;
        }
    }
}

template <class Wide, class T, bool kLargest>
HWY_INLINE void BestAcross(const Lines& lines, Wide* best) {
    ReduceAcross<T, 4>(lines, best, [count = lines.count](auto load, auto vectors, Wide* out) HWY_ATTR {
        Extremes<Wide, kLargest> own[decltype(vectors)::value];
        for (int v = 0; v < vectors; ++v) own[v].Start(load(0, v));
        for (int line = 1; line < count; ++line) {
            for (int v = 0; v < vectors; ++v) own[v].See(load(line, v));
        }
        for (int v = 0; v < vectors; ++v)
            hn::StoreU(own[v].OfEachLane(), Tag<Wide>(), out + v * kLanes<Wide>);
    });
}

template <class Wide, class T>
void Along(const Lines& lines, bool largest, Wide* best) {
    largest ? BestAlong<Wide, T, true>(lines, best) : BestAlong<Wide, T, false>(lines, best);
}

template <class Wide, class T>
void Across(const Lines& lines, bool largest, Wide* best) {
    largest ? BestAcross<Wide, T, true>(lines, best) : BestAcross<Wide, T, false>(lines, best);
}

// Reads each line to its end, since a branch at the place found would be mispredicted every time.
template <class Wide, class T>
void Find(const Lines& given, const Wide* values, int* places) {
    constexpr int kStep = kLanes<Wide>;
    const Tag<Wide> d;
    const hn::RebindToSigned<Tag<Wide>> di;
    const Lines lines = given;
    const int last = lines.length - kStep;
    for (int line = 0; line < lines.count; ++line) {
        const T* items = static_cast<const T*>(lines.first) + line * lines.stride;
        if (IsNan(values[line])) {
            places[line] = static_cast<int>(std::find_if(items, items + lines.length, IsNan<T>) - items);
            continue;
        }
        const auto wanted = hn::Set(d, values[line]);
        if (last < 0) {
            places[line] =
                static_cast<int>(hn::FindFirstTrue(d, hn::Eq(LoadShort<Wide, T>(lines, line), wanted)));
            continue;
        }
        // Backwards, so that each lane ends with its first.
        auto found = hn::Set(di, lines.length);
        const auto see = [&](int i, auto own) HWY_ATTR {
            found = hn::IfThenElse(hn::RebindMask(di, hn::Eq(LoadWide<Wide>(items + i), wanted)), own, found);
        };
        auto own = hn::Add(hn::Iota(di, 0), hn::Set(di, last));
        for (int i = last; i > 0; i -= kStep, own = hn::Sub(own, hn::Set(di, kStep))) see(i, own);
        see(0, hn::Iota(di, 0));
        places[line] = static_cast<int>(hn::GetLane(hn::MinOfLanes(di, found)));
    }
}

// The compiler makes the vectors, as the loop has no early exit.
template <class Wide>
bool HasAmbiguous(const Wide* values, int count) {
    int found = 0;
    for (int i = 0; i < count; ++i) found |= static_cast<int>(IsAmbiguous(values[i]));
    return found != 0;
}

template <class Wide>
const BestKernels<Wide>* BestKernelsFor(TENSOR_DATA_TYPE type) {
    return DispatchDataType<TypesIn<Wide>>(type, [&]<class T>(std::type_identity<T>) {
        static constexpr BestKernels<Wide> kKernels{Along<Wide, T>, Across<Wide, T>, Find<Wide, T>,
                                                    HasAmbiguous<Wide>};
        return &kKernels;
    });
}

PerWideType<BestKernels> BestChoosers() {
    return {BestKernelsFor<float>, BestKernelsFor<double>, BestKernelsFor<std::int64_t>};
}

}  // namespace kbest::fold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::fold::cpu, BestChoosers)
#endif
