// Selection in tiny rows, one to a lane. Compiled once for each Highway target.
#include <hwy/highway.h>

#include <algorithm>

#include "topk/cpu/selector/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// Each lane inserts its row's items, in turn, into a sorted list. Only a greater key displaces another.
template <class Item, bool kIsFloat>
void SelectInLanes(const ItemFormat& format, const std::byte* tile, std::int64_t rows, std::int64_t n,
                   std::int64_t k, const Candidates<KeyFor<Item>>& out) {
    using Key = KeyFor<Item>;
    using D = hn::ScalableTag<Key>;
    const D d;
    const KeyMaker<Item, kIsFloat, D> makeKeys(format);
    const Candidates<Key> lists = out;
    // Rows are the inner loop, since each step on a list waits for the one before.
    for (std::int64_t i = 0; i < n; ++i) {
        for (std::int64_t row = 0; row < rows; row += kLanes<D>) {
            Key* const keys = lists.keys + row;
            Key* const positions = lists.positions + row;

            const auto key = makeKeys.Load(reinterpret_cast<const Item*>(tile) + i * kLaneRows + row);
            auto carriedKey = key;
            auto carriedPosition = hn::Set(d, static_cast<Key>(i));
            const std::int64_t end = std::min(i, k) * kLaneRows;
            for (std::int64_t slot = 0; slot < end; slot += kLaneRows) {
                const auto heldKey = hn::LoadU(d, keys + slot);
                const auto heldPosition = hn::LoadU(d, positions + slot);
                const auto moves = hn::Gt(key, heldKey);
                hn::StoreU(hn::IfThenElse(moves, carriedKey, heldKey), d, keys + slot);
                hn::StoreU(hn::IfThenElse(moves, carriedPosition, heldPosition), d, positions + slot);
                carriedKey = hn::IfThenElse(moves, heldKey, carriedKey);
                carriedPosition = hn::IfThenElse(moves, heldPosition, carriedPosition);
            }
            if (i < k) {
                hn::StoreU(carriedKey, d, keys + end);
                hn::StoreU(carriedPosition, d, positions + end);
            }
        }
    }
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
