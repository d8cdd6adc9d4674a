// The vector loop of a projection on the host, for the best instruction set at hand.
#pragma once

#include <cstdint>

namespace kbest::project::cpu {

// A tile's sums and its weights fill the 16 registers of AVX2.
inline constexpr int kTileRows = 4;
inline constexpr int kTileWords = 3;

struct Tile {
    const float* hidden[kTileRows];
    const float* weights[kTileWords];
    const char* ahead[kTileWords];  // the next tile's weights, to fetch meanwhile
    std::int64_t aheadBytes;        // of each of their elements
    float sums[kTileRows][kTileWords];
};

using TileKernel = void (*)(Tile& tile, std::int64_t width);

TileKernel ChooseTileKernel();

}  // namespace kbest::project::cpu
