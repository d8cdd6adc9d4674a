// What CumSum computes.
#pragma once

#include "reduce/problem.h"

namespace kbest::scan {

struct Problem {
    reduce::RowView input;
    reduce::RowView output;  // may be the input
    bool isExclusive = false;
};

void RunCpu(const Problem& problem, const reduce::cpu::Plan& plan, void* scratch);

std::size_t CudaScratchBytes(const Problem& problem, const DeviceLimits& limits);
void RunCuda(const Problem& problem, const DeviceLimits& limits, void* scratch, CUstream_st* stream);

}  // namespace kbest::scan
