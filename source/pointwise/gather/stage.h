// Gather as a stage, of its own front or of another operator. The tensors have been checked.
#pragma once

#include <kbest/xtensor.h>

#include "core/stages.h"
#include "pointwise/gather/problem.h"

namespace kbest::gather {

// output[i..., j...] = source[index[i...], j...].
void TakeRows(const core::Stages& stages, const XTensor& source, const XTensor& index, const XTensor& output,
              const OnBadIndex& onBadIndex);

// The output has the source's shape, but for the index's size at `dim`.
void TakeAlong(const core::Stages& stages, const XTensor& source, const XTensor& index, int dim,
               const XTensor& output, const OnBadIndex& onBadIndex);

// For TakeAlong: the index's own axis that lies along an axis of the source, or -1.
inline int IndexAxis(const XTensor& index, int dim, int axis) {
    if (index.order == 1) return axis == dim ? 0 : -1;
    return axis < index.order ? axis : -1;
}

}  // namespace kbest::gather
