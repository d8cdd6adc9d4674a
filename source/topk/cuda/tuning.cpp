#include "topk/cuda/tuning.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "select/cuda/sizes.h"

namespace kbest::topk {
namespace {

using select::kMaxGroupShift;
using std::int64_t;

constexpr int kWarp = 32;
constexpr int kMaxThreads = 1024;

// The selection kernels use 64 registers, so this many threads fill a multiprocessor.
constexpr int kResidentThreads = 1024;

int FloorLog2(int64_t x) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(std::max<int64_t>(x, 1)))) - 1;
}
int64_t FloorPowerOfTwo(int64_t x) { return int64_t{1} << FloorLog2(x); }
int64_t CeilPowerOfTwo(int64_t x) { return FloorPowerOfTwo(2 * x - 1); }

// Threads a row if the rows are to fill the card just once.
int64_t ThreadsToFill(const Problem& problem, const DeviceLimits& limits) {
    return FloorPowerOfTwo(int64_t{limits.multiprocessors} * kResidentThreads / Rows(problem));
}

// With `levels` levels of groups, each visit takes the same time when a group has (length / k)^(1 / (levels +
// 1)) elements.
int BalancedShift(const Problem& problem, int64_t length, int levels) {
    const double bits =
        std::log2(static_cast<double>(length) / static_cast<double>(problem.k)) / (levels + 1);
    return std::clamp(static_cast<int>(bits + 0.51) - FloorLog2(VectorWidth(problem)), 0, kMaxGroupShift);
}

// A first level in scratch costs memory traffic that the balance leaves out, so for an input that is not
// cached it grows towards 32 elements, and further while reading the groups again stays cheap.
int FirstScratchShift(const Problem& problem, int balancedShift) {
    if (InputBytes(problem) <= kCachedBytes) return balancedShift;
    const int64_t group = std::min(std::max<int64_t>(32, 8192 / problem.k), problem.n / (8 * problem.k));
    const int single = BalancedShift(problem, problem.n, 1);
    return std::max(balancedShift,
                    std::min({FloorLog2(group / VectorWidth(problem)), single + 1, kMaxGroupShift}));
}

// How many levels of groups are worth their fixed cost of about 1 us each.
int LevelCount(const Problem& problem, const DeviceLimits& limits) {
    const int64_t width = VectorWidth(problem);
    const bool isOneStep =
        problem.n <= width * std::min<int64_t>(2 * ThreadsToFill(problem, limits), kMaxThreads);
    if (isOneStep || 2 * problem.n < 7 * width * problem.k) return 0;
    for (int levels = 1; levels < Pyramid::kMaxLevels + 1; ++levels) {
        int64_t top = problem.n;
        for (int left = levels; left > 0; --left)
            top = GroupCount(problem, top, BalancedShift(problem, top, left));
        if (top <= 8192 + 6 * problem.k) return levels;
    }
    return Pyramid::kMaxLevels + 1;
}

// Blocks that read a row of `vectors` for a summit, or 0 if a kernel of its own should take those maxima.
int SummitBlocks(const Problem& problem, int64_t vectors, int groupShift, const DeviceLimits& limits) {
    // A cluster pays only while most of the card would stand idle.
    const int64_t spare =
        std::min<int64_t>(FloorPowerOfTwo(limits.multiprocessors / 2 / Rows(problem)), limits.maxClusterSize);
    if (vectors > 4096 && spare > 1 && vectors <= 4096 * spare) {
        return static_cast<int>(std::min(spare, CeilPowerOfTwo(vectors / 1024)));
    }
    // Long rows fill the card unevenly, unless there are very many. Small groups are too costly to write out.
    const bool hasManyRows = Rows(problem) >= int64_t{4} * limits.multiprocessors;
    const bool hasSmallGroups =
        (VectorWidth(problem) << groupShift) < 16 && 4 * Rows(problem) >= limits.multiprocessors;
    return vectors <= (hasManyRows ? 16384 : 8192) || (hasSmallGroups && vectors <= 65536) ? 1 : 0;
}

// Adds `levels` levels of groups, and returns the most vectors that one block visits in a step.
int64_t AddLevels(const Problem& problem, int levels, bool allowsSummit, const DeviceLimits& limits,
                  BlockRadixShape& shape) {
    int64_t length = problem.n;
    int64_t vectors = 0;
    for (int left = levels; left > 0; --left) {
        const bool isFirst = left == levels;
        int shift = BalancedShift(problem, length, left);
        const int64_t read = GroupCount(problem, length, 0);
        const bool canBeSummit = allowsSummit && left == 1 && (!isFirst || problem.inputStrides.along == 1);
        if (const int blocks = canBeSummit ? SummitBlocks(problem, read, shift, limits) : 0) {
            shape.summitShift = shift;
            shape.clusterSize = blocks;
            vectors = std::max(vectors, read / blocks / select::kMaximaLoads);
        } else if (shape.levels < Pyramid::kMaxLevels) {
            // Each strided element that is read again costs a whole sector, which favours smaller groups.
            if (isFirst)
                shift = problem.inputStrides.along == 1 ? FirstScratchShift(problem, shift)
                                                        : std::max(shift - 1, 1);
            shape.groupShifts[shape.levels++] = shift;
        } else {
            break;
        }
        vectors = std::max(vectors, (problem.k + problem.k / 4) << shift);
        length = GroupCount(problem, length, shift);
    }
    return std::max(vectors, GroupCount(problem, length, 0) - 1);
}

std::optional<CudaPlan> BlockRadixWith(const Problem& problem, int levels, bool allowsSummit,
                                       const DeviceLimits& limits) {
    BlockRadixShape shape;
    const int64_t vectors = AddLevels(problem, levels, allowsSummit, limits, shape);
    // Threads beyond one a vector only lengthen the barriers.
    const int64_t useful = std::clamp<int64_t>(CeilPowerOfTwo(vectors), 128,
                                               problem.k <= 64 && vectors <= 4096 ? 512 : kMaxThreads);
    shape.threads = static_cast<int>(
        std::clamp<int64_t>(ThreadsToFill(problem, limits) / shape.clusterSize, kWarp, useful));

    // Where shared memory lets few blocks be resident, larger ones keep the multiprocessor full.
    std::optional<CudaPlan> plan = PlanFor(problem, shape, limits);
    while (plan && shape.threads < useful) {
        const std::size_t bytes = std::get<BlockRadixPlan>(plan->kernel).sharedBytes + 1024;
        if (limits.sharedBytesPerMultiprocessor / bytes * shape.threads >= kResidentThreads) break;
        shape.threads *= 2;
        const std::optional<CudaPlan> larger = PlanFor(problem, shape, limits);
        if (!larger) break;
        plan = larger;
    }
    return plan;
}

}  // namespace

std::optional<CudaPlan> TunedNetwork(const Problem& problem, const DeviceLimits& limits) {
    // Each doubling of the lanes costs a merge, so a lane takes 64 elements or more unless the card would
    // idle. Rows that cannot be read as vectors need more lanes to use whole sectors.
    const bool hasVectors =
        problem.inputStrides.along != 1 || problem.inputStrides.outer % VectorWidth(problem) == 0;
    const int64_t lanes = std::max(problem.n / (hasVectors ? 64 : 24),
                                   std::min(ThreadsToFill(problem, limits) / 4, problem.n / 6));
    return PlanFor(problem, NetworkShape{std::min(FloorLog2(lanes), 5)}, limits);
}

CudaPlan TunedHeap(const Problem& problem, const DeviceLimits& limits) {
    for (int threads = 512; threads >= kWarp; threads /= 2) {
        // Stripes fill the card, but each has a heap to fill and to merge. A warp must also cover 32 bytes of
        // neighbouring elements, which takes several stripes where few rows are neighbours.
        const int64_t neighbours = problem.inputStrides.along == 1 ? 1 : problem.inner;
        const int64_t forSectors = 32 / (UnitSize(problem.dataType) * std::min<int64_t>(neighbours, 32)) * 2;
        const int64_t wanted =
            std::min(std::max(ThreadsToFill(problem, limits), forSectors), problem.n / (4 * problem.k));
        const auto stripes = static_cast<int>(std::min<int64_t>(FloorPowerOfTwo(wanted), threads));
        // A seed costs a few percent on random rows, and saves sorted ones an insertion for every element.
        const bool isSeeded = stripes > 1 && problem.n >= 128 * problem.k;
        const HeapShape shape{threads, FloorLog2(threads / stripes), isSeeded ? 16 : 0};
        const std::optional<CudaPlan> plan = PlanFor(problem, shape, limits);
        if (!plan) continue;
        const bool leavesRoom =
            3 * std::get<HeapPlan>(plan->kernel).sharedBytes <= limits.sharedBytesPerMultiprocessor;
        if (leavesRoom || threads <= 2 * kWarp) return *plan;
    }
    return PlanFor(problem, HeapShape{}, limits).value();
}

CudaPlan TunedBlockRadix(const Problem& problem, const DeviceLimits& limits) {
    const int levels = LevelCount(problem, limits);
    // What does not fit shared memory goes without a summit, and then without groups.
    if (const auto plan = BlockRadixWith(problem, levels, true, limits)) return *plan;
    if (const auto plan = BlockRadixWith(problem, levels, false, limits)) return *plan;
    return BlockRadixWith(problem, 0, false, limits).value();
}

CudaPlan TunedSegmentedSort(const Problem& problem, const DeviceLimits& limits) {
    // Groups save three reads of the input, and cost seven more launches.
    const bool hasGroups = InputBytes(problem) > kCachedBytes / 2 && problem.n / problem.k >= 128;
    const int shift = FirstScratchShift(problem, BalancedShift(problem, problem.n, 1));
    return PlanFor(problem, SegmentedSortShape{hasGroups ? shift : kNoGroups}, limits).value();
}

}  // namespace kbest::topk
