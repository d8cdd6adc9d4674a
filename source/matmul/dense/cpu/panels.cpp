// Reading weights: from where they lie into panels, and back out of panels.
#include "matmul/dense/cpu/panels.h"

#include <kbest/dtype_traits.h>

#include <cstring>

#include "core/float_runs.h"
#include "core/math/convert.h"

namespace kbest::dense::cpu {
namespace {

template <class T>
void ReadDoubles(const core::Row& row, std::int64_t first, std::int64_t count, T* run) {
    if (std::is_same_v<T, double> && row.stride == 1) {
        std::memcpy(run, row.Address<double>(first), count * sizeof(T));
        return;
    }
    for (std::int64_t i = 0; i < count; ++i) run[i] = static_cast<T>(row.At<double>(first + i));
}

// For outputs that lie side by side, so that an input's weights are already lines.
template <class T>
void CopyLines(const core::Table& matrix, std::int64_t first, std::int64_t count, std::int64_t panels,
               T* lines) {
    constexpr std::int64_t kColumns = kLineBytes / sizeof(T);
    // Each input's weights lie in another page, where the processor does not look ahead by itself.
    constexpr std::int64_t kInputsAhead = 12;
    const bool needsRun = matrix.type != DataTypeOf<T>() || count < panels * kColumns;
    T run[kStripPanels * kColumns] = {};
    for (std::int64_t input = 0; input < matrix.length; ++input) {
        const core::Row row{matrix.data, input * matrix.strides.along, 1, matrix.type};
        const auto* ahead = static_cast<const std::byte*>(
            matrix(first).Bytes(std::min(input + kInputsAhead, matrix.length - 1)));
        for (std::int64_t byte = 0; byte < count * UnitSize(matrix.type); byte += kLineBytes)
            __builtin_prefetch(ahead + byte);
        if (needsRun) ReadRun(row, first, count, run);
        const T* const from = needsRun ? run : row.Address<T>(first);
        for (std::int64_t panel = 0; panel < panels; ++panel)
            std::memcpy(lines + (panel * matrix.length + input) * kColumns, from + panel * kColumns,
                        kLineBytes);
    }
}

// For any strides.
template <class T>
void TransposeLines(const core::Table& matrix, std::int64_t first, std::int64_t count, T* lines) {
    constexpr std::int64_t kColumns = kLineBytes / sizeof(T);
    constexpr std::int64_t kRunItems = 256;
    T runs[kColumns][kRunItems];
    for (std::int64_t column = count; column < kColumns; ++column)
        std::fill_n(runs[column], std::min(kRunItems, matrix.length), T{0});
    for (std::int64_t start = 0; start < matrix.length; start += kRunItems) {
        const std::int64_t items = std::min(kRunItems, matrix.length - start);
        for (std::int64_t column = 0; column < count; ++column)
            ReadRun(matrix(first + column), start, items, runs[column]);
        for (std::int64_t i = 0; i < items; ++i) {
            for (std::int64_t column = 0; column < kColumns; ++column)
                lines[(start + i) * kColumns + column] = runs[column][i];
        }
    }
}

template <class Item, class Widen>
void UnpackItems(const Weight& weight, std::int64_t output, float* row, const Widen& widen) {
    constexpr std::int64_t kWordItems = kWordBytes / sizeof(Item);
    const PanelLayout layout(weight.matrix.type, weight.Inputs());
    for (std::int64_t start = 0; start < weight.Inputs(); start += kBlockDepth * kWordItems) {
        const auto* const items = reinterpret_cast<const Item*>(
            static_cast<const std::byte*>(weight.matrix.data) + layout.Offset(output, start / kWordItems));
        const std::int64_t count = std::min(kBlockDepth * kWordItems, weight.Inputs() - start);
        for (std::int64_t i = 0; i < count; ++i)
            row[start + i] = widen(items[i / kWordItems * kWordItems * kPanelColumns + i % kWordItems]);
    }
}

}  // namespace

void ReadRun(const core::Row& row, std::int64_t first, std::int64_t count, float* run) {
    if (row.type == X_DOUBLE) return ReadDoubles(row, first, count, run);
    core::WidenRun(row.type, row.Bytes(first), row.stride, count, run);
}

void ReadRun(const core::Row& row, std::int64_t first, std::int64_t count, double* run) {
    ReadDoubles(row, first, count, run);
}

template <class T>
void FillPanels(const core::Table& matrix, std::int64_t first, std::int64_t panels, T* lines) {
    constexpr std::int64_t kColumns = kLineBytes / sizeof(T);
    const std::int64_t count = std::clamp<std::int64_t>(matrix.outer - first, 0, panels * kColumns);
    if (matrix.strides.outer == 1 && count > 0) return CopyLines(matrix, first, count, panels, lines);
    for (std::int64_t column = 0; column < panels * kColumns; column += kColumns) {
        TransposeLines(matrix, first + column, std::clamp<std::int64_t>(count - column, 0, kColumns),
                       lines + column * matrix.length);
    }
}

template void FillPanels(const core::Table&, std::int64_t, std::int64_t, float*);
template void FillPanels(const core::Table&, std::int64_t, std::int64_t, double*);

void UnpackRow(const Weight& weight, std::int64_t output, float* row) {
    const auto widen = [](auto item) { return math::Widen(item); };
    if (weight.matrix.type == X_FLOAT) return UnpackItems<float>(weight, output, row, widen);
    if (weight.matrix.type == X_BFLOAT16) return UnpackItems<BFloat16>(weight, output, row, widen);
    UnpackItems<std::int8_t>(weight, output, row, [](std::int8_t item) { return static_cast<float>(item); });
    const float scale = weight.outputScales[output];
    for (std::int64_t i = 0; i < weight.Inputs(); ++i) row[i] *= scale * weight.inputScales[i];
}

}  // namespace kbest::dense::cpu
