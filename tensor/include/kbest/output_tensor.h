// How an operator takes a tensor that it writes.
#pragma once

#include <kbest/export.h>
#include <kbest/xtensor.h>

namespace KBEST_EXPORT kbest {

// A parameter that takes a tensor or a temporary view, but not a const tensor.
struct OutputTensor {
    // NOLINTBEGIN(google-explicit-constructor): callers pass plain tensors.
    OutputTensor(XTensor& target) : tensor(&target) {}
    OutputTensor(XTensor&& target) : OutputTensor(target) {}
    // NOLINTEND(google-explicit-constructor)

    XTensor* tensor;
};

}  // namespace kbest
