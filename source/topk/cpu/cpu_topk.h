// TopK on the host.
#pragma once

#include <kbest/topk_algorithm.h>

#include <cstddef>
#include <cstdint>

#include "topk/problem.h"

namespace kbest::topk {

struct CpuPlan {
    TopKAlgorithm algorithm = TopKAlgorithm::Auto;  // the family chosen; never Auto in a finished plan
    const char* kernel = "";
    const char* reason = "";
    int threads = 1;
    std::size_t scratchBytes = 0;

    bool tilesRunAlongOuter = false;
    bool inLanes = false;       // each vector lane takes a whole row
    std::int64_t pieces = 1;    // that each row is split into, to be merged afterwards
    std::int64_t capacity = 0;  // of a row's list of candidates
    std::int64_t groups = 0;    // the most group maxima held at once; 0 if groups are not used
    std::int64_t tileRows = 1;  // rows that a thread takes together
    // The items of each that it copies at once; 0 in lanes, or if rows are read in place.
    std::int64_t tileItems = 0;
};

// Pure, and reads no pointer's target. Every family takes every problem, and every plan runs with vectors of
// any width.
CpuPlan PlanCpu(const Problem& problem, TopKAlgorithm algorithm, int maxThreads, std::int64_t vectorBytes);

// `scratch` holds plan.scratchBytes bytes, aligned to 256.
void RunCpu(const Problem& problem, const CpuPlan& plan, void* scratch);

}  // namespace kbest::topk
