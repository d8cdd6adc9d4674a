// The launchers of this folder's kernels. Each enqueues its work on the current device.
#pragma once

#include <cstdint>

#include "sort/distinct_scan.h"
#include "sort/planner.h"

struct CUstream_st;

namespace kbest::sort {

// The values may be the input itself.
void LaunchBlockSort(const Problem& problem, const BlockPlan& plan, CUstream_st* stream);

// The values lie apart from the input. `scratch` holds plan.ScratchBytes() of anything, aligned to 256.
void LaunchRadixSort(const Problem& problem, const RadixPlan& plan, void* scratch, CUstream_st* stream);

void LaunchDistinctScan(const DistinctScan& scan, CUstream_st* stream);

// Calls step(row, i) for each of rows x length places. for_each.cu lists the steps.
template <class Step>
void LaunchForEach(std::int64_t rows, std::int64_t length, const Step& step, CUstream_st* stream);

}  // namespace kbest::sort
