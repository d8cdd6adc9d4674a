// The front of MatrixMul and MatrixMulBatched.
#include <kbest/matrix_mul.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <limits>
#include <string>

#include "core/arguments.h"
#include "matmul/stage.h"
#include "pointwise/sum_dim/problem.h"

namespace kbest {
namespace matmul {
namespace {

struct Factor {
    const XTensor* tensor;
    MATRIX_TRANS_TYPE transposed;

    [[nodiscard]] std::string Text() const {
        return tensor->ShapeString() + (transposed == X_TRANS ? " transposed" : "");
    }
};

// Checks a factor, and returns a view of it with the transpose applied.
XTensor ViewOf(const core::Arguments& call, Factor factor, const char* name) {
    const XTensor& tensor = *factor.tensor;
    constexpr std::int64_t kMaxSize = std::numeric_limits<int>::max();
    if (tensor.order < 2) call.Fail(name, " has shape ", tensor.ShapeString(), " but needs at least 2 axes");
    if (std::max(tensor.GetDim(-1), tensor.GetDim(-2)) > kMaxSize) {
        call.Fail(name, " has shape ", tensor.ShapeString(), " but a matrix has at most ", kMaxSize,
                  " rows and columns");
    }
    return factor.transposed == X_TRANS ? TransposeView(tensor, -1, -2) : View(tensor);
}

// The shape of a * b. If the two do not fit, it calls fail(why...), which throws.
template <class Fail>
Shape ProductShape(const char* op, Pairing pairing, const XTensor& a, const XTensor& b, const Fail& fail) {
    if (a.GetDim(-1) != b.GetDim(-2))
        fail("the inner sizes are ", a.GetDim(-1), " and ", b.GetDim(-2), " but must be equal");
    std::int64_t sizes[kMaxOrder] = {};
    std::int64_t* end = std::copy_n(a.dimSize, a.order - 2, sizes);
    if (pairing == Pairing::kAllPairs) {
        const int order = a.order + b.order - 2;
        if (order > kMaxOrder) fail("the result has ", order, " axes but the limit is ", kMaxOrder);
        end = std::copy_n(b.dimSize, b.order - 2, end);
    } else if (!std::equal(sizes, end, b.dimSize, b.dimSize + b.order - 2)) {
        fail("the axes before the last two must be equal");
    }
    *end++ = a.GetDim(-2);
    *end++ = b.GetDim(-1);
    return {static_cast<int>(end - sizes), sizes, op};
}

// c = beta * c, which is all that is left of a product with no terms.
void Scale(const core::Stages& stages, const XTensor& c, double beta) {
    if (beta == 1) return;
    const bool readsC = beta != 0;
    detail::Loop loop;
    for (int axis = 0; axis < c.order; ++axis)
        loop.Add(c.dimSize[axis], {0, readsC ? c.strides[axis] : 0, c.strides[axis]});
    loop.Fuse();
    sum_dim::Add(stages, loop, {c.dataType, nullptr, readsC ? c.data : nullptr, c.data, beta});
}

// An uninitialised output is allocated.
void Run(Pairing pairing, Factor a, Factor b, XTensor* c, const MatrixMulOptions& options) {
    core::Arguments call(pairing == Pairing::kAllPairs ? "MatrixMul" : "MatrixMulBatched",
                         {a.tensor, "the first input"}, options.context, core::kRealTypes);
    const core::Named second{b.tensor, "the second input"};
    call.Read(second);
    const XTensor left = ViewOf(call, a, call.First().name);
    const XTensor right = ViewOf(call, b, second.name);
    core::CheckSameType(call.Op(), second, call.First());
    const Shape shape = ProductShape(call.Op(), pairing, left, right, [&](const auto&... why) {
        call.Fail("cannot multiply ", a.Text(), " by ", b.Text(), ": ", why...);
    });
    const core::Target output = core::NewIfEmpty(c);
    call.OutputLikeFirst(output, core::kOutputName, shape);
    if (c->unitNum == 0) return;

    const double beta = output.isNew ? 0 : options.beta;
    core::Stages::Run(call, [&](core::Stages& stages) {
        if (left.GetDim(-1) == 0 || options.alpha == 0) return Scale(stages, *c, beta);
        Multiply(stages, left, right, *c, pairing,
                 {.alpha = options.alpha, .beta = beta, .allowTF32 = options.allowTF32});
    });
}

XTensor NewProduct(Pairing pairing, Factor a, Factor b, const MatrixMulOptions& options) {
    XTensor c;
    Run(pairing, a, b, &c, options);
    return c;
}

std::size_t ScratchBytes(Pairing pairing, Factor a, Factor b, const XTensor& c,
                         const MatrixMulOptions& options) {
    // Nothing is written, and the caller's own tensor stays uninitialised if it is.
    XTensor output = c.order < 0 ? XTensor() : View(const_cast<XTensor&>(c));
    return detail::ScratchBytesOf(options, [&](const auto& dry) { Run(pairing, a, b, &output, dry); });
}

}  // namespace
}  // namespace matmul

using matmul::Pairing;

void _MatrixMul(const XTensor* a, MATRIX_TRANS_TYPE transposedA, const XTensor* b,
                MATRIX_TRANS_TYPE transposedB, XTensor* c, const MatrixMulOptions& options) {
    matmul::Run(Pairing::kAllPairs, {a, transposedA}, {b, transposedB}, c, options);
}

void MatrixMul(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b, MATRIX_TRANS_TYPE transposedB,
               OutputTensor c, const MatrixMulOptions& options) {
    _MatrixMul(a.tensor, transposedA, b.tensor, transposedB, c.tensor, options);
}

XTensor MatrixMul(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b, MATRIX_TRANS_TYPE transposedB,
                  const MatrixMulOptions& options) {
    return matmul::NewProduct(Pairing::kAllPairs, {a.tensor, transposedA}, {b.tensor, transposedB}, options);
}

std::size_t MatrixMulScratchBytes(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                                  MATRIX_TRANS_TYPE transposedB, InputTensor c,
                                  const MatrixMulOptions& options) {
    return matmul::ScratchBytes(Pairing::kAllPairs, {a.tensor, transposedA}, {b.tensor, transposedB},
                                *c.tensor, options);
}

void _MatrixMulBatched(const XTensor* a, MATRIX_TRANS_TYPE transposedA, const XTensor* b,
                       MATRIX_TRANS_TYPE transposedB, XTensor* c, const MatrixMulOptions& options) {
    matmul::Run(Pairing::kOneToOne, {a, transposedA}, {b, transposedB}, c, options);
}

void MatrixMulBatched(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                      MATRIX_TRANS_TYPE transposedB, OutputTensor c, const MatrixMulOptions& options) {
    _MatrixMulBatched(a.tensor, transposedA, b.tensor, transposedB, c.tensor, options);
}

XTensor MatrixMulBatched(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                         MATRIX_TRANS_TYPE transposedB, const MatrixMulOptions& options) {
    return matmul::NewProduct(Pairing::kOneToOne, {a.tensor, transposedA}, {b.tensor, transposedB}, options);
}

std::size_t MatrixMulBatchedScratchBytes(InputTensor a, MATRIX_TRANS_TYPE transposedA, InputTensor b,
                                         MATRIX_TRANS_TYPE transposedB, InputTensor c,
                                         const MatrixMulOptions& options) {
    return matmul::ScratchBytes(Pairing::kOneToOne, {a.tensor, transposedA}, {b.tensor, transposedB},
                                *c.tensor, options);
}

}  // namespace kbest
