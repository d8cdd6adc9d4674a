// Where a family keeps each tensor of a Model's layers, whether in a checkpoint or in a live model.
#pragma once

#include <string>
#include <vector>

#include "family/family.h"

namespace kbest::translate {

struct TensorPlace {
    std::string ours;    // what a WeightSource is asked for
    std::string theirs;  // without the Naming's prefix
    Shape shape;         // of theirs, after any transposition
    bool isBias = false;
    bool isTransposed = false;
    // Ours is these rows of theirs.
    std::int64_t firstRow = 0;
    std::int64_t rows = shape[0];
};

// All but the tables of words and the logits' bias. Every module is listed with a bias, which it may lack. A
// stack with no layers is left out.
std::vector<TensorPlace> ListTensors(const Naming& naming, const ModelSpec& spec);

// What the names of the decoder's tensors begin with, after the Naming's prefix.
inline std::string DecoderPrefix(const Naming& naming) { return naming.HasEncoder() ? "decoder." : ""; }

}  // namespace kbest::translate
