// Selection in short rows, one to a lane. Compiled once for each Highway target.
#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/math/integer.h"
#include "core/prefetch.h"
#include "topk/cpu/selector/tile-inl.h"
#include "topk/cpu/selector/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// Items [begin, end) of a tile's rows, copied so that each line has one item of every row.
template <class Item>
class Strip {
public:
    HWY_INLINE Strip(const LaneRows& rows, std::int64_t begin, std::int64_t end, std::byte* lines)
        : begin_(begin),
          count_(end - begin),
          lines_(reinterpret_cast<const Item*>(lines)),
          input_(rows.items) {
        // With the axes exchanged, the tile's lines are the rows' items.
        GatherTile<Item>(rows.items + begin * rows.along * kSize, rows.across, rows.along, rows.count, count_,
                         lines, kLaneRows);
        if (rows.across == 1) {
            later_ = kLaneRows + begin * rows.along;
            laterPitch_ = rows.along;
        } else if (rows.along == 1 && rows.across == rows.n) {
            later_ = kLaneRows * (rows.n + begin);
            laterPitch_ = kLaneRows;
        }
    }

    HWY_INLINE std::int64_t Begin() const { return begin_; }
    HWY_INLINE std::int64_t Count() const { return count_; }

    // The strip's item i, of this row and those after it. Each load asks for as much of the next tile, so
    // that memory is busy all through the arithmetic.
    HWY_INLINE const Item* At(std::int64_t i, std::int64_t row) const {
        core::Prefetch(input_, (later_ + i * laterPitch_ + row) * kSize);
        return lines_ + i * kLaneRows + row;
    }

private:
    static constexpr std::int64_t kSize = sizeof(Item);

    std::int64_t begin_;
    std::int64_t count_;
    const Item* lines_;
    const std::byte* input_;
    // This strip's share of the next tile starts so many items on. Rows with gaps between them have none.
    std::int64_t later_ = 0;
    std::int64_t laterPitch_ = 0;
};

// Each lane keeps its row's best words in a sorted column, and merges the next as many into it.
template <class Item, bool kIsFloat>
class LaneMerger {
public:
    using Key = KeyFor<Item>;
    using Word = std::conditional_t<sizeof(Item) == 4, std::uint64_t, std::uint32_t>;

    HWY_INLINE LaneMerger(const ItemFormat& format, std::int64_t rows, std::byte* work,
                          const Candidates<Key>& out)
        : makeKeys_(format),
          packing_(std::numeric_limits<Item>::max(), kPositionBits, kMark<Word>),
          rows_(rows),
          height_(math::CeilPowerOfTwo(out.count)),
          tables_(reinterpret_cast<Word*>(work)),
          best_(tables_ + LaneStrip(out.count) * kWidth),
          out_(out) {}

    HWY_INLINE void Add(const Strip<Item> strip) const {
        const typename Network<Word>::D d;
        const std::int64_t count = strip.Count();
        const std::int64_t tables = math::CeilDiv(count, height_);
        for (std::int64_t row = 0; row < rows_; row += kWidth) {
            auto position = hn::Set(d, static_cast<Word>(strip.Begin()));
#pragma GCC unroll 4
            for (std::int64_t i = 0; i < count; ++i, position = hn::Add(position, hn::Set(d, 1))) {
                const auto keys = makeKeys_.Load(strip.At(i, row));
                hn::StoreU(packing_.Pack(keys, position), d, tables_ + i * kWidth);
            }
            for (std::int64_t i = count; i < tables * height_; ++i)
                hn::StoreU(hn::Set(d, kLastWord<Word>), d, tables_ + i * kWidth);
            Network<Word>::KeepLeast(best_ + row * height_, strip.Begin() == 0, tables_, tables, height_);
        }
    }

    HWY_INLINE void Finish() const {
        for (std::int64_t row = 0; row < rows_; row += kWidth) {
            for (std::int64_t i = 0, entry = row; i < out_.count; ++i, entry += kLaneRows)
                packing_.Unpack(best_ + row * height_ + i * kWidth, out_.keys + entry,
                                out_.positions + entry);
        }
    }

private:
    static constexpr std::int64_t kWidth = Network<Word>::kWidth;
    static constexpr int kPositionBits = 16;

    KeyMaker<Item, kIsFloat, typename Packing<Word, Key>::Keys> makeKeys_;
    Packing<Word, Key> packing_;
    std::int64_t rows_;
    std::int64_t height_;
    Word* tables_;
    Word* best_;
    Candidates<Key> out_;
};

// Each lane inserts its row's items, in turn, into a sorted list. Only a greater key displaces another.
template <class Item, bool kIsFloat>
class LaneInserter {
public:
    using Key = KeyFor<Item>;
    using D = hn::ScalableTag<Key>;

    HWY_INLINE LaneInserter(const ItemFormat& format, std::int64_t rows, std::byte* /*work*/,
                            const Candidates<Key>& out)
        : makeKeys_(format), rows_(rows), out_(out) {}

    HWY_INLINE void Add(const Strip<Item> strip) const {
        // Rows are the inner loop, since each step on a list waits for the one before.
        for (std::int64_t i = 0; i < strip.Count(); ++i) {
            for (std::int64_t row = 0; row < rows_; row += kLanes<D>)
                Insert(makeKeys_.Load(strip.At(i, row)), strip.Begin() + i, row);
        }
    }

    HWY_INLINE void Finish() const {}

private:
    HWY_INLINE void Insert(hn::Vec<D> key, std::int64_t position, std::int64_t row) const {
        const D d;
        Key* const keys = out_.keys + row;
        Key* const positions = out_.positions + row;
        auto carriedKey = key;
        auto carriedPosition = hn::Set(d, static_cast<Key>(position));
        const std::int64_t end = std::min(position, out_.count) * kLaneRows;
        for (std::int64_t slot = 0; slot < end; slot += kLaneRows) {
            const auto heldKey = hn::LoadU(d, keys + slot);
            const auto heldPosition = hn::LoadU(d, positions + slot);
            const auto moves = hn::Gt(key, heldKey);
            hn::StoreU(hn::IfThenElse(moves, carriedKey, heldKey), d, keys + slot);
            hn::StoreU(hn::IfThenElse(moves, carriedPosition, heldPosition), d, positions + slot);
            carriedKey = hn::IfThenElse(moves, heldKey, carriedKey);
            carriedPosition = hn::IfThenElse(moves, heldPosition, carriedPosition);
        }
        if (position < out_.count) {
            hn::StoreU(carriedKey, d, keys + end);
            hn::StoreU(carriedPosition, d, positions + end);
        }
    }

    KeyMaker<Item, kIsFloat, D> makeKeys_;
    std::int64_t rows_;
    Candidates<Key> out_;
};

template <class Item, class Lanes>
HWY_NOINLINE void FeedLanes(const ItemFormat& format, const LaneRows rows, std::byte* work,
                            const Candidates<KeyFor<Item>>& out) {
    const std::int64_t length = LaneStrip(out.count);
    const Lanes lanes(format, rows.count, work + length * kLaneRows * sizeof(Item), out);
    for (std::int64_t begin = 0; begin < rows.n; begin += length)
        lanes.Add(Strip<Item>(rows, begin, std::min(rows.n, begin + length), work));
    lanes.Finish();
}

template <class Item, bool kIsFloat>
void SelectInLanes(const ItemFormat& format, const LaneRows& rows, std::byte* work,
                   const Candidates<KeyFor<Item>>& out) {
    // A 64-bit key leaves no room in a word for its position. A 32-bit one needs a word twice as wide, which
    // costs more than a few insertions do.
    constexpr std::int64_t kMaxInserted = 3;
    if constexpr (sizeof(Item) >= 4) {
        if (sizeof(Item) == 8 || out.count <= kMaxInserted)
            return FeedLanes<Item, LaneInserter<Item, kIsFloat>>(format, rows, work, out);
    }
    if constexpr (sizeof(Item) < 8) FeedLanes<Item, LaneMerger<Item, kIsFloat>>(format, rows, work, out);
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
