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

// Leaves the problem with no shortlist, and with the weights and the bias that it named.
void GatherShortlist(Stages& stages, Problem& problem) {
    Weight& weight = problem.parts[0].weight;
    core::Row& bias = problem.parts[0].bias;
    const Table shortlist = std::exchange(problem.shortlist, {});
    if (bias.data != nullptr) {
        const Table items = Table::Dense(bias.Bytes(0), bias.type, weight.Outputs(), 1, 1);
        bias = {Pick(stages, items, shortlist).data, 0, 1, bias.type};
    }
    weight = {.matrix = Pick(stages, weight.matrix, shortlist)};
}

void ConvertInput(Stages& stages, Problem& problem, TENSOR_DATA_TYPE type) {
    const Convert convert{problem.input, stages.NewTable(problem.input, problem.input.length, type)};
    core::ForEach(stages, convert.to, convert);
    problem.input = convert.to;
}

}  // namespace

int MomentColumns(const Stages& stages, const Problem& problem) {
    int columns = 0;
    stages.OnDevice([] {}, [&] { columns = MomentColumnsOnGpu(problem, *stages.Gpu()); });
    return columns;
}

void Apply(Stages& stages, const Problem& problem) {
    // The CPU reads a shortlist's weights where they lie, but more rows earn back a copy that becomes panels.
    constexpr std::int64_t kMostUngatheredRows = 192;
    const bool isOnGpu = stages.Gpu() != nullptr;
    const bool gathers = isOnGpu || (problem.mayReorderSums && problem.input.outer > kMostUngatheredRows);
    const TENSOR_DATA_TYPE type = problem.parts[0].weight.matrix.type;
    stages.Briefly([&] {
        Problem simple = problem;
        if (gathers && simple.shortlist.IsPresent()) GatherShortlist(stages, simple);
        if (isOnGpu && simple.input.type != X_FLOAT && simple.input.type != type)
            ConvertInput(stages, simple, type);
        stages.OnDevice([&] { RunCpu(stages, simple); }, [&] { RunCuda(stages, simple); });
    });
}

}  // namespace kbest::dense
