// Dense as a stage: a product with the norm before it and the epilogue after it.
#pragma once

#include <kbest/activation.h>

#include <optional>

#include "core/stages.h"
#include "layers/norm/stage.h"
#include "matmul/dense/weight.h"

namespace kbest::dense {

// scale x input x weight' + bias. The bias is dense, and of any float type. Its data is null if there is
// none.
struct Linear {
    Weight weight = {};
    core::Row bias = {};
};

inline constexpr int kMostParts = 3;

// output = residual + activation(part), or with a gate residual + activation(gate) x part.
//
// Each table has `outer` rows of dense items, an `inner` of 1, and any float type. Sums are float32. Only
// Project brings float64, and then for every tensor, with one part and nothing else.
struct Problem {
    core::Table input;
    // With a norm, the input is float32, and is normalised first. `normalised` may be absent. It is float32
    // too, overlaps nothing, and receives those rows.
    std::optional<norm::Norm> norm = {};
    core::Table normalised = {};

    // The output's columns are those of the parts that are present, side by side: queries, keys and values.
    // All weights have one type and one layout.
    Linear parts[kMostParts] = {};
    Linear gate = {};  // only beside one part, of its shape
    float scale = 1;
    Activation activation = Activation::None;

    core::Table residual = {};  // may be absent, or the very same as the output
    core::Table output = {};    // does not overlap the input
    bool allowTF32 = false;

    // May be absent. One row of int32 or int64, which names the weight's and the bias's row for each column
    // of the output. An entry outside the weight gives NaN. It needs one part that is not in panels, and no
    // gate.
    core::Table shortlist = {};
    // Lets the CPU pick the order of a row's sums by the number of rows, which is faster for many.
    bool mayReorderSums = false;
};

// There is at least one row, one input and one output. On the CPU, a row's result depends neither on the
// other rows nor on the threads, unless the problem allows it.
void Apply(core::Stages& stages, const Problem& problem);

// Its backends. On a GPU, the input is float32 or has the weights' type, and there is no shortlist.
void RunCpu(core::Stages& stages, const Problem& problem);
void RunCuda(core::Stages& stages, const Problem& problem);

}  // namespace kbest::dense
