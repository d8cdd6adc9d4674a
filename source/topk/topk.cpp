// TopK's front.
#include <kbest/topk.h>

#include "topk/cuda/planner.h"
#include "topk/prepared.h"

namespace kbest {
namespace topk {
namespace {

void Run(const XTensor* a, std::optional<core::Target> b, core::Target index, int dim, std::int64_t k,
         const TopKOptions& options) {
    RunPrepared({a, b, index, options.lengths, options.status}, {dim, k, options}, options.context);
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
    return detail::ScratchBytesOf(options, [&](const TopKOptions& dry) { TopK(a, dim, k, dry); });
}

void CudaTopKRadixSelect(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
                         const TopKOptions& options) {
    const topk::Call call({a, b, index, options.lengths, options.status}, {dim, k, options}, options.context);
    const DeviceLimits* gpu = call.Limits();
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
