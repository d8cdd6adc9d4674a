// Reductions of rows that lie side by side in memory, like the columns of a matrix. They read the matrix line
// by line, with a vector lane for each row, and give the bits that a contiguous row gets.
#pragma once

#include "fold/cpu/plan.h"
#include "fold/problem.h"

namespace kbest::fold::cpu {

// Each returns false, and does nothing, if the problem does not suit it.
bool SumColumns(const SumProblem& problem, const Plan& plan);
bool FindInColumns(const BestProblem& problem, const Plan& plan);

}  // namespace kbest::fold::cpu
