// Prepares the norms between a stack's blocks, so that the products around them can share their work.
#pragma once

#include "transformer/model/weights.h"

namespace kbest::transformer {

// For a model whose weights are in place. Only one that owns them, in 16 bits on a GPU, gets such norms.
void DeferNorms(Weights& model, const Context& context);

}  // namespace kbest::transformer
