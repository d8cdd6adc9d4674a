// TopK on a GPU.
#pragma once

#include "topk/cuda/plan.h"
#include "topk/problem.h"

struct CUstream_st;

namespace kbest::topk {

// Enqueues the plan's kernels on the current device. `scratch` holds plan.scratchBytes bytes of anything,
// aligned to 256.
void RunCuda(const Problem& problem, const CudaPlan& plan, void* scratch, CUstream_st* stream);

}  // namespace kbest::topk
