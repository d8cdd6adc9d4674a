// Compiles the loops of sums for each Highway target and type of item, and picks among them at run time.
#include "fold/cpu/sum_kernels.h"

#include <bit>

#include "core/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fold/cpu/sum_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "fold/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::fold::cpu::HWY_NAMESPACE {

template <class Wide>
constexpr int kPartials = 4 * kLanes<Wide>;
static_assert(kPartials<float> * sizeof(float) <= kMaxPartialBytes);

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

template <class Wide, class T>
void SumAlong(const Lines& lines, Wide* sums) {
    using V = Vector<Wide>;
    const auto [first, length, count, stride] = lines;
    for (int line = 0; line < count; ++line) {
        const V partials = FoldVectors(
            static_cast<const T*>(first) + line * stride, length, Wide{0}, [](V x) HWY_ATTR { return x; },
            [](V a, V b) HWY_ATTR { return hn::Add(a, b); });
        sums[line] = SumByHalves(Tag<Wide>(), partials);
    }
}

// Each addition waits for the one before, so several lines go side by side.
template <int kLines, class Wide, class T>
HWY_INLINE void SumSideBySide(const T* items, int length, std::int64_t stride, Wide* sums) {
    Wide own[kLines];
    for (int line = 0; line < kLines; ++line) own[line] = ToWide<Wide>(items[line * stride]);
    for (int i = 1; i < length; ++i) {
        for (int line = 0; line < kLines; ++line)
            own[line] = Plus(own[line], ToWide<Wide>(items[line * stride + i]));
    }
    for (int line = 0; line < kLines; ++line) sums[line] = own[line];
}

template <class Wide, class T>
void SumAlongInTurn(const Lines& lines, Wide* sums) {
    constexpr int kSideBySide = 8;
    const auto [first, length, count, stride] = lines;
    const T* items = static_cast<const T*>(first);
    int line = 0;
    for (; line + kSideBySide <= count; line += kSideBySide) {
        if constexpr (std::is_class_v<T>) {
            // 16-bit floats are slow to widen one by one.
            Wide wide[kSideBySide * kShortItems + kLanes<Wide>];
            const bool isOneRun = stride == length;
            for (int run = 0; run < (isOneRun ? 1 : kSideBySide); ++run) {
                const int size = isOneRun ? kSideBySide * length : length;
                for (int i = 0; i < size; i += kLanes<Wide>) {
                    hn::StoreU(LoadNext(items + (line + run) * stride, i, size, Wide{0}), Tag<Wide>(),
                               wide + run * length + i);
                }
            }
            SumSideBySide<kSideBySide>(wide, length, length, sums + line);
        } else {
            SumSideBySide<kSideBySide>(items + line * stride, length, stride, sums + line);
        }
    }
    for (; line < count; ++line) SumSideBySide<1>(items + line * stride, length, stride, sums + line);
}

template <class Wide, class T>
void SumAcrossInTurn(const Lines& lines, Wide* sums) {
    ReduceAcross<T, 4>(lines, sums, [count = lines.count](auto load, auto vectors, Wide* out) HWY_ATTR {
        Vector<Wide> own[decltype(vectors)::value];
        for (int v = 0; v < vectors; ++v) own[v] = load(0, v);
        for (int line = 1; line < count; ++line) {
            for (int v = 0; v < vectors; ++v) own[v] = hn::Add(own[v], load(line, v));
        }
        for (int v = 0; v < vectors; ++v) hn::StoreU(own[v], Tag<Wide>(), out + v * kLanes<Wide>);
    });
}

// What the halving leaves in partial sum `part` when kLeft remain. Those from `count` on would only add 0.
template <class Wide, int kLeft, int kVectors, class Load>
HWY_INLINE void Halve(const Load& load, int part, int count, Vector<Wide>* sums) {
    if constexpr (kLeft == kPartials<Wide>) {
        for (int v = 0; v < kVectors; ++v) sums[v] = load(part, v);
        if (part + kLeft >= count) return;
        for (int v = 0; v < kVectors; ++v) sums[v] = hn::Add(sums[v], load(part + kLeft, v));
    } else {
        Halve<Wide, 2 * kLeft, kVectors>(load, part, count, sums);
        if (part + kLeft >= count) return;
        Vector<Wide> upper[kVectors];
        Halve<Wide, 2 * kLeft, kVectors>(load, part + kLeft, count, upper);
        for (int v = 0; v < kVectors; ++v) sums[v] = hn::Add(sums[v], upper[v]);
    }
}

// Lines that are shorter than a vector, and follow one another: each half of them is one run of items.
template <class Wide, class T>
HWY_INLINE void SumAcrossShort(const Lines& lines, Wide* sums) {
    constexpr int kStep = kLanes<Wide>;
    const Tag<Wide> d;
    const T* const items = static_cast<const T*>(lines.first);
    const int size = lines.count * lines.length;
    int half = static_cast<int>(std::bit_ceil(static_cast<unsigned>(lines.count)) + 1) / 2 * lines.length;
    Wide own[(kPartials<Wide> + 2) * kStep];
    int i = 0;
    for (; i < half; i += kStep) {
        const auto upper = half + i < size ? LoadNext(items, half + i, size, Wide{0}) : hn::Zero(d);
        hn::StoreU(hn::Add(LoadNext(items, i, size, Wide{0}), upper), d, own + i);
    }
    hn::StoreU(hn::Zero(d), d, own + i);
    // The last vector of a round runs on into the upper half, but only into what the first has read.
    for (half /= 2; half >= lines.length; half /= 2) {
        for (i = 0; i < half; i += kStep)
            hn::StoreU(hn::Add(hn::LoadU(d, own + i), hn::LoadU(d, own + half + i)), d, own + i);
    }
    for (i = 0; i < lines.length; ++i) sums[i] = own[i] + 0;
}

// Both ways end by adding 0, as partial sums that start from 0 are never -0.
template <class Wide, class T>
void SumAcross(const Lines& lines, Wide* sums) {
    if (lines.length < kLanes<Wide>) return SumAcrossShort<Wide, T>(lines, sums);
    ReduceAcross<T, 2, false>(lines, sums,
                              [count = lines.count](auto load, auto vectors, Wide* out) HWY_ATTR {
                                  const Tag<Wide> d;
                                  Vector<Wide> own[decltype(vectors)::value];
                                  Halve<Wide, 1, decltype(vectors)::value>(load, 0, count, own);
                                  for (int v = 0; v < vectors; ++v)
                                      hn::StoreU(hn::Add(own[v], hn::Zero(d)), d, out + v * kLanes<Wide>);
                              });
}

template <class Wide>
const SumKernels<Wide>* SumKernelsFor(TENSOR_DATA_TYPE type) {
    return DispatchDataType<InputTypesIn<Wide>>(type, [&]<class T>(std::type_identity<T>) {
        static constexpr SumKernels<Wide> kKernels{kPartials<Wide>, SumAlong<Wide, T>,
                                                   SumAlongInTurn<Wide, T>, SumAcrossInTurn<Wide, T>,
                                                   SumAcross<Wide, T>};
        return &kKernels;
    });
}

PerWideType<SumKernels> SumChoosers() {
    return {SumKernelsFor<float>, SumKernelsFor<double>, SumKernelsFor<std::int64_t>};
}

}  // namespace kbest::fold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::fold::cpu, SumChoosers)
#endif
