// TopK on the host.
#pragma once

#include <kbest/topk_algorithm.h>

#include <cstddef>

#include "topk/problem.h"

namespace kbest::topk {

struct CpuPlan {
    TopKAlgorithm algorithm = TopKAlgorithm::Auto;  // the family chosen; never Auto in a finished plan
    const char* kernel = "";
    const char* reason = "";
    int threads = 1;
    std::size_t scratchBytes = 0;
};

// Pure, and reads no pointer's target.
CpuPlan PlanCpu(const Problem& problem, TopKAlgorithm algorithm, int maxThreads);

// `scratch` holds plan.scratchBytes bytes, aligned to 256.
void RunCpu(const Problem& problem, const CpuPlan& plan, void* scratch);

}  // namespace kbest::topk
