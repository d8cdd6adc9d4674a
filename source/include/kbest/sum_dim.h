// SumDim: c = a + beta * b, where the vector b lies along axis n of a, as a bias does.
//
// The three tensors have one floating type; float16 and bfloat16 are added in float32 and rounded once. All
// may be strided views. `c` has a's shape, may be `a` itself, and is allocated if it is uninitialised. With
// beta = 0, `b` is not read. No form takes scratch.
#pragma once

#include <kbest/coefficient.h>
#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>

#include <concepts>

namespace KBEST_EXPORT kbest {

struct SumDimOptions {
    double beta = 1;
    Context context = {};
};

// -order <= n < order. `b` may have any shape with as many elements as that axis, if they are evenly spaced.
void _SumDim(const XTensor* a, const XTensor* b, XTensor* c, int n, const SumDimOptions& options = {});
void SumDim(InputTensor a, InputTensor b, OutputTensor c, int n, const SumDimOptions& options = {});
XTensor SumDim(InputTensor a, InputTensor b, int n, const SumDimOptions& options = {});

// In place.
inline void _SumDim(XTensor* a, const XTensor* b, int n, const SumDimOptions& options = {}) {
    _SumDim(a, b, a, n, options);
}

// NiuTensor's forms.
inline void _SumDim(const XTensor* a, const XTensor* b, XTensor* c, int n, Coefficient beta) {
    _SumDim(a, b, c, n, {.beta = beta.value});
}
inline void _SumDim(XTensor* a, const XTensor* b, int n, Coefficient beta) { _SumDim(a, b, a, n, beta); }
inline void SumDim(InputTensor a, InputTensor b, OutputTensor c, int n, Coefficient beta) {
    _SumDim(a.tensor, b.tensor, c.tensor, n, beta);
}
inline XTensor SumDim(InputTensor a, InputTensor b, int n, Coefficient beta) {
    return SumDim(a, b, n, {.beta = beta.value});
}
// The flag only allows the result to reuse a's memory, and here it never does.
template <std::same_as<bool> Flag>
XTensor SumDim(InputTensor a, InputTensor b, int n, Flag /*inPlace*/, Coefficient beta = 1) {
    return SumDim(a, b, n, beta);
}

}  // namespace kbest
