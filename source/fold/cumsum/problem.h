// What CumSum computes.
#pragma once

#include "fold/problem.h"

namespace kbest::scan {

struct Problem {
    core::Table input;
    core::Table output;  // may be the input
    bool isExclusive = false;
};

void RunCpu(const Problem& problem, const fold::cpu::Plan& plan, void* scratch);

void RunCuda(core::Stages& stages, const Problem& problem);

}  // namespace kbest::scan
