// Names of the element types, and the ways between a TENSOR_DATA_TYPE and a C++ type.
#pragma once

#include <kbest/dtype.h>

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace kbest {

inline constexpr TENSOR_DATA_TYPE kAllDataTypes[] = {X_INT,    X_INT8,     X_FLOAT, X_FLOAT16,
                                                     X_DOUBLE, X_BFLOAT16, X_INT64};

// "int32", "int8", "float32", "float16", "float64", "bfloat16" or "int64".
const char* DataTypeName(TENSOR_DATA_TYPE type);

constexpr bool IsInteger(TENSOR_DATA_TYPE type) { return type == X_INT || type == X_INT8 || type == X_INT64; }

// The C++ types that a tensor can hold. Both `long` and `long long` count as int64.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, Float16> ||
    std::same_as<T, BFloat16> || std::same_as<T, std::int8_t> ||
    (std::signed_integral<T> && (sizeof(T) == 4 || sizeof(T) == 8));

template <Element T>
constexpr TENSOR_DATA_TYPE DataTypeOf() {
    if (std::is_same_v<T, float>) return X_FLOAT;
    if (std::is_same_v<T, double>) return X_DOUBLE;
    if (std::is_same_v<T, Float16>) return X_FLOAT16;
    if (std::is_same_v<T, BFloat16>) return X_BFLOAT16;
    if (sizeof(T) == 1) return X_INT8;
    return sizeof(T) == 4 ? X_INT : X_INT64;
}

namespace detail {
[[noreturn]] void ThrowUnknownDataType(const char* op, TENSOR_DATA_TYPE type);
}

// Calls `function` with std::type_identity<T>{} for the C++ type T of `type`, and returns its result:
//
//     DispatchDataType(a.dataType, [&]<class T>(std::type_identity<T>) { Run<T>(a); });
template <class Function>
decltype(auto) DispatchDataType(TENSOR_DATA_TYPE type, Function&& function) {
    switch (type) {
        case X_INT:
            return function(std::type_identity<std::int32_t>{});
        case X_INT8:
            return function(std::type_identity<std::int8_t>{});
        case X_FLOAT:
            return function(std::type_identity<float>{});
        case X_FLOAT16:
            return function(std::type_identity<Float16>{});
        case X_DOUBLE:
            return function(std::type_identity<double>{});
        case X_BFLOAT16:
            return function(std::type_identity<BFloat16>{});
        case X_INT64:
            return function(std::type_identity<std::int64_t>{});
    }
    detail::ThrowUnknownDataType("DispatchDataType", type);
}

}  // namespace kbest
