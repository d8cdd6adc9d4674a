// The host's kernels for a batch of products, which is how MatrixMul uses them.
#pragma once

#include <kbest/loop.h>

#include "matmul/dense/stage.h"

namespace kbest::dense::cpu {

// Problems that differ only in their addresses. With weights that are not in panels and no norm, the items of
// the input and the output may have any stride.
struct Batch {
    const Problem& first;
    // It walks the input, the first part's weight and the output. With more than one problem, or with
    // float64, a residual is the output itself.
    detail::Loop problems;
    double scale = 1;  // takes the place of the problem's
    double residualScale = 1;
};

void RunBatch(core::Stages& stages, const Batch& batch);

}  // namespace kbest::dense::cpu
