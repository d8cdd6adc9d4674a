// Reading weights: from where they lie into panels, and back out of panels.
#include "matmul/dense/cpu/panels.h"

#include <kbest/dtype_traits.h>

#include <cstring>

#include "core/float_runs.h"
#include "core/math/convert.h"

namespace kbest::dense::cpu {
namespace {

// For outputs that lie side by side, so that an input's weights are already lines.
template <class T>
void CopyLines(const core::Table& matrix, std::int64_t first, std::int64_t count, std::int64_t panels,
               T* lines) {
    constexpr std::int64_t kColumns = kLineBytes / sizeof(T);
    // Each input's weights lie in another page, where the processor does not look ahead by itself.
    constexpr std::int64_t kInputsAhead = 24;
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

// A square whose rows are 16 bytes long, in the vectors that every 64-bit processor has.
template <class T>
void TransposeSquare(const T* from, std::int64_t fromStride, T* to, std::int64_t toStride) {
    using Vector [[gnu::vector_size(16)]] = T;
    constexpr int kSide = sizeof(Vector) / sizeof(T);
    const auto load = [&](int row) {
        Vector items;
        std::memcpy(&items, from + row * fromStride, sizeof(items));
        return items;
    };
    const auto store = [&](int row, Vector items) {
        std::memcpy(to + row * toStride, &items, sizeof(items));
    };
    const Vector a = load(0), b = load(1);
    if constexpr (kSide == 2) {
        store(0, Vector{a[0], b[0]});
        store(1, Vector{a[1], b[1]});
    } else {
        const Vector c = load(2), d = load(3);
        const Vector abLow{a[0], b[0], a[1], b[1]}, abHigh{a[2], b[2], a[3], b[3]};
        const Vector cdLow{c[0], d[0], c[1], d[1]}, cdHigh{c[2], d[2], c[3], d[3]};
        store(0, Vector{abLow[0], abLow[1], cdLow[0], cdLow[1]});
        store(1, Vector{abLow[2], abLow[3], cdLow[2], cdLow[3]});
        store(2, Vector{abHigh[0], abHigh[1], cdHigh[0], cdHigh[1]});
        store(3, Vector{abHigh[2], abHigh[3], cdHigh[2], cdHigh[3]});
    }
}

// For at most as many rows as a cache line has items. It uses up each line that it reads at once, since rows
// that lie a power of two apart evict one another.
template <class T>
void TransposeBand(const T* from, std::int64_t fromStride, std::int64_t rows, std::int64_t length, T* to,
                   std::int64_t toStride) {
    constexpr std::int64_t kSide = 16 / sizeof(T);
    constexpr std::int64_t kLineItems = kLineBytes / sizeof(T);
    const std::int64_t wholeRows = rows / kSide * kSide;
    const std::int64_t wholeLength = length / kSide * kSide;
    for (std::int64_t start = 0; start < wholeLength; start += kLineItems) {
        for (std::int64_t row = 0; row < wholeRows; row += kSide) {
            // The next band is likely to follow.
            for (std::int64_t next = row; next < row + kSide; ++next)
                Prefetch(from + start, (next + rows) * fromStride * std::int64_t{sizeof(T)}, kLineBytes);
            for (std::int64_t i = start; i < std::min(start + kLineItems, wholeLength); i += kSide)
                TransposeSquare(from + row * fromStride + i, fromStride, to + i * toStride + row, toStride);
        }
    }
    for (std::int64_t row = 0; row < rows; ++row) {
        for (std::int64_t i = row < wholeRows ? wholeLength : 0; i < length; ++i)
            to[i * toStride + row] = from[row * fromStride + i];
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

template <class T>
void ReadRun(const core::Row& row, std::int64_t first, std::int64_t count, T* run) {
    if (row.type == DataTypeOf<T>() && row.stride == 1) {
        std::memcpy(run, row.Address<T>(first), count * sizeof(T));
    } else if (row.type == X_DOUBLE) {
        for (std::int64_t i = 0; i < count; ++i) run[i] = static_cast<T>(row.At<double>(first + i));
    } else if constexpr (std::is_same_v<T, float>) {
        core::WidenRun(row.type, row.Bytes(first), row.stride, count, run);
    }
}

template <class T>
void ReadTransposed(const core::Table& matrix, T* to, std::int64_t toStride) {
    constexpr std::int64_t kBandRows = kLineBytes / sizeof(T);
    constexpr std::int64_t kRunItems = 256;
    const bool isInPlace = matrix.type == DataTypeOf<T>() && matrix.strides.along == 1;
    for (std::int64_t first = 0; first < matrix.outer; first += kBandRows) {
        const std::int64_t rows = std::min(kBandRows, matrix.outer - first);
        if (isInPlace) {
            TransposeBand(matrix(first).template Address<T>(), matrix.strides.outer, rows, matrix.length,
                          to + first, toStride);
            continue;
        }
        for (std::int64_t start = 0; start < matrix.length; start += kRunItems) {
            T runs[kBandRows * kRunItems];
            const std::int64_t items = std::min(kRunItems, matrix.length - start);
            for (std::int64_t row = 0; row < rows; ++row) {
                const core::Row source = matrix(first + row);
                if (source.stride == 1)
                    Prefetch(source.Bytes(start), rows * matrix.strides.outer * UnitSize(matrix.type),
                             items * UnitSize(matrix.type));
                ReadRun(source, start, items, runs + row * kRunItems);
            }
            TransposeBand(runs, kRunItems, rows, items, to + start * toStride + first, toStride);
        }
    }
}

template <class T>
void FillPanels(const core::Table& matrix, std::int64_t first, std::int64_t panels, T* lines) {
    constexpr std::int64_t kColumns = kLineBytes / sizeof(T);
    const std::int64_t count = std::clamp<std::int64_t>(matrix.outer - first, 0, panels * kColumns);
    if (matrix.strides.outer == 1 && count > 0) return CopyLines(matrix, first, count, panels, lines);
    for (std::int64_t column = 0; column < panels * kColumns; column += kColumns) {
        T* const panel = lines + column * matrix.length;
        if (count - column < kColumns) std::fill_n(panel, kColumns * matrix.length, T{0});
        if (column < count)
            ReadTransposed(RowsOf(matrix, first + column, std::min(kColumns, count - column)), panel,
                           kColumns);
    }
}

template void ReadRun(const core::Row&, std::int64_t, std::int64_t, float*);
template void ReadRun(const core::Row&, std::int64_t, std::int64_t, double*);
template void ReadTransposed(const core::Table&, float*, std::int64_t);
template void ReadTransposed(const core::Table&, double*, std::int64_t);
template void FillPanels(const core::Table&, std::int64_t, std::int64_t, float*);
template void FillPanels(const core::Table&, std::int64_t, std::int64_t, double*);

void UnpackRow(const Weight& weight, std::int64_t output, float* row) {
    const auto widen = [](auto item) { return math::Widen(item); };
    if (weight.matrix.type == X_FLOAT) return UnpackItems<float>(weight, output, row, widen);
    if (weight.matrix.type == X_BFLOAT16) return UnpackItems<BFloat16>(weight, output, row, widen);
    UnpackItems<std::int8_t>(weight, output, row, [](std::int8_t item) { return static_cast<float>(item); });
    const float scale = weight.outputScales[output];
    for (std::int64_t i = 0; i < weight.Inputs(); ++i)
        row[i] = row[i] * scale * weight.inputScales[i] +
                 (weight.inputMeans != nullptr ? weight.inputMeans[i] : 0);
}

}  // namespace kbest::dense::cpu
