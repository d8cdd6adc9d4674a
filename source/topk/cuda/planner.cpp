// The choice among the kernels. tuning.h says where its thresholds come from.
#include "topk/cuda/planner.h"

#include <cmath>
#include <limits>

#include "topk/cuda/tuning.h"

namespace kbest::topk {
namespace {

using std::int64_t;

CudaPlan Because(const char* reason, CudaPlan plan) {
    plan.reason = reason;
    return plan;
}

// Networks cost more an element than the radix kernel, the more so for a larger k, but nothing a row. For
// 65,536 rows and k = 8 they take 90 against 145 at n = 500, and 170 against 158 at n = 1,000. Items of 16
// bits pack, which halves the cost. Along a strided axis heaps win up to k = 4: 64 x 500 x 512 takes them 30
// against 43 at k = 2, but 76 against 70 at k = 16.
bool SuitsNetworks(const Problem& problem) {
    if (problem.K() > NetworkPlan::kMaxKept) return false;
    const bool hasManyRows = Rows(problem) >= 512;
    if (IsStrided(problem) && hasManyRows) {
        return problem.N() <= 1024 && (problem.K() > 4 || problem.N() <= 32 || Rows(problem) < 8192);
    }
    const bool isPacked = UnitSize(problem.input.type) <= 2;
    return problem.N() <= (problem.K() <= 8 ? 900 : 512) * (isPacked && hasManyRows ? 2 : 1);
}

// Along a strided axis the radix kernel fetches a sector for every element that it reads again. Heaps read
// once, but need many rows to fill the card, and slow down as k grows. For n = 4,096, k = 16, heaps take 130
// against 213 on 16,384 rows, but 60 against 59 on 4,096.
bool SuitsHeaps(const Problem& problem, const DeviceLimits& limits) {
    if (!IsStrided(problem) || problem.K() > MaxHeapK(problem.input.type, limits)) return false;
    if (problem.N() <= 1024 && problem.input.inner >= 8 && problem.K() <= 64) return Rows(problem) >= 8192;
    return problem.K() <= 16 && Rows(problem) >= (problem.K() <= 8 ? 4096 : 8192);
}

// The next two estimate microseconds, by rough fits. At k = 8,192 the block radix select takes 39 against the
// grid's 41 for 1 x 128,000, 61 against 51 for 1 x 10^6, and 161 against 261 for 64 x 10^6.
double BlockRadixTime(const Problem& problem, const BlockRadixPlan& plan, const DeviceLimits& limits) {
    auto visited = static_cast<double>(problem.N());
    double gathered = 0;
    for (int level = 0; level < plan.pyramid.levels + (plan.hasFusedLevel ? 1 : 0); ++level) {
        const int group = VectorWidth(problem) << plan.pyramid.maxima[level].groupShift;
        visited /= group;
        gathered += static_cast<double>(problem.K()) * group;
    }
    const double waves = std::ceil(static_cast<double>(Rows(problem)) / limits.multiprocessors);
    // The slower merge sort takes over when the ranking's bins are too full: from the many ties of a type
    // with few values, or from float keys on both sides of zero, as in half a row.
    const bool isCoarse = UnitSize(problem.input.type) == 1 || problem.input.type == X_BFLOAT16;
    const double eachWinner =
        problem.sorted ? (isCoarse || 2 * problem.K() >= problem.N() ? 4e-3 : 2e-3) : 0.4e-3;
    return waves * (0.5e-3 * visited + 0.25e-3 * gathered + eachWinner * static_cast<double>(problem.K()));
}

double GridRadixTime(const Problem& problem, const GridRadixPlan& plan, const DeviceLimits& limits) {
    const auto k = static_cast<double>(problem.K());
    const bool hasGroups = plan.pyramid.levels > 0;
    const double visited = hasGroups ? k * (VectorWidth(problem) << plan.pyramid.maxima[0].groupShift)
                                     : static_cast<double>(problem.N());
    const double rowsEach = static_cast<double>(Rows(problem)) / limits.multiprocessors;
    const double launches = (hasGroups ? 50 : 20) + (problem.sorted ? 21 : 0);
    return launches + rowsEach * (0.7e-3 * visited + (problem.sorted ? 5.5e-3 * k : 0));
}

CudaPlan PlanHeapFamily(const Problem& problem, const DeviceLimits& limits) {
    if (SuitsNetworks(problem)) {
        return Because("short rows and a small k fit in registers", TunedNetwork(problem, limits));
    }
    return Because("heaps read the rows in place, once, and k of them fit shared memory",
                   TunedHeap(problem, limits));
}

std::optional<CudaPlan> PlanCluster(const Problem& problem, const DeviceLimits& limits) {
    if (const auto plan = TunedStripes(problem, limits))
        return Because("k is small, so only the best stripes of each row are read again", *plan);
    if (const auto plan = TunedSieve(problem, limits))
        return Because("k is large, and a sample gives a bound with which one read is enough", *plan);
    return std::nullopt;
}

CudaPlan PlanBlockRadix(const Problem& problem, const DeviceLimits& limits) {
    const CudaPlan plan = TunedBlockRadix(problem, limits);
    const auto& radix = std::get<BlockRadixPlan>(plan.kernel);
    return Because(
        radix.hasFusedLevel || radix.pyramid.levels > 0
            ? "k is well under n, so only the best groups of each row are read again"
            : "a block holds a row's k candidates in shared memory, and groups would not save a read",
        plan);
}

CudaPlan PlanAuto(const Problem& problem, const DeviceLimits& limits) {
    if (SuitsNetworks(problem) || SuitsHeaps(problem, limits)) return PlanHeapFamily(problem, limits);
    if (const auto plan = PlanCluster(problem, limits)) return *plan;
    if (problem.K() > MaxBlockRadixK(problem.input.type, limits)) {
        return Because("k candidates exceed a block's shared memory", TunedGridRadix(problem, limits));
    }
    const CudaPlan radix = PlanBlockRadix(problem, limits);
    // For so small a k, the grid radix select's launches alone take longer than the one block.
    if (problem.K() < 1024) return radix;
    const CudaPlan sort = TunedGridRadix(problem, limits);
    if (BlockRadixTime(problem, std::get<BlockRadixPlan>(radix.kernel), limits) <=
        GridRadixTime(problem, std::get<GridRadixPlan>(sort.kernel), limits)) {
        return radix;
    }
    return Because("k is large, and one block a row would leave most of the card idle", sort);
}

}  // namespace

int64_t MaxK(TopKAlgorithm algorithm, TENSOR_DATA_TYPE dataType, const DeviceLimits& limits) {
    if (algorithm == TopKAlgorithm::Heap) return MaxHeapK(dataType, limits);
    if (algorithm == TopKAlgorithm::Radix) return MaxBlockRadixK(dataType, limits);
    return std::numeric_limits<std::int32_t>::max();
}

std::optional<CudaPlan> PlanCuda(const Problem& problem, TopKAlgorithm algorithm,
                                 const DeviceLimits& limits) {
    if (problem.K() > MaxK(algorithm, problem.input.type, limits)) return std::nullopt;
    switch (algorithm) {
        case TopKAlgorithm::Heap:
            return PlanHeapFamily(problem, limits);
        case TopKAlgorithm::Radix:
            if (const auto plan = PlanCluster(problem, limits)) return plan;
            return PlanBlockRadix(problem, limits);
        case TopKAlgorithm::Sort:
            return Because("the sort family was asked for", TunedGridRadix(problem, limits));
        default:
            return PlanAuto(problem, limits);
    }
}

}  // namespace kbest::topk
