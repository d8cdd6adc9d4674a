// Compiles the kernel for each Highway target, and picks among them at run time.
#include "matmul/project/cpu/kernels.h"

#include "core/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "matmul/project/cpu/kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kbest::project::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void MultiplyTile(Tile& tile, std::int64_t width) {
    constexpr hn::ScalableTag<float> kTag;
    constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(kTag));
    hn::Vec<decltype(kTag)> sums[kTileRows][kTileWords];
    for (auto& row : sums) {
        for (auto& sum : row) sum = hn::Zero(kTag);
    }
    const std::int64_t whole = width / kLanes * kLanes;
    for (std::int64_t i = 0; i < whole; i += kLanes) {
        hn::Vec<decltype(kTag)> weights[kTileWords];
        for (int word = 0; word < kTileWords; ++word) {
            weights[word] = hn::LoadU(kTag, tile.weights[word] + i);
            hwy::Prefetch(tile.ahead[word] + i * tile.aheadBytes);
        }
        for (int row = 0; row < kTileRows; ++row) {
            const auto hidden = hn::LoadU(kTag, tile.hidden[row] + i);
            for (int word = 0; word < kTileWords; ++word)
                sums[row][word] = hn::MulAdd(hidden, weights[word], sums[row][word]);
        }
    }
#pragma GCC unroll 12
    for (int i = 0; i < kTileRows * kTileWords; ++i)
        tile.sums[i / kTileWords][i % kTileWords] =
            hn::GetLane(hn::SumOfLanes(kTag, sums[i / kTileWords][i % kTileWords]));
    for (std::int64_t i = whole; i < width; ++i) {
        for (int row = 0; row < kTileRows; ++row) {
            for (int word = 0; word < kTileWords; ++word)
                tile.sums[row][word] += tile.hidden[row][i] * tile.weights[word][i];
        }
    }
}

TileKernel ChooseTileKernel() { return MultiplyTile; }

}  // namespace kbest::project::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KBEST_DISPATCH_TO_BEST_TARGET(kbest::project::cpu, ChooseTileKernel)
#endif
