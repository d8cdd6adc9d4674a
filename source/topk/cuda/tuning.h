// The tuned shape of each kernel for a problem.
//
// Every threshold here and in planner.cpp comes from sweeps on an H100 80GB HBM3, which time all
// plausible shapes of each problem, as in  kbest_tune < bench/tune/problems.txt.  Figures in comments are
// microseconds, for float32 unless they name a type, as "rows x n, k" or "outer x n x inner, k".
#pragma once

#include "topk/cuda/shapes.h"

namespace kbest::topk {

// k must be within the family's limit. Only the networks' plan can be empty.
std::optional<CudaPlan> TunedNetwork(const Problem& problem, const DeviceLimits& limits);
CudaPlan TunedHeap(const Problem& problem, const DeviceLimits& limits);
CudaPlan TunedBlockRadix(const Problem& problem, const DeviceLimits& limits);
// These two are empty where the block radix select or the sort is quicker.
std::optional<CudaPlan> TunedStripes(const Problem& problem, const DeviceLimits& limits);
std::optional<CudaPlan> TunedSieve(const Problem& problem, const DeviceLimits& limits);

CudaPlan TunedSegmentedSort(const Problem& problem, const DeviceLimits& limits);

}  // namespace kbest::topk
