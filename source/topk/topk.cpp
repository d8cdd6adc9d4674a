// TopK's front: check, plan, take scratch, run.
#include <kbest/log.h>
#include <kbest/topk.h>

#include "topk/check.h"
#include "topk/cuda/cuda_topk.h"
#include "topk/plan.h"

namespace kbest {
namespace topk {
namespace {

void LogCall(const Call& call, const TopKPlan& plan) {
    const XTensor& a = call.Input();
    Log(LogLevel::Debug, kOperator, ": ", DataTypeName(a.dataType), " ", a.ShapeString(), " on device ",
        a.devID, ", dim ", call.Dim(), ", k ", call.k, ": ", TopKAlgorithmName(plan.algorithm), " (",
        plan.kernel, "; ", plan.reason, "), ", plan.launch, ", ", plan.scratchBytes, " bytes of scratch");
}

void Run(Call call, XTensor* b, XTensor* index, const TopKOptions& options) {
    const Context& context = options.context;
    const int devID = call.DevID();
    CheckOutputs(call, b, index);
    if (options.limits && devID >= 0) CheckLimitsFit(*options.limits, devID);
    if (call.IsEmpty()) return;

    Plan plan(call, options, LimitsFor(devID, options));
    if (IsLogEnabled(LogLevel::Debug)) LogCall(call, plan.ToPublic());

    plan.rows.Run(plan.WorkBytes(), [&](void* work) {
        if (plan.rows.CopyBytes() > 0) DescribeTensors(call, plan.rows, plan.problem);
        if (options.lengths != nullptr) {
            plan.problem.faultFlag = context.GetFaultFlag(devID);
            plan.problem.faultCode = kFaultRowLength;
        }
        if (const auto* cpu = std::get_if<CpuPlan>(&plan.backend)) {
            RunCpu(plan.problem, *cpu, work);
        } else {
            RunCuda(plan.problem, std::get<CudaPlan>(plan.backend), work, context.stream.HandleFor(devID));
        }
    });
}

}  // namespace
}  // namespace topk

void _TopK(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
           const TopKOptions& options) {
    topk::Run(topk::CheckInput(a, dim, k, options), b, index, options);
}

void TopK(const XTensor& a, OutputTensor b, OutputTensor index, int dim, std::int64_t k,
          const TopKOptions& options) {
    _TopK(&a, b.tensor, index.tensor, dim, k, options);
}

void TopK(const XTensor& a, OutputTensor b, int dim, std::int64_t k, const TopKOptions& options) {
    _TopK(&a, b.tensor, nullptr, dim, k, options);
}

TopKResult TopK(const XTensor& a, int dim, std::int64_t k, const TopKOptions& options) {
    const topk::Call call = topk::CheckInput(&a, dim, k, options);
    topk::CheckIndexType(options.indexType);
    const front::Along along = front::Sized("k", k);
    TopKResult result{.values = call.NewOutput(along, a.dataType),
                      .index = call.NewOutput(along, options.indexType)};
    topk::Run(call, &result.values, &result.index, options);
    return result;
}

void CudaTopKRadixSelect(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
                         const TopKOptions& options) {
    TopKOptions forced = options;
    forced.algorithm = TopKAlgorithm::Radix;
    const topk::Call call = topk::CheckInput(a, dim, k, forced);
    const DeviceLimits* gpu = topk::LimitsFor(a->devID, options);
    if (gpu != nullptr && k > topk::MaxK(TopKAlgorithm::Radix, a->dataType, *gpu))
        forced.algorithm = TopKAlgorithm::Sort;
    topk::Run(call, b, index, forced);
}

}  // namespace kbest
