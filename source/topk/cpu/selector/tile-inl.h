// Copying strided rows into a tile of contiguous ones. Compiled once for each Highway target.
#if defined(KBEST_SELECT_CPU_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_SELECT_CPU_TILE_INL_H
#undef KBEST_SELECT_CPU_TILE_INL_H
#else
#define KBEST_SELECT_CPU_TILE_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "topk/cpu/selector/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

// The items along a square, whose sides are the 16 bytes within which vectors interleave.
template <class Item>
inline constexpr std::int64_t kSide = HWY_TARGET == HWY_SCALAR ? 1 : 16 / sizeof(Item);

// A vector whose 16-byte blocks lie `pitch` items apart.
template <class D>
HWY_INLINE hn::Vec<D> LoadBlocks(D d, const hn::TFromD<D>* from, [[maybe_unused]] std::int64_t pitch) {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (constexpr std::int64_t kBlocks = kLanes<D> / kSide<hn::TFromD<D>>; kBlocks > 1) {
        const hn::Half<D> half;
        return hn::Combine(d, LoadBlocks(half, from + kBlocks / 2 * pitch, pitch),
                           LoadBlocks(half, from, pitch));
    }
#endif
    return hn::LoadU(d, from);
}

// Transposes a stack of squares, one for each block of a vector. Each round is a perfect shuffle of the
// lines.
template <class D, class Item = hn::TFromD<D>>
HWY_INLINE void TransposeSquares(D d, const Item* from, std::int64_t fromPitch, Item* to,
                                 std::int64_t toPitch, std::int64_t rows = kSide<Item>) {
    constexpr int kLines = kSide<Item>;
    // Not std::array, whose constructor is not compiled for the target and so cannot inline a NEON vector's.
    hn::Vec<D> lines[kLines];
#pragma GCC unroll 16
    for (int i = 0; i < kLines; ++i) lines[i] = LoadBlocks(d, from + i * fromPitch, kLines * fromPitch);
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
    for (int round = 1; round < kLines; round *= 2) {
        hn::Vec<D> before[kLines];
#pragma GCC unroll 16
        for (int i = 0; i < kLines; ++i) before[i] = lines[i];
#pragma GCC unroll 8
        for (int i = 0; i < kLines / 2; ++i) {
            lines[2 * i] = hn::InterleaveLower(d, before[i], before[i + kLines / 2]);
            lines[2 * i + 1] = hn::InterleaveUpper(d, before[i], before[i + kLines / 2]);
        }
    }
#endif
#pragma GCC unroll 16
    for (int i = 0; i < kLines; ++i) {
        if (i < rows) hn::StoreU(lines[i], d, to + i * toPitch);
    }
}

// Copies from[i * fromPitch + r] to to[r * toPitch + i], for at least a square's `count` and `rows`. The last
// squares overlap those before them.
template <class Item, class D = hn::ScalableTag<Item>>
HWY_INLINE void Transpose(const Item* from, std::int64_t fromPitch, std::int64_t count, std::int64_t rows,
                          Item* to, std::int64_t toPitch) {
    if constexpr (kSide<Item> < kLanes<D>) {
        if (count < kLanes<D>) return Transpose<Item, hn::Half<D>>(from, fromPitch, count, rows, to, toPitch);
    }
    for (std::int64_t next = 0; next < count; next += kLanes<D>) {
        const std::int64_t i = std::min(next, count - kLanes<D>);
        for (std::int64_t nextRow = 0; nextRow < rows; nextRow += kSide<Item>) {
            const std::int64_t r = std::min(nextRow, rows - kSide<Item>);
            TransposeSquares(D{}, from + i * fromPitch + r, fromPitch, to + r * toPitch + i, toPitch);
        }
    }
}

// For fewer rows than a square has, with no gap between their items. Each line runs on into the next ones,
// and only the first rows are stored. Returns how many items it has copied: all but those near the end.
template <class Item>
HWY_INLINE std::int64_t TransposeNarrow(const Item* from, std::int64_t count, std::int64_t rows, Item* to,
                                        std::int64_t toPitch) {
    using D = hn::ScalableTag<Item>;
    std::int64_t i = 0;
    for (; (i + kLanes<D> - 1) * rows + kSide<Item> <= count * rows; i += kLanes<D>)
        TransposeSquares(D{}, from + i * rows, rows, to + i, toPitch, rows);
    return i;
}

template <class Item>
HWY_NOINLINE void GatherTile(const std::byte* bytes, std::int64_t along, std::int64_t across,
                             std::int64_t count, std::int64_t rows, std::byte* tileBytes,
                             std::int64_t pitch) {
    constexpr std::int64_t kLineItems = 64 / sizeof(Item);
    // Items of a row that are copied together. Their cache lines stay in L1 for the rows that share them.
    constexpr std::int64_t kStrip = std::max<std::int64_t>(32, kLineItems);
    const auto* items = reinterpret_cast<const Item*>(bytes);
    auto* tile = reinterpret_cast<Item*>(tileBytes);

    if (along == 1) {
        for (std::int64_t r = 0; r < rows; ++r)
            std::memcpy(tile + r * pitch, items + r * across, count * sizeof(Item));
        return;
    }
    const bool hasSquares = across == 1 && std::min(count, rows) >= kSide<Item>;
    const bool isNarrow = across == 1 && along == rows && rows < kSide<Item>;
    std::int64_t begin = isNarrow ? TransposeNarrow(items, count, rows, tile, pitch) : 0;
    for (; begin < count; begin += kStrip) {
        const std::int64_t end = std::min(count, begin + kStrip);
        // Hardware prefetchers do not follow long strides.
        if (along > kLineItems) {
            for (std::int64_t i = end; i < std::min(count, end + kStrip); ++i) {
                for (std::int64_t r = 0; r < rows; r += kLineItems)
                    hwy::Prefetch(items + i * along + r * across);
                hwy::Prefetch(items + i * along + (rows - 1) * across);
            }
        }
        if (hasSquares) {
            const std::int64_t first = std::min(begin, end - kSide<Item>);
            Transpose(items + first * along, along, end - first, rows, tile + first, pitch);
            continue;
        }
        for (std::int64_t r = 0; r < rows; ++r) {
#pragma GCC unroll 4
            for (std::int64_t i = begin; i < end; ++i)
                std::memcpy(tile + r * pitch + i, items + i * along + r * across, sizeof(Item));
        }
    }
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
