// Numbered rows of any type and strides, for the host and for kernels.
#pragma once

#include <kbest/dtype.h>
#include <kbest/host_device.h>

#include <cstdint>

#include "select/order.h"
#include "topk/problem.h"

namespace kbest::sort {

// One row. The type is a run-time value, so a step that does little for each item is compiled only once.
struct Row {
    void* data;  // of the tensor; null if the call lacks it
    std::int64_t start;
    std::int64_t stride;
    TENSOR_DATA_TYPE type;

    template <class E>
    [[nodiscard]] KBEST_HOST_DEVICE E& At(std::int64_t i) const {
        return static_cast<E*>(data)[start + i * stride];
    }

    // The item's bits, with the sign extended: for an integer, its value.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t Get(std::int64_t i) const {
        if (type == X_INT8) return At<std::int8_t>(i);
        if (type == X_FLOAT16 || type == X_BFLOAT16) return At<std::int16_t>(i);
        if (type == X_FLOAT || type == X_INT) return At<std::int32_t>(i);
        return At<std::int64_t>(i);
    }

    // Stores the low bits that fit, if there is a tensor.
    KBEST_HOST_DEVICE void Set(std::int64_t i, std::int64_t bits) const {
        if (data == nullptr) return;
        if (type == X_INT || type == X_FLOAT) {
            At<std::int32_t>(i) = static_cast<std::int32_t>(bits);
        } else if (type == X_INT64 || type == X_DOUBLE) {
            At<std::int64_t>(i) = bits;
        } else if (type == X_INT8) {
            At<std::int8_t>(i) = static_cast<std::int8_t>(bits);
        } else {
            At<std::int16_t>(i) = static_cast<std::int16_t>(bits);
        }
    }

    // The key of select/order.h.
    [[nodiscard]] KBEST_HOST_DEVICE std::uint64_t Key(std::int64_t i, bool largest) const {
        switch (type) {
            case X_INT8:
                return KeyAs<std::int8_t>(i, largest);
            case X_FLOAT16:
                return KeyAs<Float16>(i, largest);
            case X_BFLOAT16:
                return KeyAs<BFloat16>(i, largest);
            case X_INT:
                return KeyAs<std::int32_t>(i, largest);
            case X_INT64:
                return KeyAs<std::int64_t>(i, largest);
            case X_DOUBLE:
                return KeyAs<double>(i, largest);
            default:
                return KeyAs<float>(i, largest);
        }
    }

    template <class T>
    [[nodiscard]] KBEST_HOST_DEVICE select::Bits<T> KeyAs(std::int64_t i, bool largest) const {
        return select::ToKey<T>(At<select::Bits<T>>(i), largest);
    }

    // The bits of item i, whose key this is. It reads the item only if the key does not tell.
    template <class T>
    [[nodiscard]] KBEST_HOST_DEVICE select::Bits<T> Restore(std::int64_t i, select::Bits<T> key,
                                                            bool largest) const {
        return select::IsAmbiguous<T>(key, largest) ? At<select::Bits<T>>(i)
                                                    : select::FromKey<T>(key, largest);
    }
};

// outer x inner rows of `length` items. The tables of one call agree on `outer` and `inner`.
struct Table {
    void* data = nullptr;  // null for a tensor that the call lacks
    TENSOR_DATA_TYPE type = X_INT;
    std::int64_t outer = 1;
    std::int64_t inner = 1;
    std::int64_t length = 0;
    topk::Strides strides = {};
    std::int64_t first = 0;  // in elements from `data`

    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t RowCount() const { return outer * inner; }

    KBEST_HOST_DEVICE Row operator[](std::int64_t row) const {
        const std::int64_t start =
            inner == 1 ? row * strides.outer : row / inner * strides.outer + row % inner * strides.inner;
        return {data, first + start, strides.along, type};
    }

    // Items [begin, begin + count) of every row.
    [[nodiscard]] Table Slice(std::int64_t begin, std::int64_t count) const {
        return {data, type, outer, inner, count, strides, first + begin * strides.along};
    }
};

}  // namespace kbest::sort
