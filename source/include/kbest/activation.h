// The functions that Dense and a model's feed-forward layers can apply to their sums.
#pragma once

#include <kbest/export.h>

namespace KBEST_EXPORT kbest {

// Each gives NaN for NaN.
enum class Activation {
    None,
    Relu,
    Gelu,      // x times the normal distribution function of x
    GeluTanh,  // its approximation by tanh, which Transformers calls gelu_new
    Silu,      // x times the logistic function of x, also called swish
};

}  // namespace kbest
