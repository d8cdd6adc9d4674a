// Reductions of contiguous rows of one segment, which are read where they lie and written in batches.
#pragma once

#include "fold/cpu/plan.h"
#include "fold/problem.h"

namespace kbest::fold::cpu {

// Each returns false, and does nothing, if the problem does not suit it.
bool SumSmallRows(const SumProblem& problem, const Plan& plan);
bool FindInSmallRows(const BestProblem& problem, const Plan& plan);

}  // namespace kbest::fold::cpu
