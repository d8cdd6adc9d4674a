// Dense for few rows on a GPU: one kernel that holds the norm, the product and the epilogue.
#pragma once

#include <optional>

#include "matmul/dense/stage.h"

namespace kbest::dense {

// A block computes one tile of the output, of whole fragments: the operands of one tensor-core product.
inline constexpr int kFragmentColumns = 16;
inline constexpr int kFragmentRows = 8;

struct TilePlan {
    int columnFragments = 1;  // with a gate, half of them are the gate's
    int rowFragments = 1;
    int warps = 4;  // which split the inputs
};

// Nothing if the kernel cannot take the problem as it is. It needs aligned rows, and for a norm one that fits
// a block's registers.
std::optional<TilePlan> PlanTiles(const Problem& problem, const DeviceLimits& gpu);

void RunTiles(const Problem& problem, const TilePlan& plan, CUstream_st* stream);

}  // namespace kbest::dense
