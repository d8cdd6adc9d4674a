// Copying strided rows into a tile of contiguous ones. Compiled once for each Highway target.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "topk/cpu/selector/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::select::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Transposes a square whose sides are 16 bytes long. Each round is a perfect shuffle of the lines.
template <class Item>
HWY_INLINE void TransposeSquare(const Item* from, std::int64_t fromPitch, Item* to, std::int64_t toPitch) {
    constexpr int kSide = 16 / sizeof(Item);
#if HWY_TARGET == HWY_SCALAR
    for (int i = 0; i < kSide * kSide; ++i) {
        std::memcpy(to + i % kSide * toPitch + i / kSide, from + i / kSide * fromPitch + i % kSide,
                    sizeof(Item));
    }
#else
    const hn::Full128<Item> d;
    // Not std::array, whose constructor is not compiled for the target and so cannot inline a NEON vector's.
    hn::Vec<decltype(d)> lines[kSide];
    hn::Vec<decltype(d)> before[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) lines[i] = hn::LoadU(d, from + i * fromPitch);
#pragma GCC unroll 4
    for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 16
        for (int i = 0; i < kSide; ++i) before[i] = lines[i];
#pragma GCC unroll 8
        for (int i = 0; i < kSide / 2; ++i) {
            lines[2 * i] = hn::InterleaveLower(d, before[i], before[i + kSide / 2]);
            lines[2 * i + 1] = hn::InterleaveUpper(d, before[i], before[i + kSide / 2]);
        }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) hn::StoreU(lines[i], d, to + i * toPitch);
#endif
}

template <class Item>
void GatherTile(const std::byte* bytes, std::int64_t along, std::int64_t across, std::int64_t count,
                std::int64_t rows, std::byte* tileBytes, std::int64_t pitch) {
    constexpr std::int64_t kSide = 16 / sizeof(Item);
    constexpr std::int64_t kLineItems = 64 / sizeof(Item);
    // Items of a row that are copied together. Their cache lines stay in L1 for the rows that share them.
    constexpr std::int64_t kStrip = 32;
    const auto* items = reinterpret_cast<const Item*>(bytes);
    auto* tile = reinterpret_cast<Item*>(tileBytes);
    const std::int64_t squareRows = across == 1 ? rows / kSide * kSide : 0;

    if (along == 1) {
        for (std::int64_t r = 0; r < rows; ++r)
            std::memcpy(tile + r * pitch, items + r * across, count * sizeof(Item));
        return;
    }
    for (std::int64_t begin = 0; begin < count; begin += kStrip) {
        const std::int64_t end = std::min(count, begin + kStrip);
        const std::int64_t squareEnd = end / kSide * kSide;
        // Hardware prefetchers do not follow long strides.
        if (along > kLineItems) {
            for (std::int64_t i = end; i < std::min(count, end + kStrip); ++i) {
                for (std::int64_t r = 0; r < rows; r += kLineItems)
                    hwy::Prefetch(items + i * along + r * across);
                hwy::Prefetch(items + i * along + (rows - 1) * across);
            }
        }
        for (std::int64_t i = begin; i < squareEnd; i += kSide) {
            for (std::int64_t r = 0; r < squareRows; r += kSide) {
                TransposeSquare(items + i * along + r, along, tile + r * pitch + i, pitch);
            }
        }
        for (std::int64_t r = squareEnd == end ? squareRows : 0; r < rows; ++r) {
#pragma GCC unroll 4
            for (std::int64_t i = r < squareRows ? squareEnd : begin; i < end; ++i) {
                std::memcpy(tile + r * pitch + i, items + i * along + r * across, sizeof(Item));
            }
        }
    }
}

}  // namespace kbest::select::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
