#include <kbest/error.h>
#include <kbest/tensor_share.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "list_string.h"
#include "tensor_access.h"

namespace kbest {
namespace {

using detail::TensorAccess;
using Axes = std::array<std::int64_t, kMaxOrder>;

XTensor Wrap(const char* op, const void* data, bool isReadOnly, const Shape& shape, TENSOR_DATA_TYPE type,
             int devID) {
    XTensor tensor = TensorAccess::Describe(op, shape, type, Placement::In(devID, nullptr));
    tensor.data =
        const_cast<void*>(data);  // NOLINT(cppcoreguidelines-pro-type-const-cast): isReadOnly guards it
    tensor.isReadOnly = isReadOnly;
    tensor.CheckReadable(op);
    return tensor;
}

XTensor WithStrides(XTensor tensor, std::span<const std::int64_t> strides) {
    if (std::ssize(strides) != tensor.order) {
        throw InvalidArgument(MakeMessage("WrapStrided: got strides ", ListString(strides), " but shape ",
                                          tensor.ShapeString(), " needs ", tensor.order));
    }
    std::ranges::copy(strides, tensor.strides);
    std::int64_t room = kMaxElements;
    for (int dim = 0; dim < tensor.order; ++dim) {
        const std::int64_t steps = tensor.dimSize[dim] - 1;
        if (steps <= 0) continue;
        if (strides[dim] > room / steps || strides[dim] < -room / steps) {
            throw InvalidArgument(MakeMessage("WrapStrided: ", LayoutString(tensor),
                                              " spans more than the limit of 2^57 elements"));
        }
        room -= std::abs(strides[dim]) * steps;
    }
    return tensor;
}

Shape ShapeOf(const char* op, const XTensor& tensor) {
    CheckInitialised(op, tensor);
    return tensor.GetShape();
}

XTensor MakeView(ViewSource source, std::int64_t distance, const Shape& shape, const std::int64_t* strides) {
    XTensor view = TensorAccess::Alias(source.tensor, distance, shape, strides);
    view.isReadOnly = source.isReadOnly;
    return view;
}

// A view whose axes are these axes of the source.
XTensor PickAxes(ViewSource source, std::int64_t distance, std::span<const int> dims) {
    Axes sizes{};
    Axes strides{};
    for (std::size_t i = 0; i < dims.size(); ++i) {
        sizes[i] = source.tensor.dimSize[dims[i]];
        strides[i] = source.tensor.strides[dims[i]];
    }
    return MakeView(source, distance, Shape(static_cast<int>(dims.size()), sizes.data()), strides.data());
}

std::array<int, kMaxOrder> AxesInOrder() {
    std::array<int, kMaxOrder> dims{};
    std::iota(dims.begin(), dims.end(), 0);
    return dims;
}

// From the last axis back, each new axis takes its items from a run of old axes that step as one.
bool FindStrides(const XTensor& tensor, const Shape& shape, Axes& strides) {
    int oldDim = tensor.order;
    std::int64_t runItems = 1;
    std::int64_t runStride = 1;
    for (int dim = shape.Order() - 1; dim >= 0; --dim) {
        const std::int64_t size = std::max<std::int64_t>(shape[dim], 1);
        while (tensor.unitNum > 0 && runItems % size != 0) {
            --oldDim;  // one is left, as the two shapes have equally many elements
            if (tensor.dimSize[oldDim] == 1) continue;
            if (runItems == 1) runStride = tensor.strides[oldDim];
            if (tensor.strides[oldDim] != runStride * runItems) return false;
            runItems *= tensor.dimSize[oldDim];
        }
        strides[dim] = runStride;
        runStride *= size;
        runItems /= size;
    }
    return true;
}

}  // namespace

XTensor WrapTensor(void* data, const Shape& shape, TENSOR_DATA_TYPE type, int devID) {
    return Wrap("WrapTensor", data, false, shape, type, devID);
}

XTensor WrapTensor(const void* data, const Shape& shape, TENSOR_DATA_TYPE type, int devID) {
    return Wrap("WrapTensor", data, true, shape, type, devID);
}

XTensor ShareTensor(const std::shared_ptr<const void>& data, const Shape& shape, TENSOR_DATA_TYPE type,
                    int devID) {
    XTensor tensor = Wrap("ShareTensor", data.get(), true, shape, type, devID);
    TensorAccess::SetStorage(tensor, std::const_pointer_cast<void>(data));
    return tensor;
}

XTensor ShapeOnly(const Shape& shape, TENSOR_DATA_TYPE type, int devID) {
    return TensorAccess::Describe("ShapeOnly", shape, type, Placement::In(devID, nullptr));
}

XTensor WrapStrided(void* data, const Shape& shape, ListOf<std::int64_t> strides, TENSOR_DATA_TYPE type,
                    int devID) {
    return WithStrides(Wrap("WrapStrided", data, false, shape, type, devID), strides);
}

XTensor WrapStrided(const void* data, const Shape& shape, ListOf<std::int64_t> strides, TENSOR_DATA_TYPE type,
                    int devID) {
    return WithStrides(Wrap("WrapStrided", data, true, shape, type, devID), strides);
}

XTensor View(ViewSource source) {
    return MakeView(source, 0, ShapeOf("View", source.tensor), source.tensor.strides);
}

XTensor SliceView(ViewSource source, int dim, std::int64_t begin, std::int64_t end, std::int64_t step) {
    const XTensor& tensor = source.tensor;
    const Shape shape = ShapeOf("SliceView", tensor);
    const int axis = NormalizeDim("SliceView", dim, shape);
    const std::int64_t n = shape[axis];
    if (step == 0) throw InvalidArgument("SliceView: the step must not be 0");
    const bool fits =
        step > 0 ? 0 <= begin && begin <= end && end <= n : n > begin && begin >= end && end >= -1;
    if (!fits) {
        throw InvalidArgument(MakeMessage("SliceView: ", begin, " to ", end, " by ", step,
                                          " does not fit the ", n, " items along dim ", dim, " of shape ",
                                          shape.ToString()));
    }

    const std::int64_t last = step > 0 ? end - 1 : end + 1;
    const std::int64_t count = begin == end ? 0 : (last - begin) / step + 1;
    Axes strides{};
    std::copy_n(tensor.strides, tensor.order, strides.begin());
    if (count > 1) strides[axis] *= step;
    return MakeView(source, count == 0 ? 0 : begin * tensor.strides[axis], shape.With(axis, count),
                    strides.data());
}

XTensor SelectView(ViewSource source, int dim, std::int64_t index) {
    const XTensor& tensor = source.tensor;
    const int axis = NormalizeDim("SelectView", dim, ShapeOf("SelectView", tensor));
    CheckIndex("SelectView", tensor, axis, index);
    std::array dims = AxesInOrder();
    std::shift_left(dims.begin() + axis, dims.end(), 1);
    return PickAxes(source, index * tensor.strides[axis], std::span(dims).first(tensor.order - 1));
}

XTensor TransposeView(ViewSource source, int dim0, int dim1) {
    constexpr const char* kOp = "TransposeView";
    const Shape shape = ShapeOf(kOp, source.tensor);
    std::array dims = AxesInOrder();
    std::swap(dims[NormalizeDim(kOp, dim0, shape)], dims[NormalizeDim(kOp, dim1, shape)]);
    return PickAxes(source, 0, std::span(dims).first(shape.Order()));
}

XTensor PermuteView(ViewSource source, ListOf<int> dims) {
    const Shape shape = ShapeOf("PermuteView", source.tensor);
    std::array<int, kMaxOrder> axes{};
    bool isPermutation = std::ssize(dims) == shape.Order();
    for (std::size_t i = 0; isPermutation && i < dims.size(); ++i) {
        axes[i] = NormalizeDim("PermuteView", dims[i], shape);
        isPermutation = std::count(axes.begin(), axes.begin() + i, axes[i]) == 0;
    }
    if (!isPermutation) {
        throw InvalidArgument(MakeMessage("PermuteView: dims ", ListString(dims),
                                          " must name each axis of shape ", shape.ToString(), " once"));
    }
    return PickAxes(source, 0, std::span(axes).first(dims.size()));
}

XTensor ReshapeView(ViewSource source, const Shape& shape) {
    const XTensor& tensor = source.tensor;
    CheckInitialised("Reshape", tensor);
    if (shape.ElementCount() != tensor.unitNum) {
        throw InvalidArgument(MakeMessage("Reshape: shape ", shape.ToString(), " has ", shape.ElementCount(),
                                          " elements but shape ", tensor.ShapeString(), " has ",
                                          tensor.unitNum));
    }
    Axes strides{};
    if (!FindStrides(tensor, shape, strides)) {
        throw InvalidArgument(MakeMessage("Reshape: ", LayoutString(tensor), " has no view of shape ",
                                          shape.ToString(), "; reshape a copy"));
    }
    return MakeView(source, 0, shape, strides.data());
}

}  // namespace kbest
