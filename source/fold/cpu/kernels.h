// The vector loops over one chunk of contiguous items. An output may be the input.
#pragma once

#include <cstdint>
#include <tuple>

namespace kbest::fold::cpu {

template <class Wide>
struct WideKernels {
    // Each running sum is added to `base` last.
    void (*scan)(const Wide* items, Wide* sums, int count, Wide base, bool isExclusive);

    // These two take each item into an element of their own.
    void (*addEach)(const Wide* items, Wide* sums, int count);
    // An item that is better than the best so far takes its place, and sets its position.
    void (*keepBetter)(const Wide* items, Wide* best, int* positions, int count, int position, bool largest);
};

template <class Real>
struct SoftmaxKernels {
    // At least `least`. It means nothing if an item is NaN.
    Real (*maximum)(const Real* items, int count, Real least);
    // Of e^(x - maximum).
    Real (*sumExp)(const Real* items, int count, Real maximum);
    // x - maximum - normalizer, or else e^(x - maximum) * normalizer.
    void (*normalize)(const Real* items, Real* out, int count, Real maximum, Real normalizer, bool isLog);
};

using AllKernels =
    std::tuple<WideKernels<float>, WideKernels<double>, WideKernels<std::int64_t>, SoftmaxKernels<float>>;

// For the best instruction set that this processor has.
const AllKernels& ChooseKernels();

template <class Kernels>
const Kernels& Choose() {
    return std::get<Kernels>(ChooseKernels());
}

}  // namespace kbest::fold::cpu
