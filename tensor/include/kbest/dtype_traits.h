// Names of the element types, and the ways between a TENSOR_DATA_TYPE and a C++ type.
#pragma once

#include <kbest/dtype.h>
#include <kbest/export.h>

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace KBEST_EXPORT kbest {

#define KBEST_ROW(value, Type, name) value,
inline constexpr TENSOR_DATA_TYPE kAllDataTypes[] = {KBEST_DATA_TYPES(KBEST_ROW)};
#undef KBEST_ROW

// Such as "int32" or "bfloat16".
const char* DataTypeName(TENSOR_DATA_TYPE type);

// Some of the C++ types that a tensor can hold.
template <class... Types>
struct TypeSet {};

namespace detail {

template <class Ignored, class... Types>
using TypeSetAfter = TypeSet<Types...>;

// -1 for a type that is not in the table.
template <class T>
inline constexpr int kValueOfType = -1;
#define KBEST_ROW(value, Type, name) \
    template <>                      \
    inline constexpr int kValueOfType<Type> = value;
KBEST_DATA_TYPES(KBEST_ROW)
#undef KBEST_ROW
// std::int64_t is `long` or `long long`, and the other one counts too.
template <std::signed_integral T>
requires(sizeof(T) == 8) inline constexpr int kValueOfType<T> = X_INT64;
template <std::unsigned_integral T>
requires(sizeof(T) == 8) inline constexpr int kValueOfType<T> = X_UINT64;

[[noreturn]] void ThrowUnknownDataType(const char* op, TENSOR_DATA_TYPE type);
[[noreturn]] void ThrowUnexpectedDataType(TENSOR_DATA_TYPE type);

#ifdef __CUDACC__
#pragma nv_exec_check_disable  // `function` may be for the host alone, or for kernels alone
#endif
template <class First, class... Rest, class Function>
KBEST_HOST_DEVICE decltype(auto) Dispatch(TypeSet<First, Rest...>, [[maybe_unused]] TENSOR_DATA_TYPE type,
                                          Function& function) {
    if constexpr (sizeof...(Rest) > 0) {
        if (type != kValueOfType<First>) return Dispatch(TypeSet<Rest...>{}, type, function);
    } else {
#ifndef __CUDA_ARCH__
        if (type != kValueOfType<First>) ThrowUnexpectedDataType(type);
#endif
    }
    return function(std::type_identity<First>{});
}

}  // namespace detail

#define KBEST_ROW(value, Type, name) , Type
using AllTypes = detail::TypeSetAfter<void KBEST_DATA_TYPES(KBEST_ROW)>;
#undef KBEST_ROW

// The types that are computed in float.
using FloatTypes = TypeSet<Float16, BFloat16, float>;

namespace detail {
template <class... Types>
constexpr bool IsAmong(TypeSet<Types...>, TENSOR_DATA_TYPE type) {
    return ((type == kValueOfType<Types>) || ...);
}
}  // namespace detail

template <class Set>
constexpr bool IsIn(TENSOR_DATA_TYPE type) {
    return detail::IsAmong(Set{}, type);
}

// bool counts as an unsigned integer.
KBEST_HOST_DEVICE constexpr bool IsUnsigned(TENSOR_DATA_TYPE type) {
#define KBEST_ROW(value, Type, name) || (type == (value) && std::is_unsigned_v<Type>)
    return false KBEST_DATA_TYPES(KBEST_ROW);
#undef KBEST_ROW
}

constexpr bool IsInteger(TENSOR_DATA_TYPE type) {
#define KBEST_ROW(value, Type, name) || (type == (value) && std::is_integral_v<Type>)
    return false KBEST_DATA_TYPES(KBEST_ROW);
#undef KBEST_ROW
}

// The C++ types that a tensor can hold.
template <class T>
concept Element = detail::kValueOfType<T>
>= 0;

template <Element T>
constexpr TENSOR_DATA_TYPE DataTypeOf() {
    return static_cast<TENSOR_DATA_TYPE>(detail::kValueOfType<T>);
}

// Calls `function` with std::type_identity<T>{} for the C++ type T of `type`, and returns its result:
//
//     DispatchDataType(a.dataType, [&]<class T>(std::type_identity<T>) { Run<T>(a); });
//
// With a smaller Set, only its types are compiled. Any other throws on the host, and must not reach a kernel.
template <class Set = AllTypes, class Function>
KBEST_HOST_DEVICE decltype(auto) DispatchDataType(TENSOR_DATA_TYPE type, Function&& function) {
    return detail::Dispatch(Set{}, type, function);
}

}  // namespace kbest
