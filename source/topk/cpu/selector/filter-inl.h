// The kernels that turn items into candidates. Compiled once for each Highway target.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

#include "topk/cpu/selector/append-inl.h"
#include "topk/cpu/selector/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// Calls visit(keys, positions, clip) for [begin, end) in order. clip(mask) clears the lanes that do not
// count.
template <class Item, bool kIsFloat, class Visitor>
HWY_INLINE void VisitKeys(const ItemFormat& format, const std::byte* bytes, std::int64_t begin,
                          std::int64_t end, std::int64_t origin, const Visitor& visit) {
    using Key = KeyFor<Item>;
    using D = hn::ScalableTag<Key>;
    const D d;
    const KeyMaker<Item, kIsFloat, D> makeKeys(format);
    const auto* items = reinterpret_cast<const Item*>(bytes);
    auto positions = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<Key>(origin + begin)));
    std::int64_t i = begin;
    for (; i + kLanes<D> <= end; i += kLanes<D>) {
        visit(makeKeys.Load(items + i), positions, [](auto mask) HWY_ATTR { return mask; });
        positions = hn::Add(positions, hn::Set(d, kLanes<D>));
    }
    if (i == end) return;
    if (end >= kLanes<D>) {
        // The last vector overlaps items that were seen before.
        const std::int64_t seen = kLanes<D> - (end - i);
        visit(makeKeys.Load(items + i - seen), hn::Sub(positions, hn::Set(d, static_cast<Key>(seen))),
              [&](auto mask) HWY_ATTR { return hn::AndNot(hn::FirstN(d, seen), mask); });
    } else {
        std::array<Item, kLanes<D>> padded{};
        std::memcpy(padded.data(), items + i, std::min<std::size_t>(end - i, kLanes<D>) * sizeof(Item));
        visit(makeKeys.Load(padded.data()), positions,
              [&](auto mask) HWY_ATTR { return hn::And(hn::FirstN(d, end - i), mask); });
    }
}

template <class Item, bool kIsFloat>
void Filter(const ItemFormat& format, const std::byte* bytes, std::int64_t begin, std::int64_t end,
            std::int64_t origin, KeyFor<Item> bound, Candidates<KeyFor<Item>>& out) {
    using Key = KeyFor<Item>;
    using D = hn::ScalableTag<Key>;
    const D d;
    Candidates<Key> list = out;  // a local, which the stores cannot alias
    if (bound == std::numeric_limits<Key>::min()) {
        // With no bound, whole vectors need no packing.
        VisitKeys<Item, kIsFloat>(
            format, bytes, begin, end, origin, [&](auto keys, auto positions, auto clip) HWY_ATTR {
                if (const auto all = clip(hn::FirstN(d, kLanes<D>)); !hn::AllTrue(d, all))
                    return Append(d, all, keys, positions, list);
                hn::StoreU(keys, d, list.keys + list.count);
                hn::StoreU(positions, d, list.positions + list.count);
                list.count += kLanes<D>;
            });
    } else {
        const auto limit = hn::Set(d, bound - 1);
        VisitKeys<Item, kIsFloat>(format, bytes, begin, end, origin,
                                  [&](auto keys, auto positions, auto clip) HWY_ATTR {
                                      Append(d, clip(hn::Gt(keys, limit)), keys, positions, list);
                                  });
    }
    out.count = list.count;
}

template <class Item, bool kIsFloat>
void FilterBest(const ItemFormat& format, const std::byte* bytes, std::int64_t begin, std::int64_t end,
                std::int64_t origin, KeyFor<Item> bound, Candidates<KeyFor<Item>>& out) {
    using Key = KeyFor<Item>;
    const hn::ScalableTag<Key> d;
    // If no key is above the least, the first item is the best.
    auto best = hn::Set(d, std::numeric_limits<Key>::min());
    auto where = hn::Set(d, static_cast<Key>(origin + begin));
    VisitKeys<Item, kIsFloat>(format, bytes, begin, end, origin,
                              [&](auto keys, auto positions, auto clip) HWY_ATTR {
                                  const auto better = clip(hn::Gt(keys, best));
                                  best = hn::IfThenElse(better, keys, best);
                                  where = hn::IfThenElse(better, positions, where);
                              });
    const auto top = hn::MaxOfLanes(d, best);
    where = hn::IfThenElse(hn::Eq(best, top), where, hn::Set(d, std::numeric_limits<Key>::max()));
    out.keys[out.count] = hn::GetLane(top);
    out.positions[out.count] = hn::GetLane(hn::MinOfLanes(d, where));
    out.count += static_cast<int>(hn::GetLane(top) >= bound);
}

// A mask such that `bits ^ mask >= bound - 1` for every number whose key is at least `bound`, and for few
// others. It orders the floats of the bound's sign, and puts the rest wholly above or below them.
template <class Item, bool kIsFloat>
constexpr Item ScreenMask(const ItemFormat& format, KeyFor<Item> bound) {
    const bool largest = format.largest;
    if (kIsFloat && largest && bound <= 0) return std::numeric_limits<Item>::max();
    if (kIsFloat && !largest && bound >= 0) return std::numeric_limits<Item>::min();
    return static_cast<Item>(format.flips);
}

// The place of a group's only item with (bits ^ mask) > limit, or -1 if it has several. Prefetches another
// group.
template <class D, class Item = hn::TFromD<D>>
HWY_INLINE std::int64_t LoneHit(D d, const Item* group, std::int64_t groupItems, hn::Vec<D> mask,
                                hn::Vec<D> limit, const Item* later) {
    constexpr std::int64_t kWordItems = std::min<std::int64_t>(64, kMinGroupBytes / sizeof(Item));
    std::int64_t hits = 0;
    std::int64_t place = 0;
    for (std::int64_t word = 0; word < groupItems; word += kWordItems) {
        hwy::Prefetch(later + word);
        hwy::Prefetch(later + word + kWordItems / 2);
        std::uint64_t bits = 0;
        for (std::int64_t i = 0; i < kWordItems; i += kLanes<D>) {
            bits |= MaskBits(d, hn::Gt(hn::Xor(hn::LoadU(d, group + word + i), mask), limit)) << i;
        }
        const std::int64_t found = std::popcount(bits);
        hits += found;
        place += found * (word + std::countr_zero(bits));
    }
    return hits == 1 ? place : -1;
}

// A group mostly holds one winner, which is then its maximum, and all that is missing is its position. A
// cheap screen finds that, and only a group with several items that may reach the bound is filtered in full.
template <class Item, bool kIsFloat, class Size>
std::int64_t ScreenGroups(const ItemFormat& format, const Groups groups, Size groupItems,
                          const Candidates<KeyFor<Item>> best, KeyFor<Item> bound, std::int64_t room,
                          Candidates<KeyFor<Item>>& out) {
    using Key = KeyFor<Item>;
    using Limits = std::numeric_limits<Item>;
    const hn::ScalableTag<Item> d;
    constexpr std::int64_t kGroupsAhead = 8;
    const auto* items = reinterpret_cast<const Item*>(groups.items);
    Candidates<Key> list = out;  // a local, which the stores cannot alias
    const std::int64_t lastCount = out.count + room - groupItems;

    const auto mask = hn::Set(d, ScreenMask<Item, kIsFloat>(format, bound));
    const auto limit =
        hn::Set(d, static_cast<Item>(std::clamp<Key>(bound, Limits::min() + 2, Limits::max()) - 2));
    // No limit lies below the worst items, so a bound that they reach rules the screen out.
    const bool canScreen = bound > Limits::min() + 1;
    bool screens = canScreen;
    std::int64_t done = 0;
    for (; done < best.count && list.count <= lastCount; ++done) {
        const Key maximum = best.keys[done];
        if (maximum < bound) continue;
        const std::int64_t begin = best.positions[done] * groupItems;
        // The screen would also miss negative NaNs, which are best only in a group whose maximum is NaN.
        if (screens && !(kIsFloat && maximum == Limits::max())) [[likely]] {
            const Item* later =
                items + best.positions[std::min(done + kGroupsAhead, best.count - 1)] * groupItems;
            if (const std::int64_t place = LoneHit(d, items + begin, groupItems, mask, limit, later);
                place >= 0) {
                list.keys[list.count] = maximum;
                list.positions[list.count++] = static_cast<Key>(groups.origin + begin + place);
                continue;
            }
        }
        out.count = list.count;
        Filter<Item, kIsFloat>(format, groups.items, begin, begin + groupItems, groups.origin, bound, out);
        // Crowded groups come in runs, as in a sorted row.
        screens = canScreen && out.count - list.count <= 2;
        list.count = out.count;
    }
    out.count = list.count;
    return done;
}

template <class Item, bool kIsFloat>
std::int64_t FilterGroups(const ItemFormat& format, const Groups& groups,
                          const Candidates<KeyFor<Item>>& chosen, KeyFor<Item> bound, std::int64_t room,
                          Candidates<KeyFor<Item>>& out) {
    return WithGroupItems<Item, kIsFloat>(groups.groupItems, [&](auto groupItems) HWY_ATTR {
        return ScreenGroups<Item, kIsFloat>(format, groups, groupItems, chosen, bound, room, out);
    });
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
