// Whether tensors share memory. Neither test allocates.
#pragma once

#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/xtensor.h>

namespace KBEST_EXPORT kbest {

// Whether a byte of `a` is also a byte of `b`. Interleaved or side-by-side slices of one buffer do not
// overlap. The answer is exact, except that strides too tangled for a bounded search count as overlapping.
bool Overlaps(InputTensor a, InputTensor b);

// Whether two positions of `a` are one element, as with a zero stride. It is exact in the same way.
bool OverlapsItself(InputTensor a);

namespace detail {

// The addresses from a tensor's first byte to just past its last. Tensors whose extents do not meet are
// apart.
struct Extent {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;

    [[nodiscard]] bool Meets(const Extent& other) const { return begin < other.end && other.begin < end; }
};

Extent ExtentOf(const XTensor& tensor);

}  // namespace detail

}  // namespace kbest
