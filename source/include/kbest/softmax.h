// Softmax and LogSoftmax along one axis, of any float type. The 16-bit ones are computed in float32.
//
// - The row's maximum is subtracted first, so no offset is too large, and LogSoftmax has no floor.
// - An item of -inf is masked: it gets probability 0, or -inf from LogSoftmax. So does every item of a row
//   that is all -inf.
// - A row with a NaN or +inf is all NaN.
// - A row's bits depend neither on the run nor on the rest of the tensor, its strides or the number of
// threads.
//
// On a GPU a call enqueues its work and returns. A wrong call throws InvalidArgument and writes nothing.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/xtensor.h>

#include <optional>

namespace KBEST_EXPORT kbest {

struct SoftmaxOptions {
    std::optional<TENSOR_DATA_TYPE> outputType =
        {};  // for an output that the call makes; by default the input's
    Context context = {};
};

// `y` has x's shape, and x's type or float32. It may be a strided view or `x` itself. One that is not
// initialised yet is made from the context's pool. -order <= dim < order.
void _Softmax(const XTensor* x, XTensor* y, int dim, const SoftmaxOptions& options = {});
void Softmax(InputTensor x, OutputTensor y, int dim, const SoftmaxOptions& options = {});
XTensor Softmax(InputTensor x, int dim, const SoftmaxOptions& options = {});

void _LogSoftmax(const XTensor* x, XTensor* y, int dim, const SoftmaxOptions& options = {});
void LogSoftmax(InputTensor x, OutputTensor y, int dim, const SoftmaxOptions& options = {});
XTensor LogSoftmax(InputTensor x, int dim, const SoftmaxOptions& options = {});

// In place.
inline void _SoftmaxMe(XTensor* x, int dim, const SoftmaxOptions& options = {}) {
    _Softmax(x, x, dim, options);
}
inline void SoftmaxMe(OutputTensor x, int dim, const SoftmaxOptions& options = {}) {
    _SoftmaxMe(x.tensor, dim, options);
}
inline void _LogSoftmaxMe(XTensor* x, int dim, const SoftmaxOptions& options = {}) {
    _LogSoftmax(x, x, dim, options);
}
inline void LogSoftmaxMe(OutputTensor x, int dim, const SoftmaxOptions& options = {}) {
    _LogSoftmaxMe(x.tensor, dim, options);
}

}  // namespace kbest
