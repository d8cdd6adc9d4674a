// Copies for this layer's own use.
#pragma once

#include <kbest/xtensor.h>

#include "tensor_access.h"

namespace kbest {

// CopyValues, for tensors that are known to suit it.
void CopyUnchecked(const XTensor& source, XTensor& target, const Context& context);

// A finished, contiguous copy. It has no storage if `source` has none.
XTensor Clone(const char* op, const XTensor& source, const Placement& placement);

}  // namespace kbest
