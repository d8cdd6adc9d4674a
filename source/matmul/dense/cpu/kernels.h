// The vector loops of Dense on the host, for the best instruction set at hand. Pitches are in bytes.
#pragma once

#include <kbest/activation.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "matmul/dense/cpu/panels.h"

namespace kbest::dense::cpu {

// The rows of inputs that a kernel multiplies, and the rows of sums that it adds to. Both are aligned to a
// cache line, and padded to whole lines and whole strips.
struct TileRows {
    const std::byte* inputs;
    std::int64_t inputPitch;
    std::byte* sums;
    std::int64_t sumPitch;
    bool startsSums;  // whether the sums count as zeros, and are not read
};

// A block of panels. Each sum takes its products in the order of the inputs.
struct PanelBlock {
    const std::byte* lines;
    std::int64_t linePitch;
    std::int64_t panelPitch;
    std::int64_t depth;    // the lines of a panel
    std::int64_t columns;  // the kernel rounds them up to whole panels, and may go on to a whole tile
    // The kernel asks the cache for what lies at this address, and adds the pitch to it for each line that it
    // reads.
    std::uintptr_t ahead = 0;
    std::int64_t aheadPitch = 0;
    // Whether the panels are packed, and no other tile reads them. The kernel may then look ahead by itself.
    bool isStreamed = false;
};

// Runs of weights where they lie, one for each column. Each lane of a vector sums its own products, and the
// lanes are added at the end.
inline constexpr int kRunColumnMultiple = 6;
struct RunBlock {
    const void* const* runs;  // padded to a multiple of kRunColumnMultiple
    std::int64_t depth;       // a multiple of kPanelColumns
    std::int64_t columns;
    // The next block's runs. The kernel asks the cache for those of its tile number `turn`, which is negative
    // for none, and of every `turns` tiles after that.
    const void* const* ahead;
    std::int64_t aheadItemBytes;
    int turn;
    int turns;
};

inline constexpr int kMostTileRows = 6;

// A register tile, compiled for each number of rows up to `rows`.
template <class Block>
struct Tiles {
    int rows;
    int panels;  // that the widest of them reads at once
    std::array<void (*)(const TileRows&, const Block&), kMostTileRows> byRows;  // from 1
};

inline constexpr int kMostOutliers = 16;

struct Outlier {
    float value;
    std::int32_t line;        // in bytes, from a strip's start to its input's line in the first panel
    std::int32_t panelPitch;  // from there to the next panel's
    std::int32_t place;       // of its input in a word
};

// How a row was quantised: an input stands for (its level - zeroLevel) x step. An outlier has the level of
// zero, and is multiplied as a float.
struct RowScale {
    float step;  // NaN if the row is not finite
    std::int32_t zeroLevel;
    float common;  // the row's product with the inputs' means, which is part of every output
    int outlierCount;
    Outlier outliers[kMostOutliers];
};

// What turns a strip's integer sums into floats.
struct StripScales {
    const Weight* weight = nullptr;
    std::int64_t first = 0;  // of its outputs
    const RowScale* rows = nullptr;
};

struct RowRange {
    std::int64_t first;
    std::int64_t count;

    [[nodiscard]] std::int64_t End() const { return first + count; }
};

// output = residualScale x residual + activation(scale x sums + bias), with the gate as in Problem. All rows
// have whole lines.
struct Epilogue {
    std::int64_t columns;
    const float* sums;
    const float* gateSums;  // may be null
    std::int64_t sumStride;
    const float* bias;  // either may be null for zeros
    const float* gateBias;
    float scale;
    Activation activation;
    const float* residual;  // may be null
    std::int64_t residualStride;
    float residualScale;
    float* output;
    std::int64_t outputStride;
    StripScales integers = {};  // if it has a weight, `sums` are still the integers of a whole strip
};

struct Kernels {
    Tiles<PanelBlock> floatPanels, doublePanels, bfloat16Panels, int8Panels;
    bool takesBFloat16Inputs;  // in bfloat16Panels, which otherwise takes floats
    bool mayUseMatrixUnit;     // in place of int8Panels
    Tiles<RunBlock> floatRuns, doubleRuns, float16Runs, bfloat16Runs;

    // Multiplies `row`, which has whole lines and is overwritten, by the inputs' scales and gives it levels.
    void (*quantise)(const Weight& weight, float* row, std::int64_t count, std::uint8_t* levels,
                     RowScale& scale);
    // Turns rows of a strip's integer sums into floats, in place.
    void (*dequantise)(const StripScales& scales, RowRange rows, std::byte* sums);
    void (*finish)(const Epilogue& epilogue, RowRange rows);
};

const Kernels& ChooseKernels();

}  // namespace kbest::dense::cpu
