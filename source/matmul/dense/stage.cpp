#include "matmul/dense/stage.h"

#include <kbest/tensor_view.h>

#include <utility>

#include "core/arguments.h"
#include "core/for_each.h"
#include "matmul/dense/convert.h"
#include "pointwise/gather/stage.h"

namespace kbest::dense {
namespace {

using core::Stages;
using core::Table;

// The rows that the shortlist names, dense in scratch.
Table Pick(Stages& stages, const Table& all, const Table& shortlist) {
    const int devID = stages.GetArguments().DevID();
    const Table picked = stages.NewTable({.outer = shortlist.length}, all.length, all.type);
    const XTensor words =
        WrapStrided(shortlist.data, {shortlist.length}, {shortlist.strides.along}, shortlist.type, devID);
    // The front reports bad words itself, so Gather's reports lead nowhere. The filler is a NaN in every
    // float type, which makes such a word's column NaN.
    gather::TakeRows(stages, core::TensorOf(all, devID), words, core::TensorOf(picked, devID),
                     {.filler = 0xFF});
    return picked;
}

// The GPU's kernels take no shortlist, and no input of another 16-bit type than the weights'.
[[maybe_unused]] Problem SimplifyForGpu(Stages& stages, Problem problem) {
    auto& [weight, bias] = problem.parts[0];
    if (const Table shortlist = std::exchange(problem.shortlist, {}); shortlist.IsPresent()) {
        if (bias.data != nullptr)
            bias = {
                Pick(stages, Table::Dense(bias.Bytes(0), bias.type, weight.Outputs(), 1, 1), shortlist).data,
                0, 1, bias.type};
        weight = {.matrix = Pick(stages, weight.matrix, shortlist)};
    }
    if (problem.input.type != X_FLOAT && problem.input.type != weight.matrix.type) {
        const Convert convert{problem.input,
                              stages.NewTable(problem.input, weight.Inputs(), weight.matrix.type)};
        core::ForEach(stages, convert.to, convert);
        problem.input = convert.to;
    }
    return problem;
}

}  // namespace

void Apply(Stages& stages, const Problem& problem) {
    stages.Briefly([&] {
        stages.OnDevice([&] { RunCpu(stages, problem); },
                        [&] { RunCuda(stages, SimplifyForGpu(stages, problem)); });
    });
}

}  // namespace kbest::dense
