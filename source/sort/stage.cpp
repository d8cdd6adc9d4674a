#include "sort/stage.h"

#include <variant>

#include "core/arguments.h"
#include "sort/cuda/kernels.h"
#include "topk/stage.h"

namespace kbest::sort {

void SortRows(core::Stages& stages, Problem problem, SortAlgorithm algorithm, bool isInPlace) {
    // On the CPU, TopK with k = n is the only way.
    const Plan& plan = stages.PlanOnce([&]() -> Plan {
        return stages.Gpu() == nullptr ? MergePlan{} : PlanSort(problem.input, algorithm, *stages.Gpu());
    });
    if (const auto* block = std::get_if<BlockPlan>(&plan))
        return stages.Do([] {}, [&] { LaunchBlockSort(problem, *block, stages.GpuStream()); });
    // The others look up NaNs and zeros in the input while they write the result.
    if (isInPlace) {
        const XTensor input = core::TensorOf(problem.input, stages.GetArguments().DevID());
        problem.input = core::TableOf(stages.DenseCopy(input), 2);
    }
    if (const auto* radix = std::get_if<RadixPlan>(&plan)) {
        void* const scratch = stages.Borrow(radix->ScratchBytes());
        return stages.Do([] {}, [&] { LaunchRadixSort(problem, *radix, scratch, stages.GpuStream()); });
    }
    topk::Select(stages, {problem.input, problem.values, problem.index, {}, problem.descending},
                 stages.Gpu() == nullptr ? TopKAlgorithm::Auto : TopKAlgorithm::Sort);
}

}  // namespace kbest::sort
