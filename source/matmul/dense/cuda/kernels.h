// Dense's own kernels. Unlike a call of cuBLAS, each holds the whole epilogue, starts early, and can be a
// node of a graph. Both need the rows of the input and of the weights to be aligned to 16 bytes.
#pragma once

#include <optional>

#include "matmul/dense/stage.h"

namespace kbest::dense {

// For few rows: a block's warps split the inputs, and hold them in registers. It also applies a norm.
struct FewRowsPlan {
    int columnFragments = 1;  // of 16 columns
    int rowFragments = 1;     // of 8 rows
    int warps = 4;
    std::int64_t blocks = 0;
};

// Nothing if the norm is of a kind or a width that the kernel cannot hold.
std::optional<FewRowsPlan> PlanFewRows(const Problem& problem, const DeviceLimits& gpu);
void RunFewRows(const Problem& problem, const FewRowsPlan& plan, CUstream_st* stream);

// For more rows of a 16-bit type: a block's warps split the tile, whose operands pass through shared memory.
struct PipelinePlan {
    int shape = 0;  // from the smallest tile to the largest
};

// Nothing for a card before sm_80, or for an output or a residual that cannot be moved in packs of four.
std::optional<PipelinePlan> PlanPipeline(const Problem& problem, const DeviceLimits& gpu);
void RunPipeline(const Problem& problem, const PipelinePlan& plan, CUstream_st* stream);

}  // namespace kbest::dense
