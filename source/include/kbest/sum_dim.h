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
#include <cstdint>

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
// A template, since `_SumDim(a, b, 0, beta)` would otherwise read its axis 0 as a null `c`.
template <std::convertible_to<Coefficient> Number>
void _SumDim(XTensor* a, const XTensor* b, int n, Number beta) {
    _SumDim(a, b, a, n, beta);
}
inline void SumDim(InputTensor a, InputTensor b, OutputTensor c, int n, Coefficient beta) {
    _SumDim(a.tensor, b.tensor, c.tensor, n, beta);
}
inline XTensor SumDim(InputTensor a, InputTensor b, int n, Coefficient beta) {
    return SumDim(a, b, n, {.beta = beta.value});
}

namespace detail {
XTensor SumDimWithFlag(const XTensor& a, const XTensor& b, int n, std::int64_t inPlace, double beta);
}

// With `inPlace` the sum overwrites the elements of `a`, even a const one, and the result is a view of them.
// An integer in that position is the flag too, and must be 0 or 1.
template <std::integral Flag>
XTensor SumDim(InputTensor a, InputTensor b, int n, Flag inPlace, Coefficient beta = 1) {
    return detail::SumDimWithFlag(*a, *b, n, static_cast<std::int64_t>(inPlace), beta.value);
}

}  // namespace kbest
