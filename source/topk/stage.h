// TopK as a stage, of its own front or of another operator.
#pragma once

#include <kbest/topk_algorithm.h>

#include <variant>

#include "core/stages.h"
#include "topk/cpu/cpu_topk.h"
#include "topk/cuda/plan.h"
#include "topk/problem.h"

namespace kbest::topk {

using Plan = std::variant<CpuPlan, CudaPlan>;

// `gpu` is null for the CPU. Throws InvalidArgument if a forced family does not fit.
Plan MakePlan(const Problem& problem, TopKAlgorithm algorithm, const DeviceLimits* gpu);

// On a GPU it plans for `limits`, or with null for the GPU's own.
void Select(core::Stages& stages, const Problem& problem, TopKAlgorithm algorithm = TopKAlgorithm::Auto,
            const DeviceLimits* limits = nullptr);

}  // namespace kbest::topk
