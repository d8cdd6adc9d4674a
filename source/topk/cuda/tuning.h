// The tuned launch shape of each kernel for a problem.
//
// Every threshold here and in planner.cpp comes from sweeps on an H100 80GB HBM3, which time all plausible
// shapes of each problem: kbest_tune < bench/tune/problems.txt. Figures in comments are microseconds, for
// float32 unless they name a type. A problem is written "rows x n, k" or "outer x n x inner, k".
#pragma once

#include "topk/cuda/shapes.h"

namespace kbest::topk {

// The problem must be within the kernel's limits.
CudaPlan TunedNetwork(const Problem& problem, const DeviceLimits& limits);
CudaPlan TunedHeap(const Problem& problem, const DeviceLimits& limits);
CudaPlan TunedBlockRadix(const Problem& problem, const DeviceLimits& limits);
CudaPlan TunedGridRadix(const Problem& problem, const DeviceLimits& limits);

// These two are empty where the block or the grid radix select is quicker.
std::optional<CudaPlan> TunedStripes(const Problem& problem, const DeviceLimits& limits);
std::optional<CudaPlan> TunedSieve(const Problem& problem, const DeviceLimits& limits);

// The largest cluster with which all rows run at once, one block to a multiprocessor.
std::int64_t BlocksToFill(const Problem& problem, const DeviceLimits& limits);

}  // namespace kbest::topk
