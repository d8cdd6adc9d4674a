// Whether tensors share memory. Neither test allocates.
#pragma once

#include <kbest/xtensor.h>

namespace kbest {

// Whether a byte of `a` is also a byte of `b`. Interleaved or side-by-side slices of one buffer do not
// overlap. The answer is exact, except that strides too tangled for a bounded search count as overlapping.
bool Overlaps(const XTensor& a, const XTensor& b);

// Whether two positions of `a` are one element, as with a zero stride. It is exact in the same way.
bool OverlapsItself(const XTensor& a);

// A pointer would convert to a new tensor, which overlaps nothing.
bool Overlaps(const XTensor* a, const XTensor& b) = delete;
bool Overlaps(const XTensor& a, const XTensor* b) = delete;
bool OverlapsItself(const XTensor* a) = delete;

}  // namespace kbest
