// XTensor's life, shape and checks.
#include <kbest/error.h>
#include <kbest/tensor_overlap.h>
#include <kbest/tensor_view.h>
#include <kbest/xtensor.h>

#include <utility>

#include "copy/tensor_copy.h"
#include "tensor_access.h"

namespace kbest {

using detail::TensorAccess;

namespace {

constexpr std::int64_t kNoSizes[kMaxOrder] = {};

XTensor ShapedLike(const XTensor& model) {
    return TensorAccess::Like("XTensor", model, TensorAccess::PlacementOf(model));
}

}  // namespace

XTensor::XTensor(const XTensor* reference)
    : XTensor(ShapedLike(NotNull("XTensor", "the reference", reference))) {}

XTensor::XTensor(int myOrder, int myDevID, XMem* myMem)
    : XTensor(TensorAccess::Describe("XTensor", Shape(myOrder, kNoSizes, "XTensor"), X_FLOAT,
                                     Placement::In(myDevID, myMem))) {}

XTensor::XTensor(int myOrder, SizeArray dims, TENSOR_DATA_TYPE type, float myDenseRatio, int myDevID,
                 XMem* myMem)
    : XTensor(TensorAccess::FromDims("XTensor", myOrder, dims, type, myDenseRatio,
                                     Placement::In(myDevID, myMem))) {}

XTensor::XTensor(const XTensor& other) : XTensor(Clone("XTensor", other, TensorAccess::PlacementOf(other))) {}

XTensor::XTensor(XTensor&& other) noexcept { Swap(other); }

XTensor& XTensor::operator=(const XTensor& other) & {
    if (this != &other) XTensor(other).Swap(*this);
    return *this;
}

XTensor& XTensor::operator=(XTensor&& other) & noexcept {
    XTensor(std::move(other)).Swap(*this);
    return *this;
}

void XTensor::Swap(XTensor& other) noexcept {
    std::swap(data, other.data);
    std::swap(devID, other.devID);
    std::swap(order, other.order);
    std::swap(dimSize, other.dimSize);
    std::swap(strides, other.strides);
    std::swap(dataType, other.dataType);
    std::swap(unitSize, other.unitSize);
    std::swap(unitNum, other.unitNum);
    std::swap(mem, other.mem);
    std::swap(isReadOnly, other.isReadOnly);
    std::swap(storage_, other.storage_);
    std::swap(pool_, other.pool_);
    std::swap(stream_, other.stream_);
}

std::int64_t XTensor::GetDim(int dim) const {
    CheckInitialised("GetDim", *this);
    return dimSize[NormalizeDim("GetDim", dim, GetShape())];
}

Shape XTensor::GetShape() const {
    CheckInitialised("GetShape", *this);
    return {order, dimSize};
}

std::string XTensor::ShapeString() const { return order < 0 ? "[uninitialised]" : GetShape().ToString(); }

bool XTensor::IsContiguous() const {
    if (unitNum == 0) return true;
    std::int64_t expected = 1;
    for (int dim = order - 1; dim >= 0; --dim) {
        if (dimSize[dim] != 1 && strides[dim] != expected) return false;
        expected *= dimSize[dim];
    }
    return true;
}

Context XTensor::GetContext() const { return {.stream = stream_, .mem = pool_.get()}; }

bool XTensor::Resize(int myOrder, SizeArray dims, TENSOR_DATA_TYPE type, float myDenseRatio) {
    *this =
        TensorAccess::FromDims("Resize", myOrder, dims, type, myDenseRatio, TensorAccess::PlacementOf(*this));
    return true;
}

void XTensor::Reshape(const Shape& shape) { *this = ReshapeView(*this, shape); }

void XTensor::ReshapeMerged(int i, int j) {
    if (i < 0) return;
    CheckInitialised("ReshapeMerged", *this);
    if (i < order && j < 0) j = i + 1;
    if (j < i || j >= order) {
        throw InvalidArgument(
            MakeMessage("ReshapeMerged: shape ", ShapeString(), " has no axes ", i, " to ", j));
    }
    std::int64_t sizes[kMaxOrder] = {};
    int merged = 0;
    for (int dim = 0; dim < order; ++dim) {
        if (dim > i && dim <= j) {
            sizes[i] *= dimSize[dim];
        } else {
            sizes[merged++] = dimSize[dim];
        }
    }
    Reshape(merged, sizes);
}

void XTensor::SetDevice(int myDevID, XMem* myMem) {
    const Placement placement = Placement::In(myDevID, myMem);
    if (placement.devID == devID && (myMem == nullptr || myMem == mem)) return;
    if (order >= 0) {
        *this = Clone("SetDevice", *this, placement);
        return;
    }
    // There is nothing to move yet, but Resize will allocate there.
    *this = TensorAccess::Describe("SetDevice", {}, dataType, placement);
    order = -1;
    unitNum = 0;
}

void XTensor::CheckReadable(const char* op, const char* name) const {
    CheckInitialised(op, *this, name);
    if (unitNum == 0) return;
    if (data == nullptr) {
        throw InvalidArgument(
            MakeMessage(op, ": ", name, " has shape ", ShapeString(), " but its data is null"));
    }
    if (const auto excess = reinterpret_cast<std::uintptr_t>(data) & (unitSize - 1U); excess != 0) {
        throw InvalidArgument(MakeMessage(op, ": ", name, " starts ", excess, " bytes past a multiple of ",
                                          unitSize, ", the alignment of ", DataTypeName(dataType)));
    }
}

void XTensor::CheckWritable(const char* op, const char* name) const {
    CheckReadable(op, name);
    if (isReadOnly) {
        throw InvalidArgument(
            MakeMessage(op, ": ", name, " is a read-only view of const memory or of a const tensor"));
    }
    if (OverlapsItself(*this)) {
        throw InvalidArgument(MakeMessage(op, ": ", name, " overlaps itself, having ", LayoutString(*this)));
    }
}

void XTensor::CheckType(const char* op, TENSOR_DATA_TYPE type) const {
    CheckReadable(op);
    if (type == dataType) return;
    throw InvalidArgument(
        MakeMessage(op, ": asked for ", DataTypeName(type), " but the tensor is ", DataTypeName(dataType)));
}

}  // namespace kbest
