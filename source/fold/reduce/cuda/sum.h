// The first pass of a scan whose rows are too long for a block.
#pragma once

#include "fold/cuda/tiling.h"
#include "fold/problem.h"

namespace kbest::fold::cuda {

// Writes the sum of each piece of each row, in the input's wide type.
void LaunchPieceSums(const Table& input, const Tiling& tiling, void* sums, CUstream_st* stream);

}  // namespace kbest::fold::cuda
