// Copies between tensors, with any strides and on any devices.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/xtensor.h>

namespace KBEST_EXPORT kbest {

// Copies the elements of `source` into `target`, of the same shape and type, in the order of `context`'s
// stream. The two must not overlap, unless they are the same view.
//
// On one GPU it enqueues and returns, takes no scratch, and can be captured in a graph. A copy between two
// devices has finished when it returns. It can be captured if one end is a contiguous host tensor.
void CopyValues(InputTensor source, OutputTensor target, const Context& context);

// The same, in the order of the streams that the two tensors were made on.
void CopyValues(InputTensor source, OutputTensor target);
void _CopyValues(const XTensor* source, XTensor* target);

// A new, contiguous tensor on `devID` with the elements of `source`.
XTensor CopyToDevice(InputTensor source, int devID);

}  // namespace kbest
