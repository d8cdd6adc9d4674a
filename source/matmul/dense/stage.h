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
    // For a deferred norm before it: the weights' products with its gains and its shifts. Null stands for
    // zeros.
    const float* gainSums = nullptr;
    const float* shiftSums = nullptr;
};

// A norm that needs no kernel, since the products on either side of it share its work on a GPU.
//
// The first writes its rows a second time, in 16 bits and times the gains, and also their moments. The second
// multiplies those rows as they are, and applies the mean and the deviation to its sums. Unlike a norm before
// the rounding, it loses precision where a row's mean is many deviations, which in a Transformer it is not.
struct DeferredNorm {
    norm::Norm norm = {};  // its vectors are float32
    float gainScale = 0;   // a power of two that keeps the rounded rows in range; 0 if there is no such norm
    // In float32, for each row and each of its runs of columns: the sum of the items, and that of their
    // squares.
    core::Table moments = {};

    [[nodiscard]] KBEST_HOST_DEVICE bool IsPresent() const { return gainScale > 0; }
};

inline constexpr int kDeferredWidthMultiple = 64;
inline constexpr int kLeastMomentColumns = 16;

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

    // Only for a problem that MomentColumns allows, with a scale of 1. At most one of the first two is
    // present.
    DeferredNorm inputNorm =
        {};  // the input is the `gained` of an earlier product; a gate needs NormKind::Rms
    DeferredNorm residualNorm = {};  // the residual is that product's output; there is no activation
    DeferredNorm nextNorm = {};      // of the output, which has one part
    core::Table gained = {};         // with nextNorm, of the weights' type
};

// 0 if the problem can have no deferred norms, and else the columns of each of the moments that it would
// write. It has no other norm, and its input has the weights' type.
int MomentColumns(const core::Stages& stages, const Problem& problem);
int MomentColumnsOnGpu(const Problem& problem, const DeviceLimits& gpu);

// There is at least one row, one input and one output. On the CPU, a row's result depends neither on the
// other rows nor on the threads, unless the problem allows it.
void Apply(core::Stages& stages, const Problem& problem);

// Its backends. On a GPU, the input is float32 or has the weights' type, and there is no shortlist.
void RunCpu(core::Stages& stages, const Problem& problem);
void RunCuda(core::Stages& stages, const Problem& problem);

}  // namespace kbest::dense
