#include "matmul/cpu/gemm.h"

#include <algorithm>
#include <utility>

#include "matmul/dense/cpu/panels.h"
#include "matmul/dense/cpu/run.h"

namespace kbest::matmul {
namespace {

using core::Table;
using dense::cpu::Transposed;
using detail::Gemm;

Table TableOf(const Gemm::Operand& matrix, TENSOR_DATA_TYPE type, std::int64_t rows, std::int64_t columns) {
    core::Strides strides = matrix.isByRows ? core::Strides{matrix.pitch, 1} : core::Strides{1, matrix.pitch};
    // An axis of size 1 counts as dense.
    if (rows == 1) strides.outer = 1;
    if (columns == 1) strides.along = 1;
    return {matrix.data, type, rows, 1, columns, strides};
}

}  // namespace

// c = a * b is a Dense whose weight is b'. So is c' = b' * a', whose weight is a.
void MultiplyOnCpu(core::Stages& stages, const Product& product, TENSOR_DATA_TYPE type) {
    // Dense's tiles are wide, so with fewer outputs most of their lanes would be idle.
    constexpr int kLeastOutputs = 8;
    const Gemm& gemm = product.gemm;
    const bool isTransposed = std::min(gemm.m, gemm.n) < kLeastOutputs ? gemm.n < gemm.m : !gemm.c.isByRows;
    Table input = TableOf(gemm.a, type, gemm.m, gemm.k);
    Table weight = Transposed(TableOf(gemm.b, type, gemm.k, gemm.n));
    Table output = TableOf(gemm.c, type, gemm.m, gemm.n);
    detail::Loop problems = product.repeats;
    problems.Add(gemm.batch, {gemm.a.batchStride, gemm.b.batchStride, gemm.c.batchStride});
    if (isTransposed) {
        std::swap(input, weight);
        output = Transposed(output);
        for (detail::Loop::Axis& axis : problems.axes) std::swap(axis.strides.first, axis.strides.second);
    }
    const dense::Problem problem{.input = input,
                                 .parts = {{.weight = {weight}}},
                                 .residual = gemm.beta != 0 ? output : Table{},
                                 .output = output,
                                 .mayReorderSums = true};
    dense::cpu::RunBatch(stages, {problem, problems, gemm.alpha, gemm.beta});
}

}  // namespace kbest::matmul
