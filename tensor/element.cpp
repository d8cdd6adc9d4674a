#include "element.h"

#include <kbest/error.h>

#include <cmath>
#include <cstring>
#include <utility>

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

[[noreturn]] void ThrowMisfit(const char* op, TENSOR_DATA_TYPE type, auto value) {
    throw InvalidArgument(MakeMessage(op, ": ", value, " does not fit ", DataTypeName(type)));
}

template <class T>
ElementBytes NarrowInteger(const char* op, std::int64_t value) {
    if (!std::in_range<T>(value)) ThrowMisfit(op, DataTypeOf<T>(), value);
    return BytesOf(static_cast<T>(value));
}

ElementBytes RoundReal(TENSOR_DATA_TYPE type, double value) {
    if (type == X_FLOAT16) return BytesOf(ToFloat16(value));
    if (type == X_BFLOAT16) return BytesOf(ToBFloat16(value));
    return type == X_FLOAT ? BytesOf(static_cast<float>(value)) : BytesOf(value);
}

}  // namespace

double DecodeReal(TENSOR_DATA_TYPE type, const void* element) {
    if (type == X_FLOAT16) return ToFloat(Load<Float16>(element));
    if (type == X_BFLOAT16) return ToFloat(Load<BFloat16>(element));
    return type == X_FLOAT ? Load<float>(element) : Load<double>(element);
}

std::int64_t DecodeInteger(TENSOR_DATA_TYPE type, const void* element) {
    if (type == X_INT8) return Load<std::int8_t>(element);
    return type == X_INT ? Load<std::int32_t>(element) : Load<std::int64_t>(element);
}

ElementBytes EncodeReal(const char* op, TENSOR_DATA_TYPE type, double value) {
    if (!IsInteger(type)) return RoundReal(type, value);
    const bool isInt64 = value >= -0x1p63 && value < 0x1p63 && value == std::trunc(value);
    if (!isInt64) ThrowMisfit(op, type, value);
    return EncodeInteger(op, type, static_cast<std::int64_t>(value));
}

ElementBytes EncodeInteger(const char* op, TENSOR_DATA_TYPE type, std::int64_t value) {
    if (type == X_INT8) return NarrowInteger<std::int8_t>(op, value);
    if (type == X_INT) return NarrowInteger<std::int32_t>(op, value);
    return type == X_INT64 ? BytesOf(value) : RoundReal(type, static_cast<double>(value));
}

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
