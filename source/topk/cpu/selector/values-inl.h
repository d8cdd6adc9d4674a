// Turning keys back into values. Compiled once for each Highway target.
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <limits>

#include "topk/cpu/selector/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// The vector form of FromKey. The last vector overlaps the one before.
template <class Item, bool kIsFloat>
bool WriteValues(const ItemFormat& format, const KeyFor<Item>* keys, std::int64_t count, std::byte* values) {
    using Key = KeyFor<Item>;
    using Limits = std::numeric_limits<Item>;
    using D = hn::ScalableTag<Key>;
    const D d;
    const hn::Rebind<Item, D> items;
    const auto flips = hn::Set(d, static_cast<Key>(format.flips));
    auto ambiguous = hn::FirstN(d, 0);
    for (std::int64_t next = 0; next < count; next += kLanes<D>) {
        const std::int64_t i = std::min(next, count - kLanes<D>);
        auto bits = hn::Xor(hn::LoadU(d, keys + i), flips);
        if constexpr (kIsFloat) {
            ambiguous =
                hn::Or(ambiguous, hn::Or(hn::Eq(bits, hn::Zero(d)), hn::Eq(bits, hn::Set(d, Limits::max()))));
            bits = hn::OrAnd(hn::Abs(bits), bits, hn::Set(d, Limits::min()));
        }
        if constexpr (sizeof(Item) == sizeof(Key)) {
            hn::StoreU(bits, d, reinterpret_cast<Item*>(values) + i);
        } else {
            hn::StoreU(hn::DemoteTo(items, bits), items, reinterpret_cast<Item*>(values) + i);
        }
    }
    return hn::AllFalse(d, ambiguous);
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
