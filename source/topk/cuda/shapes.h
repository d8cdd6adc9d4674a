// A kernel's launch shape is the few numbers that tuning chooses. PlanFor completes one into a plan, with
// grids, shared memory, scratch and batches. Every shape gives the right answer; only the time differs.
#pragma once

#include <kbest/device_limits.h>

#include <optional>

#include "topk/cuda/plan.h"
#include "topk/problem.h"

namespace kbest::topk {

inline constexpr int kWarp = 32;
inline constexpr int kNoGroups = -1;  // in place of a group shift

// The most scratch that a batch takes, unless a single row needs more.
inline constexpr std::size_t kScratchCap = std::size_t{256} << 20;

// An input of more bytes than this comes from memory, not from L2.
inline constexpr double kCachedBytes = 32e6;

struct NetworkShape {
    int laneShift = 0;
};

struct HeapShape {
    int threads = 32;
    int rowShift = 0;
    int sampleStride = 0;  // 0 for no bound; a bound needs two stripes or more
};

struct BlockRadixShape {
    int threads = 32;
    int clusterSize = 1;
    int fusedShift = kNoGroups;
    int levels = 0;
    int groupShifts[Pyramid::kMaxLevels] = {};
};

struct StripesShape {
    int threads = 32;
    int clusterSize = 1;
    int setShift = 0;
};

// The sieve guesses its bound from a sample of the row. The sample holds a random number of the row's best k,
// and the guess is too high if those alone meet the quorum. So each quorum comes with the sample size at
// which that happens to one row in a million. A larger sample costs more, but fewer items reach its bound.
struct Guess {
    select::Quorum quorum;
    double sampledWinners;  // how many of the best k the sample holds, on average
    double medianKept;      // the median number of items that reach the bound, in multiples of k
    double mostKept;        // the same number, which only one row in a million exceeds
};

inline constexpr Guess kGuesses[] = {
    {{0, 4, 1}, 0.075, 52, 302},    {{0, 6, 1}, 0.339, 18.2, 82},   {{0, 8, 1}, 0.816, 10.6, 40.7},
    {{0, 12, 1}, 2.36, 6.06, 19.2}, {{0, 16, 1}, 4.70, 4.52, 12.7}, {{1, 12, 2}, 9.87, 3.39, 9.39},
    {{2, 12, 3}, 24.9, 2.50, 5.40}, {{3, 16, 5}, 100, 1.76, 2.91},  {{4, 16, 9}, 231, 1.50, 2.16},
    {{5, 16, 17}, 517, 1.32, 1.72}, {{5, 22, 17}, 897, 1.28, 1.61},
};

struct SieveShape {
    int threads = 32;
    int clusterSize = 1;
    int guess = 0;  // an index into kGuesses
    bool samplesWholeVectors = true;
    int prefetchedTiles = 0;
};

struct GridRadixShape {
    int groupShift = kNoGroups;
    int bucketItems = 0;  // the average size of a bucket; 0 to use the merge sort instead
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
std::optional<CudaPlan> PlanFor(const Problem& problem, const GridRadixShape& shape,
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

// Elements in a 16-byte vector.
inline int VectorWidth(const Problem& problem) { return select::kVectorBytes / UnitSize(problem.input.type); }

// How many groups a row of `length` elements can touch, at its worst alignment.
std::int64_t GroupCount(const Problem& problem, std::int64_t length, int groupShift);

// The greatest k for which the smallest shape fits, whatever the other sizes.
std::int64_t MaxHeapK(TENSOR_DATA_TYPE dataType, const DeviceLimits& limits);
std::int64_t MaxBlockRadixK(TENSOR_DATA_TYPE dataType, const DeviceLimits& limits);

}  // namespace kbest::topk
