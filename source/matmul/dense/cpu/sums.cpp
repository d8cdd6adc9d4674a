// Each method goes through the inputs a block at a time. A block's weights stay in the level 2 cache while
// the rows pass them a tile at a time, and those tiles take turns to ask for the next block.
#include "matmul/dense/cpu/sums.h"

#include <kbest/dtype_traits.h>

#include <algorithm>

#include "core/math/integer.h"

namespace kbest::dense::cpu {
namespace {

// Multiplies all rows by a block that meets them `inputOffset` bytes from their start. It calls next(block,
// rows) after each tile.
template <class Block, class Next>
void ForEachTile(const Span& span, const Tiles<Block>& tiles, std::int64_t inputOffset, Block block,
                 const Next& next) {
    TileRows rows = span.rows;
    rows.inputs += inputOffset;
    rows.startsSums = inputOffset == 0;
    for (std::int64_t left = span.rowCount; left > 0;) {
        // The last two tiles share their rows evenly, since a very short one is slow.
        const std::int64_t count =
            left <= tiles.rows ? left : std::min<std::int64_t>(tiles.rows, (left + 1) / 2);
        tiles.byRows[count - 1](rows, block);
        next(block, RowRange{span.rowCount - left, count});
        rows.inputs += count * rows.inputPitch;
        rows.sums += count * rows.sumPitch;
        left -= count;
    }
}

// The same on the matrix unit.
template <class Next>
void ForEachUnitTile(const Span& span, std::int64_t inputOffset, PanelBlock block, const Next& next) {
    const TileRows& all = span.rows;
    for (std::int64_t row = 0; row < span.rowCount; row += MatrixUnit::kRows) {
        const std::int64_t count = std::min(MatrixUnit::kRows, span.rowCount - row);
        MatrixUnit::Multiply({all.inputs + row * all.inputPitch + inputOffset, all.inputPitch,
                              all.sums + row * all.sumPitch, all.sumPitch, inputOffset == 0},
                             count, block);
        next(block, RowRange{row, count});
    }
}

void SumPacked(const Span& span) {
    const core::Table& matrix = span.weight.matrix;
    const Kernels& kernels = span.kernels;
    const bool isWidened = matrix.type == X_BFLOAT16 && !kernels.takesBFloat16Inputs;
    const auto& tiles = matrix.type == X_INT8    ? kernels.int8Panels
                        : matrix.type == X_FLOAT ? kernels.floatPanels
                                                 : kernels.bfloat16Panels;
    const std::int64_t tileCount =
        math::CeilDiv<std::int64_t>(span.rowCount, span.unit.IsOn() ? MatrixUnit::kRows : tiles.rows);
    const PanelLayout layout(matrix.type, matrix.length);
    for (std::int64_t word = 0; word < layout.depth; word += kBlockDepth) {
        const std::int64_t depth = layout.BlockDepth(word);
        const std::byte* const lines =
            static_cast<const std::byte*>(matrix.data) + layout.Offset(span.first, word);
        PanelBlock block{lines, kLineBytes, depth * kLineBytes, depth, span.columns};
        // After the last block comes, in a model, the first of the next product.
        const bool looksAhead = span.looksBeyond || word + depth < layout.depth;
        block.ahead = reinterpret_cast<std::uintptr_t>(lines) + (looksAhead ? depth * kStripBytes : 0);
        block.aheadPitch = looksAhead ? math::CeilDiv(kLineBytes, tileCount) : 0;
        block.isStreamed = tileCount == 1;
        const auto next = [&](PanelBlock& following, RowRange rows) {
            following.ahead += following.aheadPitch * depth * kStripPanels;
            if (word + depth == layout.depth) span.onSums(rows);
        };
        if (span.unit.IsOn()) {
            ForEachUnitTile(span, word * kWordBytes, block, next);
        } else {
            ForEachTile(span, tiles, word * kWordBytes * (isWidened ? 2 : 1), block, next);
        }
    }
}

// Weights that lie input after input are panels already, with their lines far apart. Few rows read them
// there, a few long runs at a time. Many rows do so only if the lines are close, and otherwise earn back a
// copy.
template <class T>
void SumPanels(const Span& span, const Tiles<PanelBlock>& tiles) {
    constexpr std::int64_t kColumns = kStripBytes / sizeof(T);
    constexpr std::int64_t kLineColumns = kLineBytes / sizeof(T);
    // The processor's own look-ahead follows this many runs of memory at once.
    constexpr std::int64_t kFewRowsDepth = 8;
    const core::Table& matrix = span.weight.matrix;
    const std::int64_t tileColumns = tiles.panels * kLineColumns;
    const bool hasLines = matrix.strides.outer == 1 && matrix.type == DataTypeOf<T>();
    const bool isClose = std::abs(matrix.strides.along) <= kColumns;
    const bool staysInPlace = hasLines && (isClose || span.rowCount <= kFewRows);
    const std::int64_t inPlace = staysInPlace ? span.columns / tileColumns * tileColumns : 0;
    const std::int64_t blockDepth = inPlace > 0 && !isClose ? kFewRowsDepth : kBlockDepth;
    const auto multiply = [&](std::int64_t column, std::int64_t input, PanelBlock block) {
        Span part = span;
        part.rows.sums += column * sizeof(T);
        block.ahead = reinterpret_cast<std::uintptr_t>(span.rows.inputs);
        ForEachTile(part, tiles, input * sizeof(T), block, [](PanelBlock&, RowRange) {});
    };
    for (std::int64_t input = 0; input < matrix.length; input += blockDepth) {
        const core::Table block = matrix.Slice(input, std::min(blockDepth, matrix.length - input));
        if (inPlace > 0) {
            multiply(0, input,
                     {static_cast<const std::byte*>(block(span.first).Bytes(0)),
                      block.strides.along * UnitSize(block.type), kLineBytes, block.length, inPlace});
        }
        for (std::int64_t column = inPlace; column < span.columns; column += kColumns) {
            const std::int64_t columns = std::min(kColumns, span.columns - column);
            FillPanels(block, span.first + column, math::RoundUp(columns, tileColumns) / kLineColumns,
                       reinterpret_cast<T*>(span.room));
            multiply(column, input,
                     {span.room, kLineBytes, block.length * kLineBytes, block.length, columns});
        }
    }
}

// Where the runs of a span's columns start. Columns past the last, and bad entries of the shortlist, get a
// run that can be read.
void FindRuns(const Span& span, std::int64_t first, std::int64_t input, const void** runs) {
    const core::Table& matrix = span.weight.matrix;
    const std::int64_t last = (span.shortlist.IsPresent() ? span.shortlist.length : matrix.outer) - 1;
    const auto* const start = static_cast<const std::byte*>(matrix(0).Bytes(input));
    const std::int64_t pitch = matrix.strides.outer * UnitSize(matrix.type);
    for (std::int64_t i = 0; i < math::RoundUp<std::int64_t>(span.columns, kRunColumnMultiple); ++i) {
        const std::int64_t output = OutputAt(span.shortlist, span.weight, std::min(first + i, last));
        runs[i] = start + std::max<std::int64_t>(output, 0) * pitch;
    }
}

// Replaces the runs by dense copies, which zeros pad to `depth`.
template <class T>
void CopyRuns(const Span& span, std::int64_t count, std::int64_t depth, const void** runs) {
    const core::Table& matrix = span.weight.matrix;
    T* copy = reinterpret_cast<T*>(span.room);
    for (std::int64_t i = 0; i < math::RoundUp<std::int64_t>(span.columns, kRunColumnMultiple);
         ++i, copy += depth) {
        ReadRun({const_cast<void*>(runs[i]), 0, matrix.strides.along, matrix.type}, 0, count, copy);
        std::fill(copy + count, copy + depth, T{0});
        runs[i] = copy;
    }
}

template <class T>
void SumRuns(const Span& span, const Tiles<RunBlock>& ownTiles) {
    const core::Table& matrix = span.weight.matrix;
    const bool isHalf = UnitSize(matrix.type) == 2;
    const auto& inPlaceTiles = !isHalf                    ? ownTiles
                               : matrix.type == X_FLOAT16 ? span.kernels.float16Runs
                                                          : span.kernels.bfloat16Runs;
    const bool isDense = matrix.strides.along == 1;
    const int tileCount = static_cast<int>(math::CeilDiv<std::int64_t>(span.rowCount, ownTiles.rows));
    // The inputs that do not fill a line come last, in a block of their own.
    const std::int64_t whole = matrix.length / kPanelColumns * kPanelColumns;
    const std::int64_t blocks =
        std::max<std::int64_t>(1, math::CeilDiv<std::int64_t>(whole, kRunBlockBytes / sizeof(T)));
    const std::int64_t blockDepth = math::RoundUp(math::CeilDiv(whole, blocks), kPanelColumns);

    const void* runs[kRunSpanColumns];
    const void* ahead[kRunSpanColumns];
    for (std::int64_t input = 0, end = 0; input < matrix.length; input = end) {
        end = input < whole ? std::min(input + blockDepth, whole) : matrix.length;
        const std::int64_t depth = math::RoundUp(end - input, kPanelColumns);
        FindRuns(span, span.first, input, runs);
        FindRuns(span, span.first + (end < whole ? 0 : kRunSpanColumns), end < whole ? end : 0, ahead);
        const bool isInPlace = isDense && input < whole && (!isHalf || span.rowCount <= kFewRows);
        if (!isInPlace) CopyRuns<T>(span, end - input, depth, runs);
        ForEachTile(span, isInPlace ? inPlaceTiles : ownTiles, input * sizeof(T),
                    RunBlock{runs, depth, span.columns, ahead, UnitSize(matrix.type),
                             isDense ? 0 : -tileCount, tileCount},
                    [](RunBlock& next, RowRange /*rows*/) { ++next.turn; });
    }
}

}  // namespace

std::int64_t RoomBytes(Method method, const Weight& weight) {
    if (method == Method::kPacked) return 0;
    if (method == Method::kPanels) return std::min(weight.Inputs(), kBlockDepth) * kStripBytes;
    return kRunSpanColumns *
           std::min(math::RoundUp(weight.Inputs(), kPanelColumns) * SumBytes(weight), kRunBlockBytes);
}

void FindSums(Method method, const Span& span) {
    const Kernels& kernels = span.kernels;
    const bool isDouble = span.weight.matrix.type == X_DOUBLE;
    if (method == Method::kPacked) return SumPacked(span);
    if (method == Method::kRuns) {
        isDouble ? SumRuns<double>(span, kernels.doubleRuns) : SumRuns<float>(span, kernels.floatRuns);
    } else {
        isDouble ? SumPanels<double>(span, kernels.doublePanels)
                 : SumPanels<float>(span, kernels.floatPanels);
    }
    span.onSums({0, span.rowCount});
}

}  // namespace kbest::dense::cpu
