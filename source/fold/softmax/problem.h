// What Softmax and LogSoftmax compute.
#pragma once

#include <cmath>
#include <limits>

#include "core/math/log_sum.h"
#include "fold/problem.h"

namespace kbest::softmax {

// A row's maximum is taken to be at least this. Then -inf minus it is -inf, not NaN, and a row that is all
// -inf has the sum 0. A NaN or +inf makes the sum NaN.
template <class Wide>
inline constexpr Wide kLeastMaximum = std::numeric_limits<Wide>::lowest();

struct Problem {
    core::Table input;
    core::Table output;  // may be the input
    bool isLog = false;

    // What is subtracted from x - maximum for LogSoftmax, and else what its exponential is multiplied by.
    // `rest` is that of core/math/log_sum.h.
    template <class Real>
    [[nodiscard]] KBEST_HOST_DEVICE Real Normalizer(Real rest) const {
        if (rest == -1) return 0;
        return isLog ? std::log1p(rest) : 1 / (1 + rest);
    }
};

void RunCpu(const Problem& problem, const fold::cpu::Plan& plan, void* scratch);

void RunCuda(core::Stages& stages, const Problem& problem);

}  // namespace kbest::softmax
