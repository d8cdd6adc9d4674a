#include "topk/stage.h"

#include "core/check.h"
#include "core/threads.h"
#include "topk/cpu/selector/kernels.h"
#include "topk/cuda/kernels.h"
#include "topk/cuda/planner.h"

namespace kbest::topk {

Plan MakePlan(const Problem& problem, TopKAlgorithm algorithm, const DeviceLimits* gpu) {
    if (gpu == nullptr) return PlanCpu(problem, algorithm, core::CpuThreads(), select::cpu::VectorBytes());
    if (const std::optional<CudaPlan> plan = PlanCuda(problem, algorithm, *gpu)) return *plan;
    core::Fail("TopK", "k is ", problem.K(), " but the ", TopKAlgorithmName(algorithm),
               " algorithm takes at most ", MaxK(algorithm, problem.input.type, *gpu), " ",
               DataTypeName(problem.input.type), " items with ", gpu->sharedBytesPerBlock,
               " bytes of shared memory a block; auto and sort take any k");
}

void Select(core::Stages& stages, const Problem& problem, TopKAlgorithm algorithm,
            const DeviceLimits* limits) {
    const DeviceLimits* gpu = stages.Gpu() != nullptr && limits != nullptr ? limits : stages.Gpu();
    const Plan& plan = stages.PlanOnce([&] { return MakePlan(problem, algorithm, gpu); });
    void* const scratch = stages.Borrow(std::visit([](const auto& own) { return own.scratchBytes; }, plan));
    stages.Do([&] { RunCpu(problem, std::get<CpuPlan>(plan), scratch); },
              [&] { RunCuda(problem, std::get<CudaPlan>(plan), scratch, stages.GpuStream()); });
}

}  // namespace kbest::topk
