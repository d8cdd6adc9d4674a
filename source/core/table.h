// The one description of rows: a tensor as outer x inner rows, in plain numbers that kernels can take.
#pragma once

#include <kbest/dtype.h>
#include <kbest/host_device.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>

namespace kbest::core {

// Item i of row (o, j) lies o * outer + i * along + j * inner elements from the data. A stride may be
// negative, or zero in a tensor that is only read. `along` is 1 where a row has one item, and 0 in a tensor
// with one element for each row. `outer` or `inner` is 0 where that size is 1.
struct Strides {
    std::int64_t outer = 0;
    std::int64_t along = 0;
    std::int64_t inner = 0;

    bool operator==(const Strides&) const = default;
};

// One row. The type is a run-time value, so a step that does little for each item is compiled only once.
struct Row {
    void* data;  // of the tensor; null if the call lacks it
    std::int64_t start;
    std::int64_t stride;
    TENSOR_DATA_TYPE type;

    template <class E>
    [[nodiscard]] KBEST_HOST_DEVICE E* Address(std::int64_t i = 0) const {
        return static_cast<E*>(data) + (start + i * stride);
    }
    template <class E>
    [[nodiscard]] KBEST_HOST_DEVICE E& At(std::int64_t i = 0) const {
        return *Address<E>(i);
    }
    [[nodiscard]] void* Bytes(std::int64_t i) const {
        return static_cast<std::byte*>(data) + (start + i * stride) * UnitSize(type);
    }

    // The item's bits, with the sign extended: for a signed integer, its value.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t Get(std::int64_t i = 0) const {
        const int size = UnitSize(type);
        if (size == 4) return At<std::int32_t>(i);
        if (size == 8) return At<std::int64_t>(i);
        return size == 2 ? At<std::int16_t>(i) : At<std::int8_t>(i);
    }

    // Stores the low bits that fit, if there is a tensor.
    KBEST_HOST_DEVICE void Set(std::int64_t i, std::int64_t bits) const {
        if (data == nullptr) return;
        const int size = UnitSize(type);
        if (size == 4) {
            At<std::int32_t>(i) = static_cast<std::int32_t>(bits);
        } else if (size == 8) {
            At<std::int64_t>(i) = bits;
        } else if (size == 2) {
            At<std::int16_t>(i) = static_cast<std::int16_t>(bits);
        } else {
            At<std::int8_t>(i) = static_cast<std::int8_t>(bits);
        }
    }

    // The same two for a row that is known to be int32 or int64, with one test instead of a chain of them.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t Index(std::int64_t i = 0) const {
        return type == X_INT64 ? At<std::int64_t>(i) : At<std::int32_t>(i);
    }
    KBEST_HOST_DEVICE void SetIndex(std::int64_t i, std::int64_t index) const {
        if (type == X_INT64) {
            At<std::int64_t>(i) = index;
        } else {
            At<std::int32_t>(i) = static_cast<std::int32_t>(index);
        }
    }
};

// outer x inner rows of `length` items. Row (o, j) has the number o * inner + j. In a decoding step these are
// sentences x beams, and a tensor that they share has strides of 0.
struct Table {
    void* data = nullptr;  // null for a tensor that the call lacks; aligned to its element only
    TENSOR_DATA_TYPE type = X_INT;
    std::int64_t outer = 1;
    std::int64_t inner = 1;
    std::int64_t length = 0;
    Strides strides = {};

    // Rows that follow one another with no gap.
    static Table Dense(void* data, TENSOR_DATA_TYPE type, std::int64_t outer, std::int64_t inner,
                       std::int64_t length) {
        return {data, type, outer, inner, length, {inner * length, 1, length}};
    }

    [[nodiscard]] KBEST_HOST_DEVICE bool IsPresent() const { return data != nullptr; }
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t RowCount() const { return outer * inner; }
    // Whether neighbouring rows lie closer together than a row's own items.
    [[nodiscard]] bool IsColumnar() const {
        return inner > 1 && std::abs(strides.inner) < std::abs(strides.along);
    }

    KBEST_HOST_DEVICE Row operator()(std::int64_t o, std::int64_t j = 0) const {
        return {data, o * strides.outer + j * strides.inner, strides.along, type};
    }
    KBEST_HOST_DEVICE Row operator[](std::int64_t row) const {
        const std::int64_t o = inner == 1 ? row : row / inner;
        return (*this)(o, row - o * inner);
    }

    // Items [begin, begin + count) of every row.
    [[nodiscard]] Table Slice(std::int64_t begin, std::int64_t count) const {
        return {IsPresent() ? (*this)(0).Bytes(begin) : nullptr, type, outer, inner, count, strides};
    }
};

}  // namespace kbest::core
