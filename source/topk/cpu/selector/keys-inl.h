// Vectors of keys, and the loops over keys that several kernels share. Compiled once for each Highway target.
//
// A header that other headers include needs Highway's guard, which toggles with the target. Those that only
// kernels.cpp includes are read once for each target as it is, and have no guard.
#if defined(KBEST_SELECT_CPU_KEYS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_SELECT_CPU_KEYS_INL_H
#undef KBEST_SELECT_CPU_KEYS_INL_H
#else
#define KBEST_SELECT_CPU_KEYS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <limits>
#include <type_traits>

#include "topk/cpu/selector/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class D>
constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(D{}));

// The vector form of ToKey. `Item` is the signed integer of the items' width; D's lanes may be wider.
template <class Item, bool kIsFloat, class D>
class KeyMaker {
public:
    using Lane = hn::TFromD<D>;

    HWY_INLINE explicit KeyMaker(const ItemFormat& format)
        : infinity_(hn::Set(D{}, static_cast<Lane>(format.infinity))),
          flip_(hn::Set(D{}, static_cast<Lane>(format.flips))) {}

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

template <class D>
HWY_INLINE hn::Vec<D> CountIf(D d, hn::Mask<D> mask, hn::Vec<D> counts) {
#if HWY_TARGET <= HWY_AVX3
    return hn::IfThenElse(mask, hn::Add(counts, hn::Set(d, 1)), counts);
#else
    return hn::Sub(counts, hn::VecFromMask(d, mask));
#endif
}

// For each lane, how many of the keys are above its own, or with kBelow below it.
template <bool kBelow, class D>
HWY_INLINE hn::Vec<D> CountBeyond(D d, hn::Vec<D> own, const hn::TFromD<D>* keys, std::int64_t count) {
    const auto add = [&](std::int64_t i, hn::Vec<D> counts) HWY_ATTR {
        const auto other = hn::Set(d, keys[i]);
        return CountIf(d, kBelow ? hn::Lt(other, own) : hn::Gt(other, own), counts);
    };
    // With one sum, each step would wait for the last.
    auto even = hn::Zero(d);
    auto odd = hn::Zero(d);
    for (std::int64_t i = 0; i + 4 <= count; i += 4) {
        even = add(i + 2, add(i, even));
        odd = add(i + 3, add(i + 1, odd));
    }
    for (std::int64_t i = count - count % 4; i < count; ++i) even = add(i, even);
    return hn::Add(even, odd);
}

// Returns visit(groupItems). A loop over a group of two or four vectors costs as many instructions as its
// items do, so those sizes come as constants. Each is one more copy of a kernel, which only the common ones
// get.
template <class Item, bool kIsCommon, class Visit>
HWY_INLINE auto WithGroupItems(std::int64_t groupItems, const Visit& visit) {
    if constexpr (kIsCommon && HWY_TARGET == HWY_AVX3) {
        constexpr std::int64_t kLeast = kMinGroupBytes / sizeof(Item);
        if (groupItems == kLeast) return visit(std::integral_constant<std::int64_t, kLeast>());
        if (groupItems == 2 * kLeast) return visit(std::integral_constant<std::int64_t, 2 * kLeast>());
    }
    return visit(groupItems);
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
