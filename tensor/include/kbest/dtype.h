// The element types of a tensor.
#pragma once

#include <cstdint>

namespace kbest {

// The first five have NiuTensor's values.
enum TENSOR_DATA_TYPE {
    X_INT = 0,
    X_INT8 = 1,
    X_FLOAT = 2,
    X_FLOAT16 = 3,
    X_DOUBLE = 4,
    X_BFLOAT16 = 5,
    X_INT64 = 6,
};

// Storage for the 16-bit floats, laid out as CUDA's __half and __nv_bfloat16.
struct Float16 {
    std::uint16_t bits;
};
struct BFloat16 {
    std::uint16_t bits;
};

// Bytes per element.
constexpr int UnitSize(TENSOR_DATA_TYPE type) {
    if (type == X_INT8) return 1;
    if (type == X_FLOAT16 || type == X_BFLOAT16) return 2;
    return type == X_DOUBLE || type == X_INT64 ? 8 : 4;
}

}  // namespace kbest
