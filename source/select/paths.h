// Counts of the overflow and retry paths, as evidence that a test took them. They exist only in a build with
// KBEST_COUNT_PATHS; in any other, CountPath is empty.
#pragma once

#include <kbest/host_device.h>

#include <array>
#include <cstddef>
#include <optional>

namespace kbest::select {

enum class Path {
    CpuListFull,
    CpuGroupsResumed,
    CpuBoundFromFront,
    CpuBoundFromEnd,
    CpuChunkCarriesBound,
    CpuRowClosed,
    CpuWrongSideGuessed,
    CpuPoorPivots,
    CpuTiedRunSortedAgain,
    CpuMixedSigns,
    CpuNegativeNan,
    CpuValuesWrittenAgain,
    CpuPiecesMerged,

    GpuBisectionGaveUp,
    GpuBufferOverflowed,
    GpuTieGuessAccepted,
    GpuTieGuessTooLow,
    GpuTieGuessTooHigh,
    GpuNarrowedAgain,
    GpuNarrowedOverIndices,
    GpuCollectedExactly,
    GpuBinsEvenedOut,
    GpuBinsCrowded,
    GpuBoundCutTies,
    GpuHeapBoundRaised,
    GpuHeapStripeClosed,
    GpuGridCountsJoined,
    GpuGridCountedAgain,
    GpuGridUndecidedRanked,
    GpuScratchReusedByBatch,
};

inline constexpr std::size_t kPathCount = static_cast<std::size_t>(Path::GpuScratchReusedByBatch) + 1;
using PathCounts = std::array<unsigned long long, kPathCount>;

// The counts since the process began, or nothing in a build that does not count. With `withGpu` they include
// those of the current GPU, whose work must have finished.
std::optional<PathCounts> ReadPathCounts(bool withGpu);

#ifdef KBEST_COUNT_PATHS

void CountOnHost(Path path);
bool AddGpuCounts(PathCounts (*read)());

#ifdef __CUDACC__
// Each .cu file is a module with its own copy.
static __device__ unsigned long long gpuPathCounts[kPathCount];
[[maybe_unused]] static const bool kGpuCountsAdded = AddGpuCounts([] {
    PathCounts counts{};
    cudaMemcpyFromSymbol(counts.data(), gpuPathCounts, sizeof counts);  // a failure reads as "never taken"
    return counts;
});
#endif

// In a kernel, only a block's first thread counts.
KBEST_HOST_DEVICE inline void CountPath(Path path, bool isTaken = true) {
    if (!isTaken) return;
#ifdef __CUDA_ARCH__
    if (threadIdx.x == 0) atomicAdd(&gpuPathCounts[static_cast<int>(path)], 1ULL);
#else
    CountOnHost(path);
#endif
}

#else

KBEST_HOST_DEVICE inline void CountPath(Path /*path*/, bool /*isTaken*/ = true) {}

#endif

}  // namespace kbest::select
