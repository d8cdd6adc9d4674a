#include "core/check.h"

#include <algorithm>
#include <cmath>
#include <string>

namespace kbest::core {
namespace {

std::string DeviceName(int devID) { return devID < 0 ? "the CPU" : MakeMessage("GPU ", devID); }

}  // namespace

void CheckFinite(const char* op, const char* name, float value) {
    if (!std::isfinite(value)) Fail(op, name, " is ", value, " but must be finite");
}

void CheckPositive(const char* op, const char* name, float value) {
    if (!std::isfinite(value) || value <= 0) Fail(op, name, " is ", value, " but must be finite and above 0");
}

void CheckType(const char* op, const char* name, TENSOR_DATA_TYPE type, Types types) {
    if (types.empty() || std::ranges::find(types, type) != types.end()) return;
    std::string names = DataTypeName(types.front());
    for (std::size_t i = 1; i < types.size(); ++i)
        names.append(i + 1 < types.size() ? ", " : " or ").append(DataTypeName(types[i]));
    Fail(op, name, " is ", DataTypeName(type), " but must be ", names);
}

void CheckSameType(const char* op, Named a, Named reference) {
    if (a.tensor->dataType == reference.tensor->dataType) return;
    Fail(op, a.name, " is ", DataTypeName(a.tensor->dataType), " but ", reference.name, " is ",
         DataTypeName(reference.tensor->dataType));
}

void CheckShape(const char* op, Named a, const Shape& shape) {
    if (std::ranges::equal(std::span(a.tensor->dimSize, a.tensor->order), shape.Sizes())) return;
    Fail(op, a.name, " has shape ", a.tensor->ShapeString(), " but must have shape ", shape.ToString());
}

void CheckSameDevice(const char* op, const char* a, int devID, const char* owner, int ownDevID) {
    if (std::max(devID, -1) == std::max(ownDevID, -1)) return;
    Fail(op, a, " is on ", DeviceName(devID), " but ", owner, " is on ", DeviceName(ownDevID));
}

void CheckContext(const char* op, const Context& context, const char* name, int devID) {
    if (context.mem != nullptr) CheckSameDevice(op, "the context's pool", context.mem->devID, name, devID);
    if (devID >= 0 && context.stream.DevID() >= 0)
        CheckSameDevice(op, "the context's stream", context.stream.DevID(), name, devID);
}

void CheckTypeOption(const char* op, const char* option, TENSOR_DATA_TYPE wanted, Named output) {
    if (output.tensor == nullptr || output.tensor->dataType == wanted) return;
    Fail(op, option, " is ", DataTypeName(wanted), " but ", output.name, " is ",
         DataTypeName(output.tensor->dataType));
}

bool IsSameView(const XTensor& a, const XTensor& b) {
    if (a.data != b.data || a.order != b.order || a.unitSize != b.unitSize) return false;
    for (int axis = 0; axis < a.order; ++axis) {
        if (a.dimSize[axis] != b.dimSize[axis]) return false;
        if (a.dimSize[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
    }
    return true;
}

}  // namespace kbest::core
