// The choice among the kernels. tuning.h says where its thresholds come from.
#include "topk/cuda/planner.h"

#include <limits>

#include "topk/cuda/tuning.h"

namespace kbest::topk {
namespace {

using std::int64_t;

CudaPlan Because(const char* reason, CudaPlan plan) {
    plan.reason = reason;
    return plan;
}

bool IsStrided(const Problem& problem) { return problem.inputStrides.along != 1; }

// Networks cost more an element than the radix kernel, the more so for a larger k, but nothing a row.
bool SuitsNetworks(const Problem& problem) {
    if (problem.k > NetworkPlan::kMaxKept) return false;
    if (IsStrided(problem))
        return problem.n <= 1024 && (problem.k > 4 || problem.n <= 32 || Rows(problem) < 4096);
    const bool isPacked = UnitSize(problem.dataType) <= 2;
    return problem.n <= (problem.k <= 8 ? 1024 : 512) * (isPacked && Rows(problem) >= 512 ? 2 : 1);
}

// Along a strided axis the radix kernel fetches a sector for every element that it reads again. Heaps read
// once, but need many rows to fill the card and slow down as k grows.
bool SuitsHeaps(const Problem& problem, const DeviceLimits& limits) {
    if (!IsStrided(problem) || problem.k > MaxHeapK(problem.dataType, limits)) return false;
    if (problem.n <= 1024 && problem.inner >= 8 && problem.k <= 64) return Rows(problem) >= 8192;
    if (problem.k > 16) return false;
    return Rows(problem) >= 256 * std::max<int64_t>(problem.k, 4);
}

// One block a row leaves the card idle when rows are few and each has much to visit.
bool SuitsBlockRadix(const Problem& problem, const CudaPlan& plan, const DeviceLimits& limits) {
    const auto& radix = std::get<BlockRadixPlan>(plan.kernel);
    const bool hasGroups = radix.hasSummit || radix.pyramid.levels > 0;
    if (hasGroups) return problem.k < 6000 || 8 * Rows(problem) > limits.multiprocessors;
    return problem.n <= 40000 ||
           (3 * Rows(problem) > 2 * int64_t{limits.multiprocessors} && problem.n < 128 * problem.k);
}

CudaPlan PlanHeapFamily(const Problem& problem, const DeviceLimits& limits) {
    if (SuitsNetworks(problem)) {
        return Because("short rows and a small k fit in registers", TunedNetwork(problem, limits).value());
    }
    return Because("heaps read the rows in place, once, and k of them fit shared memory",
                   TunedHeap(problem, limits));
}

CudaPlan PlanRadixFamily(const Problem& problem, const DeviceLimits& limits) {
    const CudaPlan plan = TunedBlockRadix(problem, limits);
    const auto& radix = std::get<BlockRadixPlan>(plan.kernel);
    return Because(
        radix.hasSummit || radix.pyramid.levels > 0
            ? "k is well under n, so only the best groups of each row are read again"
            : "a block holds a row's k candidates in shared memory, and groups would not save a read",
        plan);
}

CudaPlan PlanAuto(const Problem& problem, const DeviceLimits& limits) {
    if (SuitsNetworks(problem) || SuitsHeaps(problem, limits)) return PlanHeapFamily(problem, limits);
    if (problem.k > MaxBlockRadixK(problem.dataType, limits)) {
        return Because("k candidates exceed a block's shared memory", TunedSegmentedSort(problem, limits));
    }
    const CudaPlan plan = PlanRadixFamily(problem, limits);
    if (SuitsBlockRadix(problem, plan, limits)) return plan;
    return Because("k is large and the rows are too long for one block each",
                   TunedSegmentedSort(problem, limits));
}

}  // namespace

int64_t MaxK(TopKAlgorithm algorithm, TENSOR_DATA_TYPE dataType, const DeviceLimits& limits) {
    if (algorithm == TopKAlgorithm::Heap) return MaxHeapK(dataType, limits);
    if (algorithm == TopKAlgorithm::Radix) return MaxBlockRadixK(dataType, limits);
    return std::numeric_limits<std::int32_t>::max();
}

std::optional<CudaPlan> PlanCuda(const Problem& problem, TopKAlgorithm algorithm,
                                 const DeviceLimits& limits) {
    if (problem.k > MaxK(algorithm, problem.dataType, limits)) return std::nullopt;
    switch (algorithm) {
        case TopKAlgorithm::Heap:
            return PlanHeapFamily(problem, limits);
        case TopKAlgorithm::Radix:
            return PlanRadixFamily(problem, limits);
        case TopKAlgorithm::Sort:
            return Because("the sort family was asked for", TunedSegmentedSort(problem, limits));
        default:
            return PlanAuto(problem, limits);
    }
}

}  // namespace kbest::topk
