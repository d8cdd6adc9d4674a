// XTensor's getters and setters of one element.
#include <kbest/error.h>
#include <kbest/memory.h>
#include <kbest/xtensor.h>

#include <utility>

#include "element.h"
#include "tensor_access.h"

namespace kbest {
namespace {

// Each Locate gives an element's distance from `data`, in elements.
std::int64_t Locate(const char* op, const XTensor& tensor, std::int64_t offset) {
    if (offset < 0 || offset >= tensor.unitNum) {
        throw InvalidArgument(MakeMessage(op, ": offset ", offset, " is outside the ", tensor.unitNum,
                                          " elements of shape ", tensor.ShapeString()));
    }
    std::int64_t distance = 0;
    for (int dim = tensor.order - 1; dim >= 0; --dim) {
        distance += offset % tensor.dimSize[dim] * tensor.strides[dim];
        offset /= tensor.dimSize[dim];
    }
    return distance;
}

std::int64_t Locate(const char* op, const XTensor& tensor, XTensor::Position position) {
    if (std::cmp_not_equal(position.size(), tensor.order)) {
        throw InvalidArgument(MakeMessage(op, ": got ", position.size(), " coordinates but shape ",
                                          tensor.ShapeString(), " has ", tensor.order, " axes"));
    }
    std::int64_t distance = 0;
    for (int dim = 0; dim < tensor.order; ++dim) {
        const std::int64_t index = position.begin()[dim];
        CheckIndex(op, tensor, dim, index);
        distance += index * tensor.strides[dim];
    }
    return distance;
}

// A floating T is for the floating types, and an integer one for the others.
template <class T, class Where = XTensor::Position>
T Read(const char* op, const XTensor& tensor, Where where) {
    (std::is_integral_v<T> ? CheckInteger : CheckFloating)(op, tensor);
    ElementBytes element{};
    XMemCopy(element.data(), -1, Address(tensor, Locate(op, tensor, where)), tensor.devID, tensor.unitSize,
             StreamOf(tensor));
    const Number value = Decode(tensor.dataType, element.data());
    if constexpr (std::is_integral_v<T>) {
        if (const std::int64_t whole = ToInt64(op, value); !std::in_range<T>(whole))
            throw InvalidArgument(MakeMessage(op, ": ", whole, " does not fit an int; use GetInt64"));
    }
    return static_cast<T>(value);
}

template <class T, class Where = XTensor::Position>
bool Write(const char* op, XTensor& tensor, T value, Where where) {
    (std::is_integral_v<T> ? CheckInteger : CheckFloating)(op, tensor);
    const ElementBytes element = Encode(op, tensor.dataType, value);
    tensor.CheckWritable(op);
    XMemCopy(Address(tensor, Locate(op, tensor, where)), tensor.devID, element.data(), -1, tensor.unitSize,
             StreamOf(tensor));
    return true;
}

}  // namespace

double XTensor::GetDouble(std::int64_t offset) const { return Read<double>("GetDouble", *this, offset); }
double XTensor::GetDouble(Position position) const { return Read<double>("GetDouble", *this, position); }
float XTensor::Get(std::int64_t offset) const { return Read<float>("Get", *this, offset); }
float XTensor::Get0D() const { return Read<float>("Get0D", *this, {}); }
float XTensor::Get1D(std::int64_t i) const { return Read<float>("Get1D", *this, {i}); }
float XTensor::Get2D(std::int64_t i, std::int64_t j) const { return Read<float>("Get2D", *this, {i, j}); }
float XTensor::Get3D(std::int64_t i, std::int64_t j, std::int64_t k) const {
    return Read<float>("Get3D", *this, {i, j, k});
}

bool XTensor::SetDouble(double value, std::int64_t offset) {
    return Write("SetDouble", *this, value, offset);
}
bool XTensor::SetDouble(double value, Position position) {
    return Write("SetDouble", *this, value, position);
}
bool XTensor::Set(float value, std::int64_t offset) { return Write("Set", *this, value, offset); }
bool XTensor::Set0D(float value) { return Write("Set0D", *this, value, {}); }
bool XTensor::Set1D(float value, std::int64_t i) { return Write("Set1D", *this, value, {i}); }
bool XTensor::Set2D(float value, std::int64_t i, std::int64_t j) {
    return Write("Set2D", *this, value, {i, j});
}
bool XTensor::Set3D(float value, std::int64_t i, std::int64_t j, std::int64_t k) {
    return Write("Set3D", *this, value, {i, j, k});
}

std::int64_t XTensor::GetInt64(std::int64_t offset) const {
    return Read<std::int64_t>("GetInt64", *this, offset);
}
std::int64_t XTensor::GetInt64(Position position) const {
    return Read<std::int64_t>("GetInt64", *this, position);
}
int XTensor::GetInt(std::int64_t offset) const { return Read<int>("GetInt", *this, offset); }
int XTensor::Get0DInt() const { return Read<int>("Get0DInt", *this, {}); }
int XTensor::Get1DInt(std::int64_t i) const { return Read<int>("Get1DInt", *this, {i}); }
int XTensor::Get2DInt(std::int64_t i, std::int64_t j) const { return Read<int>("Get2DInt", *this, {i, j}); }
int XTensor::Get3DInt(std::int64_t i, std::int64_t j, std::int64_t k) const {
    return Read<int>("Get3DInt", *this, {i, j, k});
}

bool XTensor::SetInt64(std::int64_t value, std::int64_t offset) {
    return Write("SetInt64", *this, value, offset);
}
bool XTensor::SetInt64(std::int64_t value, Position position) {
    return Write("SetInt64", *this, value, position);
}
bool XTensor::SetInt(int value, std::int64_t offset) { return Write("SetInt", *this, value, offset); }
bool XTensor::Set0DInt(int value) { return Write("Set0DInt", *this, value, {}); }
bool XTensor::Set1DInt(int value, std::int64_t i) { return Write("Set1DInt", *this, value, {i}); }
bool XTensor::Set2DInt(int value, std::int64_t i, std::int64_t j) {
    return Write("Set2DInt", *this, value, {i, j});
}
bool XTensor::Set3DInt(int value, std::int64_t i, std::int64_t j, std::int64_t k) {
    return Write("Set3DInt", *this, value, {i, j, k});
}

}  // namespace kbest
