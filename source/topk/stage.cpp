#include "topk/stage.h"

#include <tuple>

#include "core/check.h"
#include "core/threads.h"
#include "topk/cuda/cuda_topk.h"
#include "topk/cuda/planner.h"

namespace kbest::topk {

namespace {

// It stops compiling when the limits gain a field.
auto FieldsOf(const DeviceLimits& limits) {
    const auto& [capability, multiprocessors, threads, blocks, sharedBytes, blockBytes, cluster] = limits;
    return std::tuple(capability, multiprocessors, threads, blocks, sharedBytes, blockBytes, cluster);
}

// All that a GPU's plan depends on.
struct PlanKey {
    Problem problem;
    TopKAlgorithm algorithm = TopKAlgorithm::Auto;
    DeviceLimits limits;

    bool operator==(const PlanKey& other) const {
        return problem == other.problem && algorithm == other.algorithm &&
               FieldsOf(limits) == FieldsOf(other.limits);
    }
};

// A decoder makes the same call at every step, and planning is a quarter of its time on the host. No plan
// depends on an address, so those are left out.
const std::optional<CudaPlan>& RememberedPlan(PlanKey key) {
    static char anywhere;
    for (Table* table : {&key.problem.input, &key.problem.values, &key.problem.index, &key.problem.lengths})
        table->data = table->IsPresent() ? &anywhere : nullptr;
    thread_local PlanKey lastKey;
    thread_local std::optional<CudaPlan> lastPlan;
    if (key != lastKey) {
        lastPlan = PlanCuda(key.problem, key.algorithm, key.limits);
        lastKey = key;
    }
    return lastPlan;
}

}  // namespace

Plan MakePlan(const Problem& problem, TopKAlgorithm algorithm, const DeviceLimits* gpu) {
    if (gpu == nullptr) return PlanCpu(problem, algorithm, core::CpuThreads());
    if (const std::optional<CudaPlan>& plan = RememberedPlan({problem, algorithm, *gpu})) return *plan;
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
