// The ways to normalise a row, which LayerNorm, RmsNorm and a model's layers share.
#pragma once

#include <kbest/export.h>

namespace KBEST_EXPORT kbest {

enum class NormKind {
    Layer,    // (x - mean) / sqrt(variance + epsilon)
    LayerL1,  // (x - mean) / (the mean of |x - mean|, plus epsilon)
    Rms,      // x / sqrt(the mean of x^2, plus epsilon)
};

}  // namespace kbest
