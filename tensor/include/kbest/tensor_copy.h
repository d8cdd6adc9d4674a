// Copies between tensors, with any strides and on any devices.
#pragma once

#include <kbest/context.h>
#include <kbest/xtensor.h>

namespace kbest {

// Copies the elements of `source` into `target`, of the same shape and type, in the order of `context`'s
// stream. The two must not overlap, unless they are the same view.
//
// On one GPU it enqueues and returns, takes no scratch, and can be captured in a graph. A copy between two
// devices has finished when it returns. It can be captured if one end is a contiguous host tensor.
void CopyValues(const XTensor& source, XTensor& target, const Context& context);
inline void CopyValues(const XTensor& source, XTensor&& target, const Context& context) {
    CopyValues(source, target, context);
}

// The same, in the order of the streams that the two tensors were made on.
void CopyValues(const XTensor& source, XTensor& target);
inline void CopyValues(const XTensor& source, XTensor&& target) { CopyValues(source, target); }
void _CopyValues(const XTensor* source, XTensor* target);

// A new, contiguous tensor on `devID` with the elements of `source`.
XTensor CopyToDevice(const XTensor& source, int devID);

// A pointer would convert to a new tensor, and the wrong elements would be read or written.
void CopyValues(const XTensor* source, const XTensor& target, const Context& context = {}) = delete;
void CopyValues(const XTensor& source, const XTensor* target, const Context& context = {}) = delete;
XTensor CopyToDevice(const XTensor* source, int devID) = delete;

}  // namespace kbest
