// A tensor's elements in the types that reductions, scans and softmax compute in.
#pragma once

#include <kbest/dtype_traits.h>
#include <kbest/host_device.h>

#include <cstdint>
#include <type_traits>

#include "core/math/convert.h"
#include "core/table.h"

namespace kbest::fold {

using core::Table;

// The integers that have kernels here. Maxima of the others go through TopK.
using IntegerTypes = TypeSet<std::int32_t, std::int8_t, std::int64_t>;

constexpr bool HasKernels(TENSOR_DATA_TYPE type) { return !IsInteger(type) || IsIn<IntegerTypes>(type); }

// Each element type is computed in a wide one: float, double or int64.
constexpr TENSOR_DATA_TYPE WideType(TENSOR_DATA_TYPE type) {
    if (IsInteger(type)) return X_INT64;
    return type == X_DOUBLE ? X_DOUBLE : X_FLOAT;
}

using WideTypes = TypeSet<float, double, std::int64_t>;

// The element types that are computed in Wide.
template <class Wide>
using TypesIn =
    std::conditional_t<std::is_same_v<Wide, float>, FloatTypes,
                       std::conditional_t<std::is_integral_v<Wide>, IntegerTypes, TypeSet<double>>>;

// The same for an input, which may also hold integers that are read as doubles.
template <class Wide>
using InputTypesIn =
    std::conditional_t<std::is_same_v<Wide, double>, TypeSet<double, std::int32_t, std::int8_t, std::int64_t>,
                       TypesIn<Wide>>;

template <class Wide, class T>
KBEST_HOST_DEVICE Wide ToWide(T item) {
    if constexpr (std::is_class_v<T>) {
        return math::Widen(item);
    } else {
        return static_cast<Wide>(item);
    }
}

// An integer keeps its low bits.
template <class T, class Wide>
KBEST_HOST_DEVICE T FromWide(Wide value) {
    if constexpr (std::is_class_v<T>) {
        return math::Narrow<T>(value);
    } else {
        return static_cast<T>(value);
    }
}

// Integers wrap around.
template <class Wide>
KBEST_HOST_DEVICE Wide Plus(Wide a, Wide b) {
    if constexpr (std::is_integral_v<Wide>) {
        return static_cast<Wide>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
    } else {
        return a + b;
    }
}

// A row's first element, or its only one.
template <class Wide>
KBEST_HOST_DEVICE Wide ReadWide(const core::Row& row) {
    Wide value{};
    DispatchDataType<TypesIn<Wide>>(
        row.type, [&]<class T>(std::type_identity<T>) { value = ToWide<Wide>(row.At<T>()); });
    return value;
}
template <class Wide>
KBEST_HOST_DEVICE void WriteWide(const core::Row& row, Wide value) {
    DispatchDataType<TypesIn<Wide>>(
        row.type, [&]<class T>(std::type_identity<T>) { row.At<T>() = FromWide<T>(value); });
}

}  // namespace kbest::fold
