// The maxima of groups: the one pass over a long row. Compiled once for each Highway target.
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <limits>

#include "core/prefetch.h"
#include "select/paths.h"
#include "topk/cpu/selector/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// What a pass takes from each group: an extreme of the raw bits, or the greatest key.
enum class Extreme { SignedMax, SignedMin, UnsignedMax, UnsignedMin, Key };

template <Extreme kExtreme, class D>
HWY_INLINE hn::Vec<D> Pick(D d, hn::Vec<D> a, hn::Vec<D> b) {
    const hn::RebindToUnsigned<D> du;
    if constexpr (kExtreme == Extreme::UnsignedMax) {
        return hn::BitCast(d, hn::Max(hn::BitCast(du, a), hn::BitCast(du, b)));
    } else if constexpr (kExtreme == Extreme::UnsignedMin) {
        return hn::BitCast(d, hn::Min(hn::BitCast(du, a), hn::BitCast(du, b)));
    } else if constexpr (kExtreme == Extreme::SignedMin) {
        return hn::Min(a, b);
    } else {
        return hn::Max(a, b);
    }
}

// GCC would load the vector again for each use, and the loads would then set the pace.
template <class D>
HWY_INLINE hn::Vec<D> LoadOnce(D d, const hn::TFromD<D>* items) {
    auto v = hn::LoadU(d, items);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    asm("" : "+v"(v.raw));
#endif
    return v;
}

// Reduces a vector's 16-byte blocks to one, and stores that.
template <Extreme kExtreme, class D>
HWY_INLINE void StoreFolded(D d, hn::Vec<D> v, hn::TFromD<D>* to) {
    if constexpr (kLanes<D> * sizeof(*to) <= 16) {
        hn::StoreU(v, d, to);
    } else {
#if HWY_TARGET != HWY_SCALAR
        const hn::Half<D> half;
        StoreFolded<kExtreme>(half, Pick<kExtreme>(half, hn::LowerHalf(half, v), hn::UpperHalf(half, v)), to);
#endif
    }
}

// Notices negative NaNs, whose bits are the greatest of all as unsigned integers. Masked comparisons
// would spare Intel's one port for 512-bit maxima, but on Zen 5 they make the pass 2.5 times as slow.
template <class D>
class NanWatch {
public:
    using Item = hn::TFromD<D>;

    HWY_INLINE explicit NanWatch(const ItemFormat& format)
        : infinity_(hn::Set(D{}, static_cast<Item>(format.infinity))), ceiling_(hn::Zero(Words{})) {}

    // In pairs, which halves the chain of maxima that wait for each other.
    HWY_INLINE void See(hn::Vec<D> a, hn::Vec<D> b) {
        ceiling_ = hn::Max(ceiling_, hn::Max(hn::BitCast(Words{}, a), hn::BitCast(Words{}, b)));
    }

    // Whether there is one among `items`, all of which it has seen.
    HWY_INLINE bool FoundOne(const Item* items, std::int64_t count) const {
        if (hn::AllFalse(D{}, IsNan(hn::BitCast(D{}, ceiling_)))) return false;
        if (!kInHalves) return true;
        auto found = hn::FirstN(D{}, 0);
        for (std::int64_t i = 0; i < count; i += kLanes<D>)
            found = hn::Or(found, IsNan(hn::LoadU(D{}, items + i)));
        return !hn::AllFalse(D{}, found);
    }

private:
    // Only AVX-512 has a 64-bit maximum. That of each half is an upper bound, which -inf can push too high.
    static constexpr bool kInHalves = sizeof(Item) == 8 && kLanes<D> > 1 && HWY_TARGET != HWY_AVX3;
    using Words = hn::Repartition<hwy::UnsignedFromSize<kInHalves ? 4 : sizeof(Item)>, D>;

    HWY_INLINE hn::Mask<D> IsNan(hn::Vec<D> bits) const {
        return hn::Gt(hn::Xor(bits, hn::Set(D{}, std::numeric_limits<Item>::min())), infinity_);
    }

    hn::Vec<D> infinity_;
    hn::Vec<Words> ceiling_;
};

// Reads groups from first to last, as a plain maximum would, so that hardware prefetchers keep up. The pass
// is bound by its instruction count when a row lies in L2, so the templates unroll it without index
// arithmetic.
template <class Item, bool kIsFloat, Extreme kExtreme>
class GroupReader {
public:
    using D = hn::ScalableTag<Item>;

    HWY_INLINE GroupReader(const ItemFormat& format, std::int64_t groupItems)
        : watch(format), makeKeys_(format), groupItems_(groupItems) {}

    // Reads kCount groups, and advances `at`. Lane j of the result, modulo kCount, comes from group j.
    template <int kCount>
    HWY_INLINE hn::Vec<D> ReadGroups(const Item*& at) {
        const D d;
#if HWY_TARGET != HWY_SCALAR
        if constexpr (kCount > 1) {
            const hn::Repartition<hwy::UnsignedFromSize<sizeof(Item) * kCount / 2>, D> runs;
            const auto a = hn::BitCast(runs, ReadGroups<kCount / 2>(at));
            const auto b = hn::BitCast(runs, ReadGroups<kCount / 2>(at));
            return Pick<kExtreme>(d, hn::BitCast(d, hn::InterleaveLower(runs, a, b)),
                                  hn::BitCast(d, hn::InterleaveUpper(runs, a, b)));
        }
#endif
        auto best = ReadItems<kStepItems>(at);
        for (std::int64_t i = kStepItems; i < groupItems_; i += kStepItems)
            best = Pick<kExtreme>(d, best, ReadItems<kStepItems>(at + i));
        at += groupItems_;
        return best;
    }

    NanWatch<D> watch;

private:
    static constexpr std::int64_t kStepItems =
        std::min<std::int64_t>(kMinGroupBytes / sizeof(Item), 4 * kLanes<D>);

    template <std::int64_t kItems>
    HWY_INLINE hn::Vec<D> ReadItems(const Item* at) {
        const D d;
        if constexpr (kItems > 2 * kLanes<D>) {
            const auto first = ReadItems<kItems / 2>(at);
            return Pick<kExtreme>(d, first, ReadItems<kItems / 2>(at + kItems / 2));
        } else {
            const auto a = LoadOnce(d, at);
            const auto b = LoadOnce(d, at + kLanes<D>);
            if constexpr (kExtreme == Extreme::Key) return hn::Max(makeKeys_(a), makeKeys_(b));
            if constexpr (kIsFloat) watch.See(a, b);
            return Pick<kExtreme>(d, a, b);
        }
    }

    KeyMaker<Item, kIsFloat, D> makeKeys_;
    std::int64_t groupItems_;
};

// Writes each group's extreme. Returns false if the items are floats and one is a negative NaN.
template <class Item, bool kIsFloat, Extreme kExtreme>
HWY_NOINLINE bool GroupExtremes(const ItemFormat& format, const Item* items, std::int64_t groups,
                                std::int64_t groupItems, Item* out) {
    using D = hn::ScalableTag<Item>;
    constexpr int kBatch = std::min(kLanes<D>, MinGroups(sizeof(Item)));
    constexpr bool kIsCommon = kIsFloat && kExtreme != Extreme::Key;
    return WithGroupItems<Item, kIsCommon>(groupItems, [=, &format](auto size) HWY_ATTR {
        GroupReader<Item, kIsFloat, kExtreme> reader(format, size);
        const Item* at = items;
        for (std::int64_t group = 0; group < groups; group += kBatch) {
            // The last batch overlaps the one before.
            if (group > groups - kBatch) [[unlikely]] {
                group = groups - kBatch;
                at = items + group * size;
            }
            StoreFolded<kExtreme>(D{}, reader.template ReadGroups<kBatch>(at), out + group);
        }
        return !reader.watch.FoundOne(items, groups * size);
    });
}

template <class Item>
void IntegerMaxima(const ItemFormat& format, const Groups& groups, std::int64_t count, std::byte* bytes) {
    const auto* items = reinterpret_cast<const Item*>(groups.items);
    auto* maxima = reinterpret_cast<Item*>(bytes);
    const auto pass = format.isUnsigned ? (format.largest ? GroupExtremes<Item, false, Extreme::UnsignedMax>
                                                          : GroupExtremes<Item, false, Extreme::UnsignedMin>)
                                        : (format.largest ? GroupExtremes<Item, false, Extreme::SignedMax>
                                                          : GroupExtremes<Item, false, Extreme::SignedMin>);
    pass(format, items, count, groups.groupItems, maxima);
    if (format.flips == 0) return;
    using D = hn::ScalableTag<Item>;
    const KeyMaker<Item, false, D> makeKeys(format);
    for (std::int64_t i = 0; i < count; i += kLanes<D>)
        hn::StoreU(makeKeys.Load(maxima + i), D{}, maxima + i);
}

// A float's key takes seven operations, and an extreme of its bits one. In a group with no negative NaN, the
// largest float is the signed maximum if that is positive, and else the unsigned minimum, which is then
// negative. The smallest is the unsigned maximum if that is negative, and else the signed minimum. So one
// pass mostly settles a block, and where the signs say otherwise a second follows while the block is in L1.
template <class Item>
void FloatMaxima(const ItemFormat& format, const Groups& groups, std::int64_t count, std::byte* bytes) {
    using D = hn::ScalableTag<Item>;
    const D d;
    constexpr std::int64_t kBlockBytes = 16384;
    const std::int64_t groupItems = groups.groupItems;
    const std::int64_t blockGroups = kBlockBytes / static_cast<std::int64_t>(groupItems * sizeof(Item));
    const KeyMaker<Item, true, D> makeKeys(format);
    // Pass 0 is right for the groups whose extreme is positive, and pass 1 for those whose extreme is
    // negative.
    const std::array passes = {format.largest ? GroupExtremes<Item, true, Extreme::SignedMax>
                                              : GroupExtremes<Item, true, Extreme::SignedMin>,
                               format.largest ? GroupExtremes<Item, true, Extreme::UnsignedMin>
                                              : GroupExtremes<Item, true, Extreme::UnsignedMax>};
    std::array<Item, kBlockBytes / kMinGroupBytes> others;
    // The first items tell which pass to try first: the winners' sign, if any of them has it.
    const auto winningSign = hn::Set(d, format.largest ? Item{0} : Item{-1});
    const auto firstItems = hn::LoadU(d, reinterpret_cast<const Item*>(groups.items));
    const bool allLose = hn::AllTrue(d, hn::Lt(hn::Xor(firstItems, winningSign), hn::Zero(d)));
    int pass = static_cast<int>(allLose == format.largest);

    for (std::int64_t group = 0; group < count; group += blockGroups) {
        const std::int64_t first = std::min(group, count - MinGroups(sizeof(Item)));
        const std::int64_t size = std::min(blockGroups, count - first);
        const Item* items = reinterpret_cast<const Item*>(groups.items) + first * groupItems;
        Item* maxima = reinterpret_cast<Item*>(bytes) + first;
        if (!passes[pass](format, items, size, groupItems, maxima)) {
            CountPath(Path::CpuNegativeNan);
            GroupExtremes<Item, true, Extreme::Key>(format, items, size, groupItems, maxima);
            continue;
        }
        const auto expectedSign = hn::Set(d, static_cast<Item>(-pass));
        hn::StoreU(expectedSign, d, maxima + size);  // so that no lane past the end counts as wrong
        std::int64_t wrong = 0;
        for (std::int64_t i = 0; i < size; i += kLanes<D>) {
            const auto bits = hn::LoadU(d, maxima + i);
            wrong += hn::CountTrue(d, hn::Lt(hn::Xor(bits, expectedSign), hn::Zero(d)));
            hn::StoreU(makeKeys(bits), d, maxima + i);
        }
        if (wrong == 0) continue;
        CountPath(Path::CpuMixedSigns);
        passes[1 - pass](format, items, size, groupItems, others.data());
        for (std::int64_t i = 0; i < size; i += kLanes<D>) {
            hn::StoreU(hn::Max(hn::LoadU(d, maxima + i), makeKeys.Load(others.data() + i)), d, maxima + i);
        }
        if (2 * wrong > size) pass = 1 - pass;
    }
}

template <class Item, bool kIsFloat>
void SetMaxima(const ItemFormat& format, const std::byte* bytes, std::int64_t count,
               const Candidates<KeyFor<Item>>& out) {
    using D = hn::ScalableTag<Item>;
    using Keys = hn::ScalableTag<KeyFor<Item>>;
    const KeyMaker<Item, kIsFloat, D> makeKeys(format);
    const auto* items = reinterpret_cast<const Item*>(bytes);
    const Candidates<KeyFor<Item>> sets = out;  // a local, which the stores cannot alias
    // Narrow items stay narrow until the end, so that a vector holds more of them.
    auto* const maxima = reinterpret_cast<Item*>(sizeof(Item) < 4 ? sets.positions : sets.keys);
    // A maximum stays in its register for as many rounds of the deal as hardware prefetchers can follow.
    const std::int64_t span = 8 * sets.count;
    for (std::int64_t begin = 0; begin < count; begin += span) {
        const std::int64_t last = std::min(count, begin + span) - kLanes<D>;
        for (std::int64_t set = 0; set < sets.count; set += kLanes<D>) {
            auto best =
                begin == 0 ? hn::Set(D{}, std::numeric_limits<Item>::min()) : hn::LoadU(D{}, maxima + set);
            for (std::int64_t i = begin + set; i <= last; i += sets.count) {
                core::Prefetch(items + i, kBytesAhead);
                best = hn::Max(best, makeKeys.Load(items + i));
            }
            hn::StoreU(best, D{}, maxima + set);
        }
    }
    if constexpr (sizeof(Item) < 4) {
        for (std::int64_t i = 0; i < sets.count; i += kLanes<Keys>)
            hn::StoreU(hn::PromoteTo(Keys{}, hn::LoadU(hn::Rebind<Item, Keys>{}, maxima + i)), Keys{},
                       sets.keys + i);
    }
}

template <class Item, bool kIsFloat>
void GroupMaxima(const ItemFormat& format, const Groups& groups, std::int64_t count, std::byte* maxima) {
    if constexpr (kIsFloat) {
        FloatMaxima<Item>(format, groups, count, maxima);
    } else {
        IntegerMaxima<Item>(format, groups, count, maxima);
    }
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
