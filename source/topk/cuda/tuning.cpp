#include "topk/cuda/tuning.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace kbest::topk {
namespace {

using math::CeilPowerOfTwo;
using math::FloorLog2;
using math::FloorPowerOfTwo;
using select::CeilDiv;
using select::kMaxGroupShift;
using std::int64_t;

constexpr int kMaxThreads = 1024;

// The selection kernels use 64 registers, so this many threads fill a multiprocessor.
constexpr int kResidentThreads = 1024;

// The threads for each row with which all rows together just fill the card.
int64_t ThreadsToFill(const Problem& problem, const DeviceLimits& limits) {
    return FloorPowerOfTwo(int64_t{limits.multiprocessors} * kResidentThreads / Rows(problem));
}

// The group shift at which every level takes the same time to visit. With `levels` levels still to add, a
// group then has (length / k)^(1 / (levels + 1)) elements.
int BalancedShift(const Problem& problem, int64_t length, int levels) {
    const double bits =
        std::log2(static_cast<double>(length) / static_cast<double>(problem.K())) / (levels + 1);
    // A large k takes three passes over the top and one over the groups, so there larger groups pay
    // (8 x 131,072, k = 2,048: 18.7 with 16 elements, 19.9 with 8).
    const bool favoursGroups = problem.K() > select::kMaxBoundedK && levels == 1 && bits >= 3;
    return std::clamp(
        static_cast<int>(bits + (favoursGroups ? 1.01 : 0.51)) - FloorLog2(VectorWidth(problem)), 0,
        kMaxGroupShift);
}

// A first level in scratch costs memory traffic that BalancedShift leaves out. So for an input that is not
// cached its groups grow towards 32 elements, and further while reading k of them again stays cheap.
int FirstScratchShift(const Problem& problem, int balancedShift) {
    if (InputBytes(problem) <= kCachedBytes) return balancedShift;
    const int64_t group =
        std::min(std::max<int64_t>(32, 16384 / problem.K()), problem.N() / (8 * problem.K()));
    const int single = BalancedShift(problem, problem.N(), 1);
    return std::max(balancedShift,
                    std::min({FloorLog2(group / VectorWidth(problem)), single + 1, kMaxGroupShift}));
}

// Each strided element that is read again costs a whole sector, and each maximum a scattered write. Groups of
// 16 or 32 suit most rows: 64 x 32,000 x 64, k = 8, takes 227 with groups of 32, and 246 with 64.
int FirstStridedShift(const Problem& problem, int balancedShift) {
    const int widthBits = FloorLog2(VectorWidth(problem));
    const int least = problem.N() >= 48 * problem.K() ? 4 - widthBits : 0;
    const int most = (problem.N() >= 65536 ? 6 : 5) - widthBits;
    return std::clamp(balancedShift, least, most);
}

// Short rows that share their sectors with few others read well enough one by one (4,096 x 1,000 x 4, k = 64:
// 95 against 112).
bool IsNearlyContiguous(const Problem& problem) {
    return problem.N() <= 2048 && std::abs(problem.input.strides.along) <= VectorWidth(problem);
}

// Groups pay from 4 k vectors on (4,096 x 2,001, k = 128: 39 with, 37 without). They pay sooner where a pass
// over the input is strided, or where a cluster can share it (1 x 60,000, k = 5,000: 26 with, 39 without). A
// row that the block covers in a step or two needs none.
bool HasGroups(const Problem& problem, const DeviceLimits& limits) {
    const int64_t width = VectorWidth(problem);
    if (problem.N() <= width * std::min<int64_t>(2 * ThreadsToFill(problem, limits), kMaxThreads))
        return false;
    const bool isShared = 2 * Rows(problem) <= limits.multiprocessors;
    return 2 * problem.N() >= (IsStrided(problem) ? 4 : (isShared ? 5 : 8)) * width * problem.K();
}

// The longest top level. At this length, selecting from it takes about as long as adding a level above it (1
// x 10^6, k = 50: 10.0 with a top of 7,813, and 9.5 with another level).
int64_t LongestTop(const Problem& problem) { return 8192 + 8 * problem.K(); }

// How many levels, at least one, bring `length` elements down to a short enough top.
int LevelsOver(const Problem& problem, int64_t length) {
    for (int levels = 1; levels <= Pyramid::kMaxLevels; ++levels) {
        int64_t top = length;
        for (int left = levels; left > 0; --left)
            top = GroupCount(problem, top, BalancedShift(problem, top, left));
        if (top <= LongestTop(problem)) return levels;
    }
    return Pyramid::kMaxLevels + 1;
}

// The cluster size for a fused level over `vectors`, or 0 if a pyramid kernel should compute that level.
int FusedLevelBlocks(const Problem& problem, int64_t vectors, int groupShift, const DeviceLimits& limits) {
    // Clusters spread few rows over the card. Large ones are slow to schedule once they cover half of it (16
    // x 128,000, k = 8: 8.4 with 4 blocks, 9.2 with 8).
    const int64_t rows = Rows(problem);
    int64_t blocks = BlocksToFill(problem, limits);
    if (blocks >= 4 && 2 * rows * blocks > limits.multiprocessors) blocks /= 2;
    blocks = vectors <= 4096 || (vectors <= 8192 && blocks == 2 && 4 * rows > limits.multiprocessors)
                 ? 1
                 : std::min(blocks, CeilPowerOfTwo(vectors / 1024));

    // A pyramid kernel reads evenly with the whole card, which wins for long rows (300 x 200,000, k = 20:
    // 85.4 against 86.7) and for a few blocks with much to read. But small groups are costly to write out.
    const double cardShare = static_cast<double>(rows * blocks) / limits.multiprocessors;
    const bool hasSmallGroups = (VectorWidth(problem) << groupShift) < 16;
    int64_t most = blocks == 1 ? 8192 : 4200;
    if (cardShare >= 0.44) most = hasSmallGroups ? 65536 : (cardShare >= 0.9 ? 33000 : 16384);
    // It also reads many narrow rows faster (1,024 x 50,257 bfloat16, k = 40: 45.5 against 47.9).
    if (cardShare >= 4 && UnitSize(problem.input.type) <= 2 && groupShift >= 2) most = 4096;
    return vectors <= most * blocks ? static_cast<int>(blocks) : 0;
}

// Adds levels of groups until the top is short, and returns the most vectors that one block visits in a step.
int64_t AddLevels(const Problem& problem, bool allowsFusing, const DeviceLimits& limits,
                  BlockRadixShape& shape) {
    int64_t length = problem.N();
    int64_t vectors = 0;
    do {
        const int left = LevelsOver(problem, length);
        const bool isFirst = shape.levels == 0;
        const bool isStrided = isFirst && IsStrided(problem);
        int shift = BalancedShift(problem, length, left);
        const int64_t read = GroupCount(problem, length, 0);
        const bool canBeFused = allowsFusing && left == 1 && (!isStrided || IsNearlyContiguous(problem));
        const int blocks = canBeFused ? FusedLevelBlocks(problem, read, shift, limits) : 0;
        if (blocks > 0) {
            shape.fusedShift = shift;
            shape.clusterSize = blocks;
            vectors = std::max(vectors, read / blocks / select::kMaximaLoads);
        } else if (shape.levels < Pyramid::kMaxLevels) {
            if (isFirst)
                shift = isStrided ? FirstStridedShift(problem, shift) : FirstScratchShift(problem, shift);
            shape.groupShifts[shape.levels++] = shift;
        } else {
            break;
        }
        vectors = std::max(vectors, (problem.K() + problem.K() / 4) << shift);
        length = GroupCount(problem, length, shift);
    } while (length > LongestTop(problem) && shape.fusedShift == kNoGroups);
    return std::max(vectors, length / VectorWidth(problem));
}

enum class Groups { Fused, InScratch, None };

std::optional<CudaPlan> BlockRadixWith(const Problem& problem, Groups groups, const DeviceLimits& limits) {
    BlockRadixShape shape;
    const int64_t vectors = groups == Groups::None
                                ? CeilDiv<int64_t>(problem.N(), VectorWidth(problem))
                                : AddLevels(problem, groups == Groups::Fused, limits, shape);
    // Every warp repeats each phase's set-up, so threads beyond one a vector cost time, and for a small k so
    // does the largest block (1 x 32,000, k = 128: 6.4 with 512 threads, 7.5 with 1,024).
    const int64_t most = problem.K() <= 512 && vectors <= 4096 ? 512 : kMaxThreads;
    const int64_t useful = std::clamp<int64_t>(CeilPowerOfTwo(vectors), 128, most);
    const int64_t least = vectors >= (problem.K() > 32 ? 256 : 512) ? 128 : kWarp;
    shape.threads =
        static_cast<int>(std::clamp(ThreadsToFill(problem, limits) / shape.clusterSize, least, useful));
    // Two blocks should fit one multiprocessor, so that the next can start early (128 x 128,000, k = 50: 28.0
    // with 512 threads, 28.6 with 1,024).
    if (shape.fusedShift != kNoGroups && problem.K() <= 512 &&
        2 * Rows(problem) * shape.clusterSize > limits.multiprocessors) {
        shape.threads = std::min(shape.threads, 512);
    }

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

CudaPlan TunedNetwork(const Problem& problem, const DeviceLimits& limits) {
    // Each doubling of the lanes costs a merge, so a lane takes 64 elements or more unless the card would
    // idle. Rows that cannot be read as vectors need more lanes to use whole sectors.
    const bool hasVectors = IsStrided(problem) || problem.input.strides.outer % VectorWidth(problem) == 0;
    const int64_t lanes = std::max(problem.N() / (hasVectors ? 64 : 24),
                                   std::min(ThreadsToFill(problem, limits) / 4, problem.N() / 6));
    return PlanFor(problem, NetworkShape{std::min(FloorLog2(lanes), 5)}, limits).value();
}

CudaPlan TunedHeap(const Problem& problem, const DeviceLimits& limits) {
    for (int threads = IsStrided(problem) && problem.input.inner < 8 && Rows(problem) >= 4096 ? 128 : 512;
         threads >= kWarp; threads /= 2) {
        // Stripes fill the card, but each has a heap to fill and to merge. A warp must also cover 32 bytes of
        // neighbouring elements, which takes several stripes where few rows are neighbours.
        const int64_t neighbours = IsStrided(problem) ? problem.input.inner : 1;
        const int64_t forSectors =
            32 / (UnitSize(problem.input.type) * std::min<int64_t>(neighbours, 32)) * 2;
        // With 4,096 rows of 32,000, k = 8, 16 stripes take 194 and 32 take 261.
        const int64_t fill = ThreadsToFill(problem, limits) / (ThreadsToFill(problem, limits) > 16 ? 2 : 1);
        // A bound costs a few percent on random rows, and saves sorted ones an insertion for each element. It
        // needs several stripes: 81,920 ascending rows of 2,048, k = 8, take 314 with four, 1,237 with one.
        const bool wantsBound = problem.N() >= 128 * problem.K();
        const int64_t wanted = std::min(std::max({fill, forSectors, int64_t{wantsBound ? 4 : 1}}),
                                        problem.N() / (4 * problem.K()));
        const auto stripes = static_cast<int>(std::min<int64_t>(FloorPowerOfTwo(wanted), threads));
        const HeapShape shape{threads, FloorLog2(threads / stripes),
                              wantsBound ? (problem.N() >= 1024 * problem.K() ? 64 : 16) : 0};
        const std::optional<CudaPlan> plan = PlanFor(problem, shape, limits);
        if (!plan) continue;
        const bool leavesRoom =
            3 * std::get<HeapPlan>(plan->kernel).sharedBytes <= limits.sharedBytesPerMultiprocessor;
        if (leavesRoom || threads <= 2 * kWarp) return *plan;
    }
    return PlanFor(problem, HeapShape{}, limits).value();
}

CudaPlan TunedBlockRadix(const Problem& problem, const DeviceLimits& limits) {
    // A plan that does not fit shared memory first loses its fused level, and then its groups.
    if (HasGroups(problem, limits)) {
        if (const auto plan = BlockRadixWith(problem, Groups::Fused, limits)) return *plan;
        if (const auto plan = BlockRadixWith(problem, Groups::InScratch, limits)) return *plan;
    }
    return BlockRadixWith(problem, Groups::None, limits).value();
}

CudaPlan TunedGridRadix(const Problem& problem, const DeviceLimits& limits) {
    // Groups save two or three reads of the input, and cost up to eight more launches.
    const bool hasGroups = InputBytes(problem) > kCachedBytes / 2 && problem.N() / problem.K() >= 128;
    const int shift = FirstScratchShift(problem, BalancedShift(problem, problem.N(), 1));
    // The sample sort takes two passes whatever k is, and the merge sort one more for each doubling of k.
    const int bucketItems = problem.K() >= 1 << 15 ? 4096 : 0;
    return PlanFor(problem, GridRadixShape{hasGroups ? shift : kNoGroups, bucketItems}, limits).value();
}

}  // namespace kbest::topk
