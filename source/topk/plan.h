// From a checked call to its device's plan.
#pragma once

#include <kbest/topk.h>

#include <cstddef>
#include <optional>
#include <variant>

#include "topk/call.h"
#include "topk/cpu/cpu_topk.h"
#include "topk/cuda/planner.h"
#include "topk/problem.h"
#include "topk/staging.h"

namespace kbest::topk {

// The limits to plan for on devID, or null for the CPU.
const DeviceLimits* LimitsFor(int devID, const TopKOptions& options);

// Making one allocates nothing. Scratch holds the staging first, then what the backend needs.
struct Plan {
    // The call is not empty, and `gpu` is null for the CPU. Throws if a forced family does not fit.
    Plan(const Call& call, const TopKOptions& options, const DeviceLimits* gpu);

    [[nodiscard]] std::size_t CopyBytes() const { return staging ? staging->Bytes() : 0; }
    [[nodiscard]] std::size_t ScratchBytes() const;
    [[nodiscard]] TopKPlan ToPublic() const;

    std::optional<Staging> staging;
    Problem problem;
    std::variant<CpuPlan, CudaPlan> backend;
};

}  // namespace kbest::topk
