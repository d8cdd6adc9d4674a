// The kernels that read contiguous items. Compiled once for each Highway target.
#if defined(KBEST_SELECT_CPU_SCAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_SELECT_CPU_SCAN_INL_H
#undef KBEST_SELECT_CPU_SCAN_INL_H
#else
#define KBEST_SELECT_CPU_SCAN_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "select/cpu/append-inl.h"
#include "select/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// The vector form of ToKey. `Item` is the signed integer of the items' width; D's lanes may be wider.
template <class Item, bool kIsFloat, class D>
class KeyMaker {
public:
    using Lane = hn::TFromD<D>;

    HWY_INLINE explicit KeyMaker(const ItemFormat& format)
        : infinity_(hn::Set(D{}, static_cast<Lane>(format.infinity))),
          flip_(hn::Set(D{}, format.largest ? Lane{0} : Lane{-1})) {}

    HWY_INLINE hn::Vec<D> operator()(hn::Vec<D> bits) const {
        if constexpr (kIsFloat) {
            const auto greatest = hn::Set(D{}, std::numeric_limits<Item>::max());
            const auto magnitude = hn::And(bits, greatest);
            const auto sign = hn::BroadcastSignBit(bits);
            bits = hn::IfThenElse(hn::Gt(magnitude, infinity_), greatest,
                                  hn::Sub(hn::Xor(magnitude, sign), sign));
        }
        return hn::Xor(bits, flip_);
    }

    HWY_INLINE hn::Vec<D> Load(const Item* items) const {
        const auto bits = hn::LoadU(hn::Rebind<Item, D>{}, items);
        if constexpr (sizeof(Item) == sizeof(Lane)) {
            return (*this)(bits);
        } else {
            return (*this)(hn::PromoteTo(D{}, bits));
        }
    }

private:
    hn::Vec<D> infinity_;
    hn::Vec<D> flip_;
};

template <class Item, bool kIsFloat>
void Filter(const ItemFormat& format, const std::byte* bytes, std::int64_t begin, std::int64_t end,
            std::int64_t origin, KeyFor<Item> bound, Candidates<KeyFor<Item>>& out) {
    using Key = KeyFor<Item>;
    using D = hn::ScalableTag<Key>;
    const D d;
    const KeyMaker<Item, kIsFloat, D> makeKeys(format);
    const auto* items = reinterpret_cast<const Item*>(bytes);
    const auto bounds = hn::Set(d, bound);
    const auto step = hn::Set(d, kLanes<D>);
    auto positions = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<Key>(origin + begin)));
    Candidates<Key> list = out;  // a local, which the stores cannot alias

    std::int64_t i = begin;
    if (bound == std::numeric_limits<Key>::min()) {
        for (; i + kLanes<D> <= end; i += kLanes<D>, positions = hn::Add(positions, step)) {
            hn::StoreU(makeKeys.Load(items + i), d, list.keys + list.count);
            hn::StoreU(positions, d, list.positions + list.count);
            list.count += kLanes<D>;
        }
    }
    for (; i + kLanes<D> <= end; i += kLanes<D>, positions = hn::Add(positions, step)) {
        const auto keys = makeKeys.Load(items + i);
        Append(d, hn::Not(hn::Lt(keys, bounds)), keys, positions, list);
    }
    if (i < end && end >= kLanes<D>) {
        // The last vector overlaps items that were seen before.
        const std::int64_t seen = kLanes<D> - (end - i);
        const auto keys = makeKeys.Load(items + i - seen);
        Append(d, hn::Not(hn::Or(hn::Lt(keys, bounds), hn::FirstN(d, seen))), keys,
               hn::Sub(positions, hn::Set(d, static_cast<Key>(seen))), list);
    } else if (i < end) {
        std::array<Item, kLanes<D>> padded{};
        std::memcpy(padded.data(), items + i, (end - i) * sizeof(Item));
        const auto keys = makeKeys.Load(padded.data());
        Append(d, hn::AndNot(hn::Lt(keys, bounds), hn::FirstN(d, end - i)), keys, positions, list);
    }
    out.count = list.count;
}

// The greatest key in each lane of `count` items. Making a float's key takes seven operations, so the loops
// keep extremes of the raw bits, among which the best item must be, and make keys of those alone.
template <class Item, bool kIsFloat, bool kLargest>
class LaneMaxima {
public:
    using D = hn::ScalableTag<Item>;

    HWY_INLINE explicit LaneMaxima(const ItemFormat& format)
        : makeKeys_(format), mantissa_(hn::Set(DU{}, static_cast<Unsigned>(kMagnitude - format.infinity))) {}

    HWY_INLINE hn::Vec<D> operator()(const Item* items, std::int64_t count) const {
        const D d;
        const DU du;
        auto extreme = hn::LoadU(d, items);
        if constexpr (!kIsFloat) {
            for (std::int64_t i = kLanes<D>; i < count; i += kLanes<D>) {
                const auto bits = hn::LoadU(d, items + i);
                extreme = kLargest ? hn::Max(extreme, bits) : hn::Min(extreme, bits);
            }
            return kLargest ? extreme : hn::Not(extreme);
        } else if constexpr (kLargest) {
            // The best is a negative NaN (the unsigned maximum), else the signed maximum if that is positive,
            // else the negative nearest to zero (the signed minimum).
            auto least = extreme;
            auto top = hn::BitCast(du, extreme);
            for (std::int64_t i = kLanes<D>; i < count; i += kLanes<D>) {
                const auto bits = hn::LoadU(d, items + i);
                extreme = hn::Max(extreme, bits);
                least = hn::Min(least, bits);
                top = hn::Max(top, hn::BitCast(du, bits));
            }
            const auto best = hn::IfThenElse(hn::Lt(extreme, hn::Zero(d)), least, extreme);
            const auto negativeInfinity = hn::BitCast(d, hn::Not(mantissa_));
            const auto signedTop = hn::BitCast(d, top);
            const auto isNan = hn::And(hn::Gt(signedTop, negativeInfinity), hn::Lt(signedTop, hn::Zero(d)));
            return makeKeys_(hn::IfThenElse(isNan, signedTop, best));
        } else {
            // The best is the most negative number, else the unsigned minimum. Adding the mantissa's mask
            // wraps negative NaNs around, which leaves the most negative number as the unsigned maximum.
            auto least = hn::BitCast(du, extreme);
            auto top = hn::Add(least, mantissa_);
            for (std::int64_t i = kLanes<D>; i < count; i += kLanes<D>) {
                const auto bits = hn::BitCast(du, hn::LoadU(d, items + i));
                least = hn::Min(least, bits);
                top = hn::Max(top, hn::Add(bits, mantissa_));
            }
            return hn::Max(makeKeys_(hn::BitCast(d, least)),
                           makeKeys_(hn::BitCast(d, hn::Sub(top, mantissa_))));
        }
    }

private:
    using DU = hn::RebindToUnsigned<D>;
    using Unsigned = hn::TFromD<DU>;
    static constexpr Item kMagnitude = std::numeric_limits<Item>::max();

    KeyMaker<Item, kIsFloat, D> makeKeys_;
    hn::Vec<DU> mantissa_;
};

// Reduces groups [first, first + kGroups) together: lane j of the result, modulo kGroups, belongs to group
// first + j. Groups past `last` repeat it.
template <int kGroups, class Item, class Maxima>
HWY_INLINE auto FoldGroups(const Maxima& maxima, const Item* first, const Item* last,
                           std::int64_t groupItems) {
    if constexpr (kGroups == 1) {
        return maxima(std::min(first, last), groupItems);
    } else {
#if HWY_TARGET != HWY_SCALAR
        const typename Maxima::D d;
        const hn::Repartition<hwy::UnsignedFromSize<sizeof(Item) * kGroups / 2>, typename Maxima::D> runs;
        const auto a = hn::BitCast(runs, FoldGroups<kGroups / 2>(maxima, first, last, groupItems));
        const auto b = hn::BitCast(
            runs, FoldGroups<kGroups / 2>(maxima, first + kGroups / 2 * groupItems, last, groupItems));
        return hn::Max(hn::BitCast(d, hn::InterleaveLower(runs, a, b)),
                       hn::BitCast(d, hn::InterleaveUpper(runs, a, b)));
#endif
    }
}

// Stores the lane-wise maximum of a vector's 16-byte blocks.
template <class D>
HWY_INLINE void StoreBlockMaximum(D d, hn::Vec<D> v, hn::TFromD<D>* to) {
    if constexpr (kLanes<D> * sizeof(*to) <= 16) {
        hn::StoreU(v, d, to);
    } else {
#if HWY_TARGET != HWY_SCALAR
        const hn::Half<D> half;
        StoreBlockMaximum(half, hn::Max(hn::LowerHalf(half, v), hn::UpperHalf(half, v)), to);
#endif
    }
}

template <class Item, bool kIsFloat, bool kLargest>
void GroupMaxima(const ItemFormat& format, const std::byte* bytes, std::int64_t groups,
                 std::int64_t groupItems, std::byte* out) {
    using D = hn::ScalableTag<Item>;
    constexpr int kBatch = std::min<int>(kLanes<D>, 16 / sizeof(Item));
    const LaneMaxima<Item, kIsFloat, kLargest> maxima(format);
    const auto* items = reinterpret_cast<const Item*>(bytes);
    const Item* last = items + (groups - 1) * groupItems;
    for (std::int64_t group = 0; group < groups; group += kBatch) {
        StoreBlockMaximum(D{}, FoldGroups<kBatch>(maxima, items + group * groupItems, last, groupItems),
                          reinterpret_cast<Item*>(out) + group);
    }
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
