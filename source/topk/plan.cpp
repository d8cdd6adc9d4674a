// What TopK would do, for callers who ask.
#include <kbest/topk.h>

#include <ostream>

#include "topk/call.h"

namespace kbest {
namespace {

// `limits` replaces those of the tensors' own device.
TopKPlan Explain(const XTensor& a, core::Target b, core::Target index, int dim, std::int64_t k,
                 TopKOptions options, const DeviceLimits* limits = nullptr) {
    std::size_t ignored = 0;
    options.context.dryRun = &ignored;
    const topk::Call call({&a, b, index, options.lengths, options.status}, {dim, k, options},
                          options.context);
    return call.Explain(limits != nullptr ? limits : call.Limits());
}

}  // namespace

TopKPlan PlanTopK(InputTensor a, InputTensor b, InputTensor index, int dim, std::int64_t k,
                  const TopKOptions& options) {
    return Explain(*a, core::Unwritten(b.tensor), core::Unwritten(index.tensor), dim, k, options);
}

TopKPlan PlanTopK(InputTensor a, InputTensor b, int dim, std::int64_t k, const TopKOptions& options) {
    return Explain(*a, core::Unwritten(b.tensor), nullptr, dim, k, options);
}

TopKPlan PlanTopK(InputTensor a, int dim, std::int64_t k, const TopKOptions& options) {
    TopKResult result;
    return Explain(*a, core::New(result.values), core::New(result.index), dim, k, options);
}

TopKPlan PlanTopK(const Shape& shape, TENSOR_DATA_TYPE type, int dim, std::int64_t k,
                  const DeviceLimits& limits, const TopKOptions& options) {
    topk::CheckLimits(limits);
    // The imagined tensor has no device, so no part of the options can be on a wrong one.
    TopKOptions anywhere = options;
    anywhere.context = {};
    anywhere.status = nullptr;
    const XTensor a = ShapeOnly(shape, type, options.lengths != nullptr ? options.lengths->devID : -1);
    TopKResult result;
    return Explain(a, core::New(result.values), core::New(result.index), dim, k, anywhere, &limits);
}

const char* TopKAlgorithmName(TopKAlgorithm algorithm) {
    constexpr const char* kNames[] = {"auto", "heap", "radix", "sort"};
    const auto number = static_cast<std::size_t>(algorithm);
    return number < std::size(kNames) ? kNames[number] : "unknown";
}

std::string TopKPlan::ToString() const {
    std::string text = MakeMessage("algorithm: ", TopKAlgorithmName(algorithm), "\nkernel:    ", kernel,
                                   "\nreason:    ", reason, "\nlaunch:    ", launch,
                                   "\nscratch:   ", scratchBytes, " bytes");
    if (copyBytes > 0) text += MakeMessage(", ", copyBytes, " of them for copies of views");
    return text;
}

std::ostream& operator<<(std::ostream& out, const TopKPlan& plan) { return out << plan.ToString(); }

}  // namespace kbest
