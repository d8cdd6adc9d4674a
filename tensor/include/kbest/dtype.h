// The element types of a tensor.
#pragma once

#include <kbest/export.h>
#include <kbest/host_device.h>

#include <cstdint>

namespace KBEST_EXPORT kbest {

// The first five have NiuTensor's values.
enum TENSOR_DATA_TYPE {
    X_INT = 0,
    X_INT8 = 1,
    X_FLOAT = 2,
    X_FLOAT16 = 3,
    X_DOUBLE = 4,
    X_BFLOAT16 = 5,
    X_INT64 = 6,
    X_UINT8 = 7,
    X_INT16 = 8,
    X_UINT16 = 9,
    X_UINT32 = 10,
    X_UINT64 = 11,
    X_BOOL = 12,  // a byte of 0 or 1
};

// Storage for the 16-bit floats, laid out as CUDA's __half and __nv_bfloat16.
struct Float16 {
    std::uint16_t bits;
};
struct BFloat16 {
    std::uint16_t bits;
};

// The one table of types: each one's value, C++ type and name. All that follows, here and in dtype_traits.h,
// is made from it.
#define KBEST_DATA_TYPES(ROW)              \
    ROW(X_INT, std::int32_t, "int32")      \
    ROW(X_INT8, std::int8_t, "int8")       \
    ROW(X_FLOAT, float, "float32")         \
    ROW(X_FLOAT16, Float16, "float16")     \
    ROW(X_DOUBLE, double, "float64")       \
    ROW(X_BFLOAT16, BFloat16, "bfloat16")  \
    ROW(X_INT64, std::int64_t, "int64")    \
    ROW(X_UINT8, std::uint8_t, "uint8")    \
    ROW(X_INT16, std::int16_t, "int16")    \
    ROW(X_UINT16, std::uint16_t, "uint16") \
    ROW(X_UINT32, std::uint32_t, "uint32") \
    ROW(X_UINT64, std::uint64_t, "uint64") \
    ROW(X_BOOL, bool, "bool")

// Bytes per element.
KBEST_HOST_DEVICE constexpr int UnitSize(TENSOR_DATA_TYPE type) {
    // A hex digit for each type. A switch would cost a kernel a jump through a table in memory.
#define KBEST_ROW(value, Type, name) | std::uint64_t{sizeof(Type)} << 4 * (value)
    constexpr std::uint64_t kSizes = 0 KBEST_DATA_TYPES(KBEST_ROW);
#undef KBEST_ROW
    return static_cast<int>(kSizes >> 4 * (type & 15) & 15);
}

}  // namespace kbest
