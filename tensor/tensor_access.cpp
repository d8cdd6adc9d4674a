#include "tensor_access.h"

#include <kbest/devices.h>

#include <algorithm>

#include "list_string.h"

namespace kbest {

using detail::TensorAccess;

Placement Placement::In(int devID, XMem* mem) {
    if (mem == nullptr) return {std::max(devID, -1), nullptr, nullptr, {}};
    return {std::max(mem->devID, -1), mem, mem->Share(), {}};
}

Placement Placement::On(const char* op, int devID, const Context& context) {
    GDevs.CheckDevice(devID, op);
    Placement placement = In(devID, context.mem == nullptr ? nullptr : &context.GetMem(devID));
    placement.stream = context.stream;
    return placement;
}

Placement TensorAccess::PlacementOf(const XTensor& tensor) {
    return {tensor.devID, tensor.mem, tensor.pool_, tensor.stream_};
}

XTensor TensorAccess::Describe(const char* op, const Shape& shape, TENSOR_DATA_TYPE type,
                               const Placement& placement) {
    if (std::ranges::find(kAllDataTypes, type) == std::end(kAllDataTypes)) ThrowUnknownDataType(op, type);
    GDevs.CheckDevice(placement.devID, op);

    XTensor tensor;
    tensor.devID = placement.devID;
    tensor.mem = placement.mem;
    tensor.pool_ = placement.pool;
    tensor.stream_ = BindStream(placement.devID, placement.stream);
    tensor.dataType = type;
    tensor.unitSize = UnitSize(type);
    tensor.order = shape.Order();
    tensor.unitNum = shape.ElementCount();
    std::int64_t stride = 1;
    for (int dim = tensor.order - 1; dim >= 0; --dim) {
        tensor.dimSize[dim] = shape[dim];
        tensor.strides[dim] = stride;
        stride *= std::max<std::int64_t>(shape[dim], 1);
    }
    return tensor;
}

XTensor TensorAccess::Allocate(const char* op, const Shape& shape, TENSOR_DATA_TYPE type,
                               const Placement& placement) {
    XTensor tensor = Describe(op, shape, type, placement);
    if (tensor.unitNum == 0) return tensor;
    XMem* pool = placement.pool ? placement.pool.get() : GMems.GetMem(placement.devID);
    try {
        tensor.storage_ = pool->AllocShared(tensor.GetDataSizeInChar(), tensor.stream_);
    } catch (const OutOfMemory& error) {
        throw OutOfMemory(
            MakeMessage(op, ": no room for ", DataTypeName(type), ' ', shape.ToString(), ": ", error.what()));
    }
    tensor.data = tensor.storage_.get();
    return tensor;
}

XTensor TensorAccess::FromDims(const char* op, int order, SizeArray dims, TENSOR_DATA_TYPE type,
                               float denseRatio, const Placement& placement) {
    if (denseRatio != 1.0F) {
        throw InvalidArgument(MakeMessage(op, ": denseRatio is ", denseRatio,
                                          " but must be 1, as there are no sparse tensors"));
    }
    std::int64_t sizes[kMaxOrder] = {};
    bool wantsStorage = true;
    // Shape refuses a bad order, null sizes, and a size left negative because it is out of all range.
    if (order <= kMaxOrder && !dims.IsNull()) {
        for (int dim = 0; dim < order; ++dim) {
            const std::int64_t size = dims[dim];
            wantsStorage = wantsStorage && size >= 0;
            sizes[dim] = size < 0 && size >= -kMaxElements ? -size : size;
        }
    }
    const Shape shape(order, dims.IsNull() ? dims : sizes, op);
    return wantsStorage ? Allocate(op, shape, type, placement) : Describe(op, shape, type, placement);
}

XTensor TensorAccess::Like(const char* op, const XTensor& model, const Placement& placement, bool allocate) {
    if (model.order < 0) return {};
    return (allocate ? Allocate : Describe)(op, model.GetShape(), model.dataType, placement);
}

XTensor TensorAccess::Alias(const XTensor& source, std::int64_t distance, const Shape& shape,
                            const std::int64_t* strides) {
    XTensor view;
    view.order = shape.Order();
    view.unitNum = shape.ElementCount();
    std::ranges::copy(shape.Sizes(), view.dimSize);
    std::copy_n(strides, view.order, view.strides);
    view.data = view.unitNum == 0 || source.data == nullptr ? source.data : Address(source, distance);
    view.devID = source.devID;
    view.dataType = source.dataType;
    view.unitSize = source.unitSize;
    view.mem = source.mem;
    view.isReadOnly = source.isReadOnly;
    view.storage_ = source.storage_;
    view.pool_ = source.pool_;
    view.stream_ = source.stream_;
    return view;
}

Stream BindStream(int devID, const Stream& stream) {
    if (devID < 0) return {};
    CUstream_st* handle = stream.HandleFor(devID);
    return stream.DevID() == devID ? stream : Stream::Borrow(devID, handle);
}

void Finish(const Stream& stream) {
    if (stream.DevID() >= 0 && !stream.IsCapturing()) stream.Synchronize();
}

std::string LayoutString(const XTensor& tensor) {
    return MakeMessage("shape ", tensor.ShapeString(), " with strides ",
                       ListString(std::span(tensor.strides, tensor.order)));
}

void CheckInitialised(const char* op, const XTensor& tensor, const char* name) {
    if (tensor.order < 0) throw InvalidArgument(MakeMessage(op, ": ", name, " is not initialised"));
}

void CheckIndex(const char* op, const XTensor& tensor, int dim, std::int64_t index) {
    if (index >= 0 && index < tensor.dimSize[dim]) return;
    throw InvalidArgument(MakeMessage(op, ": index ", index, " is outside the ", tensor.dimSize[dim],
                                      " items along dim ", dim, " of shape ", tensor.ShapeString()));
}

}  // namespace kbest
