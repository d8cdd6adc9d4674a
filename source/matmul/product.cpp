#include "matmul/product.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <optional>
#include <utility>

#include "core/arguments.h"

namespace kbest::matmul {
namespace {

using detail::Gemm;

constexpr std::int64_t kMaxInt = std::numeric_limits<int>::max();

struct Matrix {
    explicit Matrix(const XTensor& tensor)
        : rows(tensor.dimSize[tensor.order - 2]),
          columns(tensor.dimSize[tensor.order - 1]),
          rowStride(tensor.strides[tensor.order - 2]),
          columnStride(tensor.strides[tensor.order - 1]) {}

    [[nodiscard]] std::optional<Gemm::Operand> ForBlas() const {
        const auto pitchOf = [](std::int64_t lines, std::int64_t lineStride, std::int64_t length,
                                std::int64_t itemStride) {
            const std::int64_t pitch = lines == 1 ? length : lineStride;
            return (length == 1 || itemStride == 1) && pitch >= length && pitch <= kMaxInt
                       ? static_cast<int>(pitch)
                       : 0;
        };
        if (const int pitch = pitchOf(rows, rowStride, columns, columnStride))
            return Gemm::Operand{.isByRows = true, .pitch = pitch};
        if (const int pitch = pitchOf(columns, columnStride, rows, rowStride))
            return Gemm::Operand{.isByRows = false, .pitch = pitch};
        return std::nullopt;
    }

    std::int64_t rows, columns, rowStride, columnStride;
};

detail::Loop BatchAxes(const XTensor& a, const XTensor& b, const XTensor& c, Pairing pairing) {
    const int firstOfB = pairing == Pairing::kAllPairs ? a.order - 2 : 0;
    detail::Loop loop;
    for (int axis = 0; axis < c.order - 2; ++axis) {
        loop.Add(c.dimSize[axis], {axis < a.order - 2 ? a.strides[axis] : 0,
                                   axis >= firstOfB ? b.strides[axis - firstOfB] : 0, c.strides[axis]});
    }
    loop.Fuse();
    return loop;
}

// Matrices that meet the same `b` and lie row after row make one tall matrix, so that `b` is read once.
void StackRows(detail::Loop& batch, Matrix& a, Matrix& c) {
    for (int i = 0; i < batch.order; ++i) {
        const auto [size, strides] = batch.axes[i];
        const detail::Steps rowStrides = a.rows == 1 ? detail::Steps{strides.first, 0, strides.output}
                                                     : detail::Steps{a.rowStride, 0, c.rowStride};
        if (strides != rowStrides * a.rows || size > kMaxInt / a.rows) continue;
        Matrix tallA = a;
        Matrix tallC = c;
        tallA.rows = tallC.rows = a.rows * size;
        tallA.rowStride = rowStrides.first;
        tallC.rowStride = rowStrides.output;
        if (!tallA.ForBlas() || !tallC.ForBlas()) continue;
        a = tallA;
        c = tallC;
        batch.Remove(i);
        return;
    }
}

// BLAS takes one batch axis, so it gets the longest.
detail::Loop::Axis TakeBatchAxis(detail::Loop& batch) {
    const auto usableSize = [](const detail::Loop::Axis& axis) {
        return axis.size <= kMaxInt ? axis.size : 0;
    };
    const auto* longest = std::ranges::max_element(batch.axes, {}, usableSize);
    return usableSize(*longest) > 1 ? batch.Remove(static_cast<int>(longest - batch.axes))
                                    : detail::Loop::Axis{};
}

Gemm::Type TypeOf(TENSOR_DATA_TYPE type) {
    if (type == X_FLOAT16) return Gemm::Type::kFloat16;
    if (type == X_BFLOAT16) return Gemm::Type::kBFloat16;
    return type == X_DOUBLE ? Gemm::Type::kFloat64 : Gemm::Type::kFloat32;
}

}  // namespace

bool SuitsBlas(const XTensor& tensor) {
    for (int axis = 0; axis < tensor.order - 2; ++axis) {
        if (tensor.dimSize[axis] > 1 && tensor.strides[axis] < 0) return false;
    }
    return Matrix(tensor).ForBlas().has_value();
}

Product::Product(const XTensor& a, const XTensor& b, const XTensor& c, Pairing pairing)
    : repeats(BatchAxes(a, b, c, pairing)), unitSize(c.unitSize) {
    Matrix left(a);
    Matrix result(c);
    StackRows(repeats, left, result);
    const auto [batch, strides] = TakeBatchAxis(repeats);
    const auto operand = [](const Matrix& matrix, void* data, std::int64_t batchStride) {
        Gemm::Operand described = matrix.ForBlas().value();
        described.data = data;
        described.batchStride = batchStride;
        return described;
    };
    gemm = {.type = TypeOf(a.dataType),
            .m = static_cast<int>(result.rows),
            .n = static_cast<int>(result.columns),
            .k = static_cast<int>(left.columns),
            .batch = static_cast<int>(batch),
            .a = operand(left, core::DataOf(a), strides.first),
            .b = operand(Matrix(b), core::DataOf(b), strides.second),
            .c = operand(result, core::DataOf(c), strides.output)};
}

Gemm Product::At(std::int64_t position) const {
    const detail::Steps bytes = repeats.Locate(position) * unitSize;
    Gemm moved = gemm;
    moved.a.data = static_cast<std::byte*>(gemm.a.data) + bytes.first;
    moved.b.data = static_cast<std::byte*>(gemm.b.data) + bytes.second;
    moved.c.data = static_cast<std::byte*>(gemm.c.data) + bytes.output;
    return moved;
}

}  // namespace kbest::matmul
