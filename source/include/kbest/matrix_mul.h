// Matrix products over the last two axes: c = alpha * op(a) * op(b) + beta * c, where op may transpose.
//
// The three tensors have one floating type; float16 and bfloat16 are summed in float32. All may be strided
// views, and `c` overlaps neither input. With beta = 0 it is not read, so NaNs in it do no harm. An
// uninitialised `c` is allocated, and counts as zeros.
//
// The first product on a GPU opens cuBLAS, or the file that the environment variable KBEST_CUBLAS names. A
// missing one is an IOError.
#pragma once

#include <kbest/coefficient.h>
#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>

#include <cstddef>

namespace KBEST_EXPORT kbest {

// NiuTensor's values: zero means transposed.
enum MATRIX_TRANS_TYPE { X_TRANS = 0, X_NOTRANS = 1 };

struct MatrixMulOptions {
    double alpha = 1;
    double beta = 0;
    bool allowTF32 = false;  // lets a GPU round float32 inputs to 10 fraction bits, for speed
    Context context = {};
};

// Every matrix of `a` with every matrix of `b`: [p..., m, k] and [q..., k, n] give [p..., q..., m, n].
void _MatrixMul(const XTensor* a, MATRIX_TRANS_TYPE transposedA, const XTensor* b,
                MATRIX_TRANS_TYPE transposedB, XTensor* c, const MatrixMulOptions& options = {});
void MatrixMul(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b, MATRIX_TRANS_TYPE transposedB,
               OutputTensor c, const MatrixMulOptions& options = {});
XTensor MatrixMul(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b, MATRIX_TRANS_TYPE transposedB,
                  const MatrixMulOptions& options = {});

// The matrices in pairs: [p..., m, k] and [p..., k, n] give [p..., m, n].
void _MatrixMulBatched(const XTensor* a, MATRIX_TRANS_TYPE transposedA, const XTensor* b,
                       MATRIX_TRANS_TYPE transposedB, XTensor* c, const MatrixMulOptions& options = {});
void MatrixMulBatched(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                      MATRIX_TRANS_TYPE transposedB, OutputTensor c, const MatrixMulOptions& options = {});
XTensor MatrixMulBatched(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                         MATRIX_TRANS_TYPE transposedB, const MatrixMulOptions& options = {});

// The scratch that the call with the same arguments takes from its context. They make the same checks.
std::size_t MatrixMulScratchBytes(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                                  MATRIX_TRANS_TYPE transposedB, InputTensor c,
                                  const MatrixMulOptions& options = {});
std::size_t MatrixMulBatchedScratchBytes(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                                         MATRIX_TRANS_TYPE transposedB, InputTensor c,
                                         const MatrixMulOptions& options = {});

// With no transposes.
inline void MatrixMul(InputTensor a, InputTensor b, OutputTensor c, const MatrixMulOptions& options = {}) {
    MatrixMul(a, X_NOTRANS, b, X_NOTRANS, c, options);
}
inline XTensor MatrixMul(InputTensor a, InputTensor b, const MatrixMulOptions& options = {}) {
    return MatrixMul(a, X_NOTRANS, b, X_NOTRANS, options);
}
inline void MatrixMulBatched(InputTensor a, InputTensor b, OutputTensor c,
                             const MatrixMulOptions& options = {}) {
    MatrixMulBatched(a, X_NOTRANS, b, X_NOTRANS, c, options);
}
inline XTensor MatrixMulBatched(InputTensor a, InputTensor b, const MatrixMulOptions& options = {}) {
    return MatrixMulBatched(a, X_NOTRANS, b, X_NOTRANS, options);
}

// NiuTensor's forms.
inline void _MatrixMul(const XTensor* a, MATRIX_TRANS_TYPE transposedA, const XTensor* b,
                       MATRIX_TRANS_TYPE transposedB, XTensor* c, Coefficient alpha, Coefficient beta = 0) {
    _MatrixMul(a, transposedA, b, transposedB, c, {.alpha = alpha.value, .beta = beta.value});
}
inline void MatrixMul(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                      MATRIX_TRANS_TYPE transposedB, OutputTensor c, Coefficient alpha,
                      Coefficient beta = 0) {
    _MatrixMul(a.tensor, transposedA, b.tensor, transposedB, c.tensor, alpha, beta);
}
inline XTensor MatrixMul(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                         MATRIX_TRANS_TYPE transposedB, Coefficient alpha) {
    return MatrixMul(a, transposedA, b, transposedB, {.alpha = alpha.value});
}
inline void MatrixMul(InputTensor a, InputTensor b, OutputTensor c, Coefficient alpha) {
    MatrixMul(a, b, c, {.alpha = alpha.value});
}
inline XTensor MatrixMul(InputTensor a, InputTensor b, Coefficient alpha) {
    return MatrixMul(a, b, {.alpha = alpha.value});
}
inline void _MatrixMulBatched(const XTensor* a, MATRIX_TRANS_TYPE transposedA, const XTensor* b,
                              MATRIX_TRANS_TYPE transposedB, XTensor* c, Coefficient alpha,
                              Coefficient beta = 0) {
    _MatrixMulBatched(a, transposedA, b, transposedB, c, {.alpha = alpha.value, .beta = beta.value});
}
inline XTensor MatrixMulBatched(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                                MATRIX_TRANS_TYPE transposedB, Coefficient alpha) {
    return MatrixMulBatched(a, transposedA, b, transposedB, {.alpha = alpha.value});
}
inline XTensor MatrixMulBatched(InputTensor a, InputTensor b, Coefficient alpha) {
    return MatrixMulBatched(a, b, {.alpha = alpha.value});
}

}  // namespace kbest
