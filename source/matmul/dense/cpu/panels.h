// The CPU's packed layout of weights, which is the same for every instruction set.
//
// A word is what one lane of a dot instruction takes from one output: a float, two bfloat16 or four int8, for
// neighbouring inputs. A panel is a run of cache lines, each with a word for 16 neighbouring outputs. Four
// panels make a strip, which is cut along the inputs into blocks that fit in the level 2 cache. Blocks lie in
// the order in which a product reads them, and are padded with zeros.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/math/integer.h"
#include "core/prefetch.h"
#include "matmul/dense/weight.h"

namespace kbest::dense::cpu {

using core::Prefetch;

inline constexpr std::int64_t kLineBytes = 64;
inline constexpr std::int64_t kWordBytes = 4;
inline constexpr std::int64_t kStripPanels = 4;
inline constexpr std::int64_t kStripBytes = kStripPanels * kLineBytes;
inline constexpr std::int64_t kPanelColumns = kLineBytes / kWordBytes;
inline constexpr std::int64_t kStripColumns = kStripPanels * kPanelColumns;
inline constexpr std::int64_t kBlockDepth = 512;  // in words

// Without VNNI, x86 multiplies bytes into 16-bit sums, and widening those costs as much as making them. So
// the kernel widens once for four products: those of inputs 0, 1, 4 and 5, or 2, 3, 6 and 7, of every eight.
// An output's scale keeps the positive weights of each such quad, and likewise the negative ones, within
// kMostQuadSum. No 16-bit sum can then overflow, and every instruction set finds the same exact sums.
inline constexpr int kMostInputLevel = 254;
inline constexpr int kMostQuadSum = 129;
inline constexpr std::int64_t kMostInt8Inputs = std::int64_t{1} << 18;
static_assert(kMostInputLevel * kMostQuadSum <= INT16_MAX);
static_assert(kMostInt8Inputs / 4 * kMostInputLevel * kMostQuadSum <= INT32_MAX);

// Adding this to a float rounds it to an integer, and leaves that in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

struct PanelLayout {
    PanelLayout(TENSOR_DATA_TYPE type, std::int64_t inputs)
        : depth(type == X_INT8 ? math::RoundUp(inputs, 8) / kWordBytes
                               : math::CeilDiv(inputs * UnitSize(type), kWordBytes)) {}

    // The words of the block that holds `word`.
    [[nodiscard]] std::int64_t BlockDepth(std::int64_t word) const {
        return std::min(kBlockDepth, depth - word / kBlockDepth * kBlockDepth);
    }
    // In bytes.
    [[nodiscard]] std::int64_t Offset(std::int64_t output, std::int64_t word) const {
        const std::int64_t block = output / kStripColumns * depth + word / kBlockDepth * kBlockDepth;
        const std::int64_t line =
            output % kStripColumns / kPanelColumns * BlockDepth(word) + word % kBlockDepth;
        return block * kStripBytes + line * kLineBytes + output % kPanelColumns * kWordBytes;
    }

    std::int64_t depth;  // the words of one output
};

// Packing fewer weights is not worth waking a thread for.
inline constexpr std::int64_t kMinThreadWeights = 1 << 17;

// PackedHostBytes, Pack and ReadRow, for checked matrices on the host.
std::int64_t PanelBytes(std::span<const core::Table> matrices, TENSOR_DATA_TYPE type);
Packed PackPanels(std::span<const core::Table> matrices, TENSOR_DATA_TYPE type, const Context& context,
                  const char* op, std::byte* room);
void UnpackRow(const Weight& weight, std::int64_t output, float* row);

// Items [first, first + count) of a row of any float type and stride, as float, or for float64 also
// as double.
template <class T>
void ReadRun(const core::Row& row, std::int64_t first, std::int64_t count, T* run);

// For tables with an `inner` of 1.
inline core::Table RowsOf(const core::Table& matrix, std::int64_t first, std::int64_t count) {
    return {matrix(first).Bytes(0), matrix.type, count, 1, matrix.length, matrix.strides};
}
inline core::Table Transposed(const core::Table& matrix) {
    return {matrix.data, matrix.type,  matrix.length,
            1,           matrix.outer, {matrix.strides.along, matrix.strides.outer}};
}

// Reads item i of each row, as ReadRun would, into to[i * toStride + row].
template <class T>
void ReadTransposed(const core::Table& matrix, T* to, std::int64_t toStride);

// Writes `panels` panels of float or double, one after another, from the outputs of `matrix` that start at
// `first`. There are at most a strip's, and each has a line for every input.
template <class T>
void FillPanels(const core::Table& matrix, std::int64_t first, std::int64_t panels, T* lines);

}  // namespace kbest::dense::cpu
