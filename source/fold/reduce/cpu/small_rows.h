// Reductions of contiguous rows of one chunk. A kernel takes many at a time, where they lie.
#pragma once

#include "fold/cpu/plan.h"
#include "fold/problem.h"

namespace kbest::fold::cpu {

// Each returns false, and does nothing, if the problem does not suit it.
bool SumSmallRows(const SumProblem& problem, const Plan& plan);
bool FindInSmallRows(const BestProblem& problem, const Plan& plan);

}  // namespace kbest::fold::cpu
