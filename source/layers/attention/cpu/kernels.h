// The vector loops of attention on the host, for the best instruction set at hand.
//
// Each number is summed in one order, whatever tile it lies in. So rows may share tiles in any way, and keep
// their bits.
#pragma once

#include <cstdint>

namespace kbest::attention::cpu {

// The floats in the widest vector. The kernels may touch so many past the end of a row of scores.
inline constexpr int kMostLanes = 16;
// The queries that share each load of a key or a value.
inline constexpr int kTileQueries = 4;
inline constexpr int kTilePositions = 32;

// Some queries and some neighbouring positions, for each of several key heads.
struct Tile {
    // Where each position's first head lies. The last address is repeated up to a multiple of kMostLanes.
    const void* positions[kTilePositions];
    int positionCount;
    int width;  // of a head, in whole vectors
    int keyHeads;
    int queries;      // of each key head
    int headQueries;  // from one key head's first query to the next one's

    float* vectors;  // one of `width` for each query: the query itself, or its sum of values
    float* scores;   // a row for each query, which starts at the tile's first position
    std::int64_t scoreStride;

    // If it is not null, the kernel meanwhile asks the cache for what this tile will read.
    const Tile* next = nullptr;
};

// A term of each score by its distance. The entries at `least` and `most` serve all distances beyond them,
// and are repeated kMostLanes times outwards.
struct Terms {
    const float* atLeast = nullptr;  // null for no terms
    int least = 0;
    int most = 0;
};

// For keys and values of one type. Widening is exact, so the type changes no bit of a result.
struct TileKernels {
    void (*score)(const Tile& tile);  // scores = vectors . keys
    void (*mix)(const Tile& tile);    // vectors += scores x values
};

struct Kernels {
    int lanes;
    // to = from x factor. The two may be the same.
    void (*scale)(const float* from, int count, float factor, float* to);
    TileKernels onFloats, onBFloat16s;
    // Adds its term to each score, of which the first is at `distance`, and returns the greatest.
    float (*addTerms)(float* scores, int count, const Terms& terms, std::int64_t distance);
    // Replaces each score by e^(score - greatest), and returns their sum.
    float (*weigh)(float* scores, int count, float greatest);
};

const Kernels& ChooseKernels();

}  // namespace kbest::attention::cpu
