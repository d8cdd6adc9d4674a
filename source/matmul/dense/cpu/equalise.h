// What int8 takes out of each input's weights before it rounds them.
//
// Models often give an input with large values small weights, and moving that scale from the weights to the
// input evens out both. Embeddings that also give the logits have inputs whose weights are nearly the same
// for every word, and those inputs are the largest. Such a common part is multiplied once for each row, as
// floats.
#pragma once

#include <span>
#include <vector>

#include "core/table.h"

namespace kbest::dense::cpu {

// Each has an item for every input, and then zeros up to a whole strip.
struct Equaliser {
    std::vector<float> means;   // 0 where an input's weights have little in common
    std::vector<float> scales;  // the root mean square of what is left, with 1 for the greatest
    bool hasMeans = false;
};

// The result does not depend on the threads or on the processor.
Equaliser FindEqualiser(std::span<const core::Table> matrices);

}  // namespace kbest::dense::cpu
