// Writes the results of neighbouring rows.
#pragma once

#include <cmath>

#include "fold/cpu/stretches.h"
#include "fold/problem.h"

namespace kbest::fold::cpu {

template <class Wide, class State>
void WriteSums(const SumProblem& problem, std::int64_t firstRow, int rows, const State* sums) {
    if (std::is_integral_v<Wide> || problem.divisor == 1)
        return WriteRows<Wide>(problem.output, firstRow, rows, [&](int r) { return sums[r]; });
    const auto divisor = static_cast<State>(problem.divisor);
    WriteRows<Wide>(problem.output, firstRow, rows, [&](int r) { return sums[r] / divisor; });
}

// Zeros and NaNs have several forms, and a subnormal may have been flushed. Those are read again.
template <class Wide>
bool NeedsIndex(const BestProblem& problem, Wide value) {
    return problem.wantsIndex || (!std::is_integral_v<Wide> && !std::isnormal(value));
}

// best(r) is a Best, whose index matters only where it is needed.
template <class Wide, class BestOf>
void WriteBest(const BestProblem& problem, std::int64_t firstRow, int rows, BestOf best) {
    if (problem.wantsIndex)
        return WriteRows<std::int64_t>(problem.output, firstRow, rows, [&](int r) { return best(r).index; });
    WriteRows<Wide>(problem.output, firstRow, rows, [&](int r) { return best(r).value; });
    for (int r = 0; r < rows; ++r) {
        if (NeedsIndex(problem, best(r).value)) problem.Finish<Wide>(firstRow + r, best(r).index);
    }
}

}  // namespace kbest::fold::cpu
