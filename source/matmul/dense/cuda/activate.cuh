// The activations, in kernels.
#pragma once

#include <kbest/activation.h>

#include "core/math/exp.cuh"

namespace kbest::dense {

__device__ inline float Activate(Activation activation, float x) {
    if (activation == Activation::None) return x;
    if (activation == Activation::Relu) return x < 0 ? 0 : x;  // unlike fmaxf, it keeps a NaN
    if (activation == Activation::Gelu) return 0.5F * x * (1 + erff(x * 0.70710678F));
    // (1 + tanh(y)) / 2 is the logistic function of 2y.
    const float exponent = activation == Activation::Silu ? x : 1.59576912F * (x + 0.044715F * x * x * x);
    return __fdividef(x, 1 + math::FastExp(-exponent));
}

// It decides once for all the items.
template <int kItems>
__device__ void ActivateAll(Activation activation, float (&items)[kItems]) {
    const auto apply = [&](Activation known) {
#pragma unroll
        for (float& x : items) x = Activate(known, x);
    };
    if (activation == Activation::None) return;
    if (activation == Activation::Relu) return apply(Activation::Relu);
    if (activation == Activation::Silu) return apply(Activation::Silu);
    activation == Activation::Gelu ? apply(Activation::Gelu) : apply(Activation::GeluTanh);
}

}  // namespace kbest::dense
