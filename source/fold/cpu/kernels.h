// The vector loops over one chunk of contiguous items. An output may be the input.
#pragma once

#include <kbest/dtype.h>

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

template <class Half>
struct HalfKernels {
    void (*widen)(const Half* items, float* wide, int count);
    void (*narrow)(const float* wide, Half* items, int count);
};

struct SoftmaxKernels {
    // At least `least`. It means nothing if an item is NaN.
    float (*maximum)(const float* items, int count, float least);
    // Of e^(x - maximum).
    float (*sumExp)(const float* items, int count, float maximum);
    // x - maximum - normalizer, or else e^(x - maximum) * normalizer.
    void (*normalize)(const float* items, float* out, int count, float maximum, float normalizer, bool isLog);
};

using AllKernels = std::tuple<WideKernels<float>, WideKernels<double>, WideKernels<std::int64_t>,
                              HalfKernels<Float16>, HalfKernels<BFloat16>, SoftmaxKernels>;

// For the best instruction set that this processor has.
const AllKernels& ChooseKernels();

template <class Kernels>
const Kernels& Choose() {
    return std::get<Kernels>(ChooseKernels());
}

}  // namespace kbest::fold::cpu
