// Vectors of wide items, and loads that stay inside a line. A .cpp file includes it once for each Highway
// target, so it has no guard.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/math/floats-inl.h"
#include "fold/cpu/lines.h"
#include "fold/wide.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::fold::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
namespace floats = math::HWY_NAMESPACE;

template <class Wide>
using Tag = hn::ScalableTag<Wide>;
template <class Wide>
using Vector = hn::Vec<Tag<Wide>>;
// Not by MaxLanes, which GCC 13 refuses in a variable template.
template <class Wide>
constexpr int kLanes = static_cast<int>(HWY_LANES(Wide));

// Asks for the `kCount` items that lie two pages past these. The processor's own prefetching stops at each
// page: on Zen 5, the sum of 2^24 floats takes a fifth less time than with one page.
template <int kCount, class T>
HWY_INLINE void PrefetchPast(const T* items) {
    constexpr std::size_t kCacheLine = 64;
    constexpr std::size_t kAhead = 8192;
    for (std::size_t at = 0; at < kCount * sizeof(T); at += kCacheLine) {
        // By number, as the address may lie outside the tensor, which is harmless to a prefetch.
        const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(items) + kAhead + at;
        hwy::Prefetch(reinterpret_cast<const char*>(address));  // NOLINT(performance-no-int-to-ptr)
    }
}

// The last, partial vector of a chunk, and its padding.
template <class T, int kCount>
struct Tail {
    T items[kCount];

    template <class Source>
    HWY_INLINE Tail(const Source* source, int count, T padding) {
        for (int i = 0; i < kCount; ++i) items[i] = i < count ? source[i] : padding;
    }
};

template <class Wide, class T>
HWY_INLINE Vector<Wide> LoadWide(const T* items) {
    const Tag<Wide> d;
    if constexpr (std::is_same_v<T, Wide>) {
        return hn::LoadU(d, items);
    } else if constexpr (std::is_same_v<Wide, float>) {
        return floats::LoadFloats(d, items);
    } else if constexpr (sizeof(T) <= 4) {
        const hn::Rebind<std::int32_t, Tag<Wide>> words;
        const auto own = hn::LoadU(hn::Rebind<T, Tag<Wide>>(), items);
        if constexpr (sizeof(T) == 4)
            return hn::PromoteTo(d, own);
        else
            return hn::PromoteTo(d, hn::PromoteTo(words, own));
    } else {
        Wide lanes[kLanes<Wide>];
        for (int i = 0; i < kLanes<Wide>; ++i) lanes[i] = ToWide<Wide>(items[i]);
        return hn::LoadU(d, lanes);
    }
}

// A vector of the items from `first` on, with padding after the last.
template <class Wide, class T>
HWY_INLINE Vector<Wide> LoadNext(const T* items, int first, int count, Wide padding) {
    constexpr int kStep = kLanes<Wide>;
    const Tag<Wide> d;
    if (first + kStep <= count) return LoadWide<Wide>(items + first);
    if (count < kStep) {
        if constexpr (sizeof(T) == 1) {
            // Below -O3, GCC 13 crashes on the masked widening of bytes.
            return hn::LoadU(d, Tail<Wide, kStep>(items + first, count - first, padding).items);
        } else {
            const Tail<T, kStep> tail(items + first, count - first, T{});
            return hn::IfThenElse(hn::FirstN(d, count - first), LoadWide<Wide>(tail.items),
                                  hn::Set(d, padding));
        }
    }
    // Loading a vector that was just stored item by item would stall. So the last whole one is rotated.
    const hn::RebindToSigned<Tag<Wide>> di;
    const auto sources =
        hn::And(hn::Add(hn::Iota(di, 0), hn::Set(di, kStep - (count - first))), hn::Set(di, kStep - 1));
    const auto rest =
        hn::TableLookupLanes(LoadWide<Wide>(items + count - kStep), hn::IndicesFromVec(d, sources));
    return hn::IfThenElse(hn::FirstN(d, count - first), rest, hn::Set(d, padding));
}

// Folds vectors into four totals, since each addition waits for the one before.
template <class Wide, class T, class Term, class Combine>
HWY_INLINE Vector<Wide> FoldVectors(const T* items, int count, Wide padding, Term term, Combine combine) {
    constexpr int kStep = kLanes<Wide>;
    const Tag<Wide> d;
    auto a = term(hn::Set(d, padding));
    auto b = a;
    auto c = a;
    auto e = a;
    int i = 0;
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
        PrefetchPast<4 * kStep>(items + i);
        a = combine(a, term(LoadWide<Wide>(items + i)));
        b = combine(b, term(LoadWide<Wide>(items + i + kStep)));
        c = combine(c, term(LoadWide<Wide>(items + i + 2 * kStep)));
        e = combine(e, term(LoadWide<Wide>(items + i + 3 * kStep)));
    }
    if (i < count) a = combine(a, term(LoadNext(items, i, count, padding)));
    if (i + kStep < count) b = combine(b, term(LoadNext(items, i + kStep, count, padding)));
    if (i + 2 * kStep < count) c = combine(c, term(LoadNext(items, i + 2 * kStep, count, padding)));
    if (i + 3 * kStep < count) e = combine(e, term(LoadNext(items, i + 3 * kStep, count, padding)));
    return combine(combine(a, c), combine(b, e));
}

// Calls reduce(load, vectors, out) until every place in a line has its result. That writes to `out` what it
// makes of so many neighbouring vectors of each line, which load(line, vector) gives it. A last, partial
// vector comes first, so the results may overwrite a line. Unless kMayBeShort, a line fills a vector.
template <class T, int kMostVectors, bool kMayBeShort = true, class Wide, class Reduce>
HWY_INLINE void ReduceAcross(const Lines& lines, Wide* results, Reduce reduce) {
    constexpr int kStep = kLanes<Wide>;
    constexpr std::integral_constant<int, 1> kOne;
    const T* const first = static_cast<const T*>(lines.first);
    const std::int64_t stride = lines.stride;
    const int length = lines.length;
    Wide last[kStep] = {};
    if constexpr (kMayBeShort) {
        if (length < kStep) {
            // Where lines follow one another, a load reads on into the next ones, in lanes that are dropped.
            const int size = lines.count * length;
            const auto load = [=](int line, int /*vector*/) HWY_ATTR {
                if (stride == length) return LoadNext(first, line * length, size, Wide{0});
                return LoadNext(first + line * stride, 0, length, Wide{0});
            };
            reduce(load, kOne, last);
            std::copy_n(last, length, results);
            return;
        }
    }
    const auto from = [=](int at) {
        return [=](int line, int vector)
                   HWY_ATTR { return LoadWide<Wide>(first + at + line * stride + vector * kStep); };
    };
    const bool hasRest = length % kStep != 0;
    if (hasRest) reduce(from(length - kStep), kOne, last);
    int at = 0;
    // GCC 12 makes wrong vector code of several sums of int8 side by side, where a vector is one number.
    for (; kStep > 1 && at + kMostVectors * kStep <= length; at += kMostVectors * kStep)
        reduce(from(at), std::integral_constant<int, kMostVectors>(), results + at);
    for (; at + kStep <= length; at += kStep) reduce(from(at), kOne, results + at);
    if (hasRest) hn::StoreU(hn::LoadU(Tag<Wide>(), last), Tag<Wide>(), results + length - kStep);
}

}  // namespace kbest::fold::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
