// CumSum: the running sums along one axis, of floats, int8, int32 or int64.
//
// The 16-bit floats are summed in float32, and each result is rounded once. The order of the additions is
// fixed by the row's length, so a row's bits depend neither on the run nor on the rest of the tensor, its
// strides or the number of threads. Integers are summed in 64 bits and wrap around, and a narrower output
// gets the low bits.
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

struct CumSumOptions {
    bool isExclusive = false;  // true leaves each item out of its own sum, so that a row starts with 0
    // For an output that the call makes. The default is int64 for integers, and else the input's type.
    std::optional<TENSOR_DATA_TYPE> outputType = {};
    Context context = {};
};

// `b` has a's shape, and may be a strided view or `a` itself. One that is not initialised yet is made from
// the context's pool. It has a's type, or float32 for a 16-bit float, or for an integer int32 or int64
// if that is wider. -order <= dim < order.
void _CumSum(const XTensor* a, XTensor* b, int dim, const CumSumOptions& options = {});
void CumSum(InputTensor a, OutputTensor b, int dim, const CumSumOptions& options = {});
XTensor CumSum(InputTensor a, int dim, const CumSumOptions& options = {});

// In place.
inline void _CumSumMe(XTensor* a, int dim, const CumSumOptions& options = {}) { _CumSum(a, a, dim, options); }
inline void CumSumMe(OutputTensor a, int dim, const CumSumOptions& options = {}) {
    _CumSumMe(a.tensor, dim, options);
}

}  // namespace kbest
