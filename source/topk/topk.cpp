// TopK's front.
#include <kbest/log.h>
#include <kbest/topk.h>

#include "core/faults.h"
#include "topk/call.h"
#include "topk/cuda/planner.h"
#include "topk/stage.h"

namespace kbest {
namespace topk {
namespace {

void LogCall(const Call& call, std::int64_t k) {
    const XTensor& a = call.Input();
    const TopKPlan plan = call.Explain(call.Limits());
    Log(LogLevel::Debug, kOperator, ": ", DataTypeName(a.dataType), " ", a.ShapeString(), " on device ",
        a.devID, ", dim ", call.Dim(), ", k ", k, ": ", TopKAlgorithmName(plan.algorithm), " (", plan.kernel,
        "; ", plan.reason, "), ", plan.launch, ", ", plan.scratchBytes, " bytes of scratch");
}

// The backends only clamp a length. They take the rows in the order of their strides, and so cannot name one.
void ReportLengths(core::Stages& stages, const XTensor* lengths, std::int64_t n) {
    if (lengths == nullptr) return core::ClearStatus(stages);
    core::SettleByRange(stages, *lengths, n, core::Cause::kTopKLength);
}

void Run(const XTensor* a, std::optional<core::Target> b, core::Target index, int dim, std::int64_t k,
         const TopKOptions& options) {
    const Call call(a, b, index, dim, k, options);
    const auto report = [&](core::Stages& stages) { ReportLengths(stages, options.lengths, call.Length()); };
    const bool isDry = options.context.dryRun != nullptr;
    if (!isDry) call.RequireLimitsFit();
    if (call.WritesNothing()) return core::Stages::Run(call, report);
    if (!isDry && IsLogEnabled(LogLevel::Debug)) LogCall(call, k);
    core::RunRows(call, [&](core::Stages& stages, const core::Rows& rows) {
        Select(stages, call.ProblemOf(rows), options.algorithm, call.Limits());
        report(stages);
    });
}

}  // namespace
}  // namespace topk

void _TopK(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
           const TopKOptions& options) {
    topk::Run(a, b, index, dim, k, options);
}

void TopK(InputTensor a, OutputTensor b, OutputTensor index, int dim, std::int64_t k,
          const TopKOptions& options) {
    topk::Run(a.tensor, b.tensor, index.tensor, dim, k, options);
}

void TopK(InputTensor a, OutputTensor b, int dim, std::int64_t k, const TopKOptions& options) {
    topk::Run(a.tensor, b.tensor, nullptr, dim, k, options);
}

TopKResult TopK(InputTensor a, int dim, std::int64_t k, const TopKOptions& options) {
    TopKResult result;
    topk::Run(a.tensor, core::New(result.values), core::New(result.index), dim, k, options);
    return result;
}

void TopKIndices(InputTensor a, OutputTensor index, int dim, std::int64_t k, const TopKOptions& options) {
    topk::Run(a.tensor, std::nullopt, index.tensor, dim, k, options);
}

XTensor TopKIndices(InputTensor a, int dim, std::int64_t k, const TopKOptions& options) {
    XTensor index;
    topk::Run(a.tensor, std::nullopt, core::New(index), dim, k, options);
    return index;
}

std::size_t TopKScratchBytes(InputTensor a, int dim, std::int64_t k, const TopKOptions& options) {
    return core::ScratchBytesOf(options, [&](const TopKOptions& dry) { TopK(a, dim, k, dry); });
}

void CudaTopKRadixSelect(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
                         const TopKOptions& options) {
    const DeviceLimits* gpu = topk::Call(a, b, index, dim, k, options).Limits();
    if (options.algorithm != TopKAlgorithm::Auto && options.algorithm != TopKAlgorithm::Radix) {
        core::Fail("CudaTopKRadixSelect", "the algorithm is ", TopKAlgorithmName(options.algorithm),
                   " but must be auto or radix; TopK takes the others");
    }
    TopKOptions forced = options;
    const bool fits = gpu == nullptr || k <= topk::MaxK(TopKAlgorithm::Radix, a->dataType, *gpu);
    forced.algorithm = fits ? TopKAlgorithm::Radix : TopKAlgorithm::Sort;
    topk::Run(a, b, index, dim, k, forced);
}

}  // namespace kbest
