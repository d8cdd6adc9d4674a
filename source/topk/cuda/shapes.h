// From the few numbers that tuning chooses to a complete plan: grids, shared memory, scratch and batches.
// Every shape gives the right answer, so a choice among them changes only the time.
#pragma once

#include <kbest/device_limits.h>

#include <optional>

#include "topk/cuda/guesses.h"
#include "topk/cuda/plan.h"
#include "topk/problem.h"

namespace kbest::topk {

inline constexpr int kNoGroups = -1;

// Scratch of the segmented sort. A batch has at least one row, whatever that needs.
inline constexpr std::size_t kSortScratchCap = std::size_t{256} << 20;

// An input of more bytes than this comes from memory, not from L2.
inline constexpr double kCachedBytes = 32e6;

struct NetworkShape {
    int laneShift = 0;
};

struct HeapShape {
    int threads = 32;
    int rowShift = 0;
    int sampleStride = 0;  // a seed reads one item in so many, and needs two stripes or more; 0 for none
};

struct BlockRadixShape {
    int threads = 32;
    int clusterSize = 1;
    int summitShift = kNoGroups;
    int levels = 0;
    int groupShifts[Pyramid::kMaxLevels] = {};
};

struct StripesShape {
    int threads = 32;
    int clusterSize = 1;
    int teamShift = 0;
};

struct SieveShape {
    int threads = 32;
    int clusterSize = 1;
    int guess = 0;  // one of kGuesses
    bool samplesWholeVectors = true;
    int tilesAhead = 0;
};

struct SegmentedSortShape {
    int groupShift = kNoGroups;
    int bucketItems = 0;  // about so many in each; 0 to merge instead
};

// Each is empty if the shape does not fit the problem or the card.
std::optional<CudaPlan> PlanFor(const Problem& problem, const NetworkShape& shape,
                                const DeviceLimits& limits);
std::optional<CudaPlan> PlanFor(const Problem& problem, const HeapShape& shape, const DeviceLimits& limits);
std::optional<CudaPlan> PlanFor(const Problem& problem, const BlockRadixShape& shape,
                                const DeviceLimits& limits);
std::optional<CudaPlan> PlanFor(const Problem& problem, const StripesShape& shape,
                                const DeviceLimits& limits);
std::optional<CudaPlan> PlanFor(const Problem& problem, const SieveShape& shape, const DeviceLimits& limits);
std::optional<CudaPlan> PlanFor(const Problem& problem, const SegmentedSortShape& shape,
                                const DeviceLimits& limits);

inline std::int64_t Rows(const Problem& problem) { return problem.input.RowCount(); }

inline bool IsStrided(const Problem& problem) { return problem.input.strides.along != 1; }

// The stripes and the sieve are compiled for these rows alone.
inline bool IsContiguousFloats(const Problem& problem) {
    return !IsStrided(problem) && IsIn<FloatTypes>(problem.input.type);
}

inline double InputBytes(const Problem& problem) {
    return static_cast<double>(Rows(problem)) * static_cast<double>(problem.N()) *
           UnitSize(problem.input.type);
}

// Rows that run at once: equal batches, as few as the grid and the limit on scratch allow.
std::int64_t BatchRows(const Problem& problem, std::int64_t blocksPerRow, std::size_t scratchPerRow = 0);

// Elements in a vector.
int VectorWidth(const Problem& problem);

// How many groups a row of `length` elements can touch, at its worst alignment.
std::int64_t GroupCount(const Problem& problem, std::int64_t length, int groupShift);

// The greatest k for which the smallest shape fits, whatever the other sizes.
std::int64_t MaxHeapK(TENSOR_DATA_TYPE dataType, const DeviceLimits& limits);
std::int64_t MaxBlockRadixK(TENSOR_DATA_TYPE dataType, const DeviceLimits& limits);

}  // namespace kbest::topk
