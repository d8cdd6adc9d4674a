// A checked BeamStep as a stage, for the operator and for BeamSearch.
#pragma once

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/stages.h"
#include "decode/beam_step/problem.h"

namespace kbest::beam {

// A factor of infinity or 0 would turn some differences of logits into NaN, and a subnormal one is slow.
// Kernels also multiply it by log2(e).
inline float InverseOf(float temperature) {
    using Limits = std::numeric_limits<float>;
    return std::clamp(1 / temperature, Limits::min(), Limits::max() / 2);
}

// Logits are measured from their maximum, so the best word survives any temperature. Log-probabilities are
// divided as they are, and would all overflow to -inf.
inline void CheckTemperature(const char* op, const char* name, float temperature, bool isLogProbs) {
    constexpr float kLeastForLogProbs = 1e-20F;
    core::CheckPositive(op, name, temperature);
    if (isLogProbs && temperature < kLeastForLogProbs)
        core::Fail(op, name, " is ", temperature, " but with isLogProbs must be at least ",
                   kLeastForLogProbs);
}

void RunCpu(core::Stages& stages, const Problem& problem);
void RunCuda(core::Stages& stages, Problem problem);

inline void Run(core::Stages& stages, const Problem& problem) {
    stages.Briefly(
        [&] { stages.OnDevice([&] { RunCpu(stages, problem); }, [&] { RunCuda(stages, problem); }); });
}

void WriteEligibleOnCpu(core::Stages& stages, const Problem& problem, float* rows);
void WriteEligibleOnGpu(core::Stages& stages, Problem problem, float* rows);

// Applies the rules alone: fills dense [sentences, beams, words] with x, or -inf for a word that is banned or
// not allowed. No word is forced or repeated. The row of a beam that is finished or skipped is filled with no
// meaning.
inline void WriteEligible(core::Stages& stages, const Problem& problem, float* rows) {
    stages.Briefly([&] {
        stages.OnDevice([&] { WriteEligibleOnCpu(stages, problem, rows); },
                        [&] { WriteEligibleOnGpu(stages, problem, rows); });
    });
}

}  // namespace kbest::beam
