// Items of a row as float, whatever their type, for values that are read one at a time.
#pragma once

#include "core/math/convert.h"
#include "core/table.h"

namespace kbest::core {

// For float32, float16 and bfloat16.
KBEST_HOST_DEVICE inline float FloatAt(const Row& row, std::int64_t i = 0) {
    if (row.type == X_FLOAT16) return math::Widen(row.At<Float16>(i));
    if (row.type == X_BFLOAT16) return math::Widen(row.At<BFloat16>(i));
    return row.At<float>(i);
}

KBEST_HOST_DEVICE inline void SetFloat(const Row& row, std::int64_t i, float value) {
    if (row.type == X_FLOAT16) {
        row.At<Float16>(i) = math::Narrow<Float16>(value);
    } else if (row.type == X_BFLOAT16) {
        row.At<BFloat16>(i) = math::Narrow<BFloat16>(value);
    } else {
        row.At<float>(i) = value;
    }
}

// The types that a caller's framework gives a list of numbers by default, and those three.
inline constexpr TENSOR_DATA_TYPE kNumberTypes[] = {X_FLOAT, X_FLOAT16, X_BFLOAT16, X_DOUBLE, X_INT, X_INT64};

// For kNumberTypes. It rounds as a scalar option does.
KBEST_HOST_DEVICE inline float NumberAt(const Row& row, std::int64_t i = 0) {
    if (row.type == X_DOUBLE) return static_cast<float>(row.At<double>(i));
    return row.type == X_INT || row.type == X_INT64 ? static_cast<float>(row.Index(i)) : FloatAt(row, i);
}

}  // namespace kbest::core
