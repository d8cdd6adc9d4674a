// What the fronts of the reductions, CumSum and softmax share: their output, and the way to a device.
#pragma once

#include <optional>

#include "core/rows.h"
#include "fold/cpu/plan.h"

namespace kbest::fold {

using core::Types;

// The types that an output may have. The first is the default. It throws for an input that cannot be summed.
Types SumTypes(const core::Call& call);
Types OnlyType(TENSOR_DATA_TYPE type);

// Throws unless `type` is among `types`. `name` is the tensor's.
void RequireType(const core::Call& call, const char* name, TENSOR_DATA_TYPE type, Types types);

struct OutputRule {
    core::Along along;
    Types types;
    // The option that types an output which is not initialised yet. Any other must agree with it.
    std::optional<TENSOR_DATA_TYPE> newType;
    const char* typeOption = "outputType";
};

// Makes the output if need be, checks it, and puts it in its slot. It is a call's last check.
void AddOutput(core::Call& call, XTensor* output, const OutputRule& rule);

// Runs the problem that describe(rows) returns. The problem's namespace has RunCpu and RunCuda.
template <class Describe>
void Run(const core::Call& call, Describe describe) {
    core::RunRows(call, [&](core::Stages& stages, const core::Rows& rows) {
        const auto problem = describe(rows);
        const auto onCpu = [&] {
            const cpu::Plan& plan = stages.PlanOnce([&] { return cpu::MakePlan(problem.input); });
            void* const scratch = stages.Borrow(plan.scratchBytes);
            if (stages.IsRunning()) RunCpu(problem, plan, scratch);
        };
        stages.OnDevice(onCpu, [&] { RunCuda(stages, problem); });
    });
}

// Calls an operator's pointer form with a new output, and returns that.
template <class Options>
XTensor Returned(void (*pointerForm)(const XTensor*, XTensor*, int, const Options&), const XTensor& a,
                 int dim, const Options& options) {
    XTensor b;
    pointerForm(&a, &b, dim, options);
    return b;
}

}  // namespace kbest::fold
