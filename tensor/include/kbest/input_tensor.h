// How an operator takes a tensor that it reads.
#pragma once

#include <kbest/export.h>
#include <kbest/xtensor.h>

#include <type_traits>

namespace KBEST_EXPORT kbest {

// A parameter that takes any tensor, but not a pointer, which would convert to a new tensor without values.
struct InputTensor {
    // NOLINTBEGIN(google-explicit-constructor): callers pass plain tensors.
    InputTensor(const XTensor& source) : tensor(&source) {}
    // Also what stands for an existing tensor, as std::cref does. A volatile reference binds to no temporary.
    template <class Holder>
    requires std::is_convertible_v<const Holder&, const volatile XTensor&> InputTensor(const Holder& holder)
        : InputTensor(static_cast<const XTensor&>(holder)) {}
    // NOLINTEND(google-explicit-constructor)

    const XTensor& operator*() const { return *tensor; }
    const XTensor* operator->() const { return tensor; }

    const XTensor* tensor;
};

}  // namespace kbest
