#include "topk/cuda/planner.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "select/cuda/sizes.h"
#include "topk/cuda/shapes.h"

namespace kbest::topk {
namespace {

using std::int64_t;

int Log2(int64_t x) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(std::max<int64_t>(x, 1)))) - 1;
}

CudaPlan Because(const char* reason, std::optional<CudaPlan> plan) {
    plan->reason = reason;
    return *plan;
}

CudaPlan PlanHeap(const Problem& p, const DeviceLimits& limits) {
    if (p.k <= 16 && p.n <= 512)
        return Because("short rows and a small k fit in registers",
                       PlanFor(p, NetworkShape{std::clamp(Log2(p.n) - 5, 0, 5)}, limits));
    for (int threads = 256; threads >= 32; threads /= 2) {
        const int rowShift = std::min(Log2(p.inner), 5);
        if (auto plan = PlanFor(
                p, HeapShape{threads, rowShift, threads >> rowShift > 1 && p.n >= 64 * p.k ? 8 : 0}, limits))
            return Because("heaps", plan);
    }
    return Because("heaps", PlanFor(p, HeapShape{}, limits));
}

CudaPlan PlanRadix(const Problem& p, const DeviceLimits& limits) {
    const int widthBits = Log2(VectorWidth(p));
    const int64_t rows = p.outer * p.inner;
    BlockRadixShape shape;
    int64_t length = p.n;
    const bool strided = p.inputStrides.along != 1;
    while (shape.levels < 3 && length >= 64 * p.k &&
           (length > (rows > 100 ? 1 << 19 : 1 << 18) || (strided && shape.levels == 0))) {
        const int shift = std::clamp(Log2(length / p.k) / 2 - widthBits, std::max(4 - widthBits, 0), 5);
        shape.groupShifts[shape.levels++] = shift;
        length = GroupCount(p, length, shift);
    }
    shape.threads =
        std::clamp(1 << (Log2(length) - 5 > 0 ? Log2(length) - 5 : 0), 32, p.k > 512 ? 1024 : 512);
    if (length >= 4 * p.k * VectorWidth(p)) {
        shape.summitShift = std::clamp(Log2(length / p.k) / 2 - widthBits + 1, 0, 5);
        while (rows * shape.clusterSize < limits.multiprocessors &&
               shape.clusterSize < limits.maxClusterSize && length / shape.clusterSize > 8192)
            shape.clusterSize *= 2;
    }
    if (auto plan = PlanFor(p, shape, limits)) return Because("radix", plan);
    return Because("radix", PlanFor(p, BlockRadixShape{1024}, limits));
}

CudaPlan PlanSort(const Problem& p, const DeviceLimits& limits) {
    const int shift = std::clamp(Log2(p.n / p.k) / 2 - Log2(VectorWidth(p)), 3, 5);
    return Because("sort", PlanFor(p, SegmentedSortShape{p.n / p.k >= 256 ? shift : kNoGroups}, limits));
}

}  // namespace

int64_t MaxK(TopKAlgorithm algorithm, TENSOR_DATA_TYPE dataType, const DeviceLimits& limits) {
    if (algorithm == TopKAlgorithm::Heap) return MaxHeapK(dataType, limits);
    if (algorithm == TopKAlgorithm::Radix) return MaxBlockRadixK(dataType, limits);
    return std::numeric_limits<std::int32_t>::max();
}

std::optional<CudaPlan> PlanCuda(const Problem& p, TopKAlgorithm algorithm, const DeviceLimits& limits) {
    if (p.k > MaxK(algorithm, p.dataType, limits)) return std::nullopt;
    if (algorithm == TopKAlgorithm::Auto) {
        algorithm = p.k > MaxBlockRadixK(p.dataType, limits) ? TopKAlgorithm::Sort : TopKAlgorithm::Radix;
        if (p.k <= 16 && (p.n <= 512 || p.inner > 1)) algorithm = TopKAlgorithm::Heap;
    }
    if (algorithm == TopKAlgorithm::Heap) return PlanHeap(p, limits);
    return algorithm == TopKAlgorithm::Radix ? PlanRadix(p, limits) : PlanSort(p, limits);
}

}  // namespace kbest::topk
