// Tensors that copy nothing: over a caller's memory, or over part of another tensor.
#pragma once

#include <kbest/export.h>
#include <kbest/xtensor.h>

#include <cstdint>
#include <initializer_list>
#include <span>
#include <type_traits>

namespace KBEST_EXPORT kbest {

// Borrows contiguous, row-major memory on device `devID`. It must outlive the tensor and its views.
// Const memory gives a read-only tensor.
XTensor WrapTensor(void* data, const Shape& shape, TENSOR_DATA_TYPE type, int devID = -1);
XTensor WrapTensor(const void* data, const Shape& shape, TENSOR_DATA_TYPE type, int devID = -1);
template <class T>
requires Element<std::remove_const_t<T>> XTensor WrapTensor(T* data, const Shape& shape,
                                                            std::same_as<int> auto devID) {
    return WrapTensor(data, shape, DataTypeOf<std::remove_const_t<T>>(), devID);
}
template <class T>
requires Element<std::remove_const_t<T>> XTensor WrapTensor(T* data, const Shape& shape) {
    return WrapTensor(data, shape, -1);
}

// A contiguous tensor with no memory. Only a dry run takes one: see Context::dryRun.
XTensor ShapeOnly(const Shape& shape, TENSOR_DATA_TYPE type = X_FLOAT, int devID = -1);

// A parameter that takes a braced list, or a std::vector, std::array, std::span or array of T.
template <class T>
class ListOf : public std::span<const T> {
public:
    // NOLINTBEGIN(google-explicit-constructor): callers pass plain lists.
    ListOf(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
    template <std::convertible_to<std::span<const T>> Items>
    ListOf(const Items& items) : std::span<const T>(items) {}
    // NOLINTEND(google-explicit-constructor)
};

// The same with one stride for each axis, in elements. `data` points at element (0, ..., 0).
XTensor WrapStrided(void* data, const Shape& shape, ListOf<std::int64_t> strides, TENSOR_DATA_TYPE type,
                    int devID = -1);
XTensor WrapStrided(const void* data, const Shape& shape, ListOf<std::int64_t> strides, TENSOR_DATA_TYPE type,
                    int devID = -1);

// The tensor that a view is made of. A const one gives a read-only view.
struct ViewSource {
    // NOLINTBEGIN(google-explicit-constructor): callers pass plain tensors.
    ViewSource(XTensor& source) : tensor(source), isReadOnly(source.isReadOnly) {}
    ViewSource(XTensor&& source) : ViewSource(source) {}
    ViewSource(const XTensor& source) : tensor(source), isReadOnly(true) {}
    // NOLINTEND(google-explicit-constructor)

    const XTensor& tensor;
    bool isReadOnly;
};

// A view shares its source's storage and keeps it alive. Every `dim` may be negative.

// All of `source`.
XTensor View(ViewSource source);

// Items begin, begin + step, ... along `dim`, stopping before `end`. Nothing wraps around or is clamped:
// 0 <= begin <= end <= n for a positive step, and n > begin >= end >= -1 for a negative one.
XTensor SliceView(ViewSource source, int dim, std::int64_t begin, std::int64_t end, std::int64_t step = 1);

// Item `index` along `dim`, without that axis.
XTensor SelectView(ViewSource source, int dim, std::int64_t index);

XTensor TransposeView(ViewSource source, int dim0, int dim1);

// Axis i of the view is axis dims[i] of the source.
XTensor PermuteView(ViewSource source, ListOf<int> dims);

// The same elements in the same row-major order. It throws if no strides give that; reshape a copy then.
XTensor ReshapeView(ViewSource source, const Shape& shape);

}  // namespace kbest
