// Gather as a stage, of its own front or of another operator.
#pragma once

#include <kbest/xtensor.h>

#include "core/fault_sink.h"
#include "core/stages.h"

namespace kbest::gather {

// Both take checked tensors, and report each entry of the index that is outside its axis to `faults`.

// output[i..., j...] = source[index[i...], j...].
void TakeRows(const core::Stages& stages, const XTensor& source, const XTensor& index, const XTensor& output,
              const core::FaultSink& faults);

// The output has the source's shape, but for the index's size at `dim`.
void TakeAlong(const core::Stages& stages, const XTensor& source, const XTensor& index, int dim,
               const XTensor& output, const core::FaultSink& faults);

// For TakeAlong: the index's own axis that lies along an axis of the source, or -1.
inline int IndexAxis(const XTensor& index, int dim, int axis) {
    if (index.order == 1) return axis == dim ? 0 : -1;
    return axis < index.order ? axis : -1;
}

}  // namespace kbest::gather
