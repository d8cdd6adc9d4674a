#include "element.h"

#include <kbest/error.h>

#include <cmath>
#include <cstring>

namespace kbest {
namespace {

template <class T>
T Load(const void* element) {
    T value;
    std::memcpy(&value, element, sizeof value);
    return value;
}

template <class T>
ElementBytes BytesOf(T value) {
    ElementBytes element{};
    std::memcpy(element.data(), &value, sizeof value);
    return element;
}

// A whole number shows all of its digits, where a double would round it or take an exponent.
std::string NumberString(Number value) {
    if (value < -0x1p63 || value >= 0x1p64 || value != std::trunc(value)) return MakeMessage(value);
    return value < 0 ? MakeMessage(static_cast<std::int64_t>(value))
                     : MakeMessage(static_cast<std::uint64_t>(value));
}

template <std::integral T>
T ToInteger(const char* op, Number value) {
    using Limits = std::numeric_limits<T>;
    if (value >= Limits::min() && value <= Limits::max() && value == std::trunc(value))
        return static_cast<T>(value);
    throw InvalidArgument(
        MakeMessage(op, ": ", NumberString(value), " does not fit ", DataTypeName(DataTypeOf<T>())));
}

}  // namespace

Number Decode(TENSOR_DATA_TYPE type, const void* element) {
    return DispatchDataType(type, [&]<class T>(std::type_identity<T>) -> Number {
        if constexpr (std::is_class_v<T>) {
            return ToFloat(Load<T>(element));
        } else {
            // A byte of a bool tensor that the caller filled need not be a valid bool.
            return Load<std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>>(element);
        }
    });
}

ElementBytes Encode(const char* op, TENSOR_DATA_TYPE type, Number value) {
    return DispatchDataType(type, [&]<class T>(std::type_identity<T>) {
        if constexpr (std::is_integral_v<T>) {
            return BytesOf(ToInteger<T>(op, value));
        } else if constexpr (std::is_same_v<T, Float16>) {
            return BytesOf(ToFloat16(static_cast<double>(value)));
        } else if constexpr (std::is_same_v<T, BFloat16>) {
            return BytesOf(ToBFloat16(static_cast<double>(value)));
        } else {
            return BytesOf(static_cast<T>(value));
        }
    });
}

std::int64_t ToInt64(const char* op, Number value) { return ToInteger<std::int64_t>(op, value); }

void CheckFloating(const char* op, const XTensor& tensor) {
    tensor.CheckReadable(op);
    if (!IsInteger(tensor.dataType)) return;
    throw InvalidArgument(
        MakeMessage(op, ": the tensor is ", DataTypeName(tensor.dataType), " but must have a floating type"));
}

void CheckInteger(const char* op, const XTensor& tensor) {
    tensor.CheckReadable(op);
    if (IsInteger(tensor.dataType)) return;
    throw InvalidArgument(
        MakeMessage(op, ": the tensor is ", DataTypeName(tensor.dataType), " but must have an integer type"));
}

}  // namespace kbest
