// The front of MatrixMul and MatrixMulBatched.
#include <kbest/matrix_mul.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <array>
#include <limits>

#include "core/arguments.h"
#include "matmul/stage.h"
#include "pointwise/sum_dim/problem.h"

namespace kbest {
namespace matmul {
namespace {

struct Factor {
    const XTensor* tensor;
    MATRIX_TRANS_TYPE transposed;
};

// A checked call. It holds views of its tensors, with the transposes applied.
class Call : core::Arguments {
public:
    // An uninitialised output is allocated.
    Call(Pairing pairing, Factor a, Factor b, XTensor* c, const MatrixMulOptions& options)
        : Arguments(pairing == Pairing::kAllPairs ? "MatrixMul" : "MatrixMulBatched", {a.tensor, kNames[kA]},
                    options.context, core::kRealTypes),
          pairing_(pairing),
          options_(options),
          beta_(c != nullptr && c->order >= 0 ? options.beta : 0) {
        Read({b.tensor, kNames[kB]});
        AddFactor(kA, a);
        AddFactor(kB, b);
        core::CheckSameType(Op(), {b.tensor, kNames[kB]}, First());
        CheckSizes(a, b);
        OutputLikeFirst(core::NewIfEmpty(c), core::kOutputName, OutputShape());
        views_[kC] = View(*c);
    }

    void Run() {
        if (views_[kC].unitNum == 0) return;
        core::Stages::Run(*this, [&](core::Stages& stages) {
            if (views_[kA].GetDim(-1) == 0 || options_.alpha == 0) return ScaleOutput(stages);
            Multiply(stages, views_[kA], views_[kB], views_[kC], pairing_,
                     {.alpha = options_.alpha, .beta = beta_, .allowTF32 = options_.allowTF32});
        });
    }

private:
    enum Slot : std::uint8_t { kA, kB, kC, kSlots };

    void AddFactor(Slot slot, Factor factor) {
        const XTensor& tensor = *factor.tensor;
        constexpr std::int64_t kMaxSize = std::numeric_limits<int>::max();
        if (tensor.order < 2)
            Fail(kNames[slot], " has shape ", tensor.ShapeString(), " but needs at least 2 axes");
        if (std::max(tensor.GetDim(-1), tensor.GetDim(-2)) > kMaxSize) {
            Fail(kNames[slot], " has shape ", tensor.ShapeString(), " but a matrix has at most ", kMaxSize,
                 " rows and columns");
        }
        views_[slot] = factor.transposed == X_TRANS ? TransposeView(tensor, -1, -2) : View(tensor);
    }

    void CheckSizes(Factor a, Factor b) const {
        const auto fail = [&](const auto&... why) {
            const auto text = [](Factor factor) {
                return factor.tensor->ShapeString() + (factor.transposed == X_TRANS ? " transposed" : "");
            };
            Fail("cannot multiply ", text(a), " by ", text(b), ": ", why...);
        };
        const XTensor& left = views_[kA];
        const XTensor& right = views_[kB];
        if (left.GetDim(-1) != right.GetDim(-2))
            fail("the inner sizes are ", left.GetDim(-1), " and ", right.GetDim(-2), " but must be equal");
        if (pairing_ == Pairing::kOneToOne) {
            if (!std::equal(left.dimSize, left.dimSize + left.order - 2, right.dimSize,
                            right.dimSize + right.order - 2))
                fail("the axes before the last two must be equal");
        } else if (const int order = left.order + right.order - 2; order > kMaxOrder) {
            fail("the result has ", order, " axes but the limit is ", kMaxOrder);
        }
    }

    [[nodiscard]] Shape OutputShape() const {
        const XTensor& a = views_[kA];
        const XTensor& b = views_[kB];
        std::int64_t sizes[kMaxOrder] = {};
        std::int64_t* end = std::copy_n(a.dimSize, a.order - 2, sizes);
        if (pairing_ == Pairing::kAllPairs) end = std::copy_n(b.dimSize, b.order - 2, end);
        *end++ = a.GetDim(-2);
        *end++ = b.GetDim(-1);
        return {static_cast<int>(end - sizes), sizes, Op()};
    }

    // c = beta * c, which is all that is left of a product with no terms.
    void ScaleOutput(const core::Stages& stages) const {
        if (beta_ == 1) return;
        const XTensor& c = views_[kC];
        const bool readsC = beta_ != 0;
        detail::Loop loop;
        for (int axis = 0; axis < c.order; ++axis)
            loop.Add(c.dimSize[axis], {0, readsC ? c.strides[axis] : 0, c.strides[axis]});
        loop.Fuse();
        sum_dim::Add(stages, loop, {c.dataType, nullptr, readsC ? c.data : nullptr, c.data, beta_});
    }

    static constexpr const char* kNames[] = {"the first input", "the second input"};

    Pairing pairing_;
    const MatrixMulOptions& options_;
    double beta_;
    std::array<XTensor, kSlots> views_;
};

XTensor NewProduct(Pairing pairing, Factor a, Factor b, const MatrixMulOptions& options) {
    XTensor c;
    Call(pairing, a, b, &c, options).Run();
    return c;
}

std::size_t ScratchBytes(Pairing pairing, Factor a, Factor b, const XTensor& c,
                         const MatrixMulOptions& options) {
    // Nothing is written, and the caller's own tensor stays uninitialised if it is.
    XTensor output = c.order < 0 ? XTensor() : View(const_cast<XTensor&>(c));
    return detail::ScratchBytesOf(options, [&](const auto& dry) { Call(pairing, a, b, &output, dry).Run(); });
}

}  // namespace
}  // namespace matmul

using matmul::Pairing;

void _MatrixMul(const XTensor* a, MATRIX_TRANS_TYPE transposedA, const XTensor* b,
                MATRIX_TRANS_TYPE transposedB, XTensor* c, const MatrixMulOptions& options) {
    matmul::Call(Pairing::kAllPairs, {a, transposedA}, {b, transposedB}, c, options).Run();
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
    matmul::Call(Pairing::kOneToOne, {a, transposedA}, {b, transposedB}, c, options).Run();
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
