// What attention's two kernels share.
#pragma once

#include "core/settled.cuh"
#include "layers/attention/stage.h"

namespace kbest::attention {

inline constexpr int kLeastAttentionWarps = 4;
inline constexpr int kMostSplits = 8;

// The positions that a row sees.
struct Sight {
    int begin;
    int end;
};

// A row past the last has a count of 0.
__device__ inline Span LoadSpan(const Problem& problem, std::int64_t row) {
    constexpr int kVectors = sizeof(Span) / sizeof(uint4);
    uint4 vectors[kVectors] = {};
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
        if (row < problem.queries.outer)
            vectors[i] = core::LoadSettled(reinterpret_cast<const uint4*>(problem.spans + row) + i);
    }
    Span span;
    memcpy(&span, vectors, sizeof(Span));
    return span;
}

__device__ inline Sight SightOf(const Span& span, int window) {
    return {window > 0 && span.position >= window ? span.position - window + 1 : 0,
            window > 0 && span.count - span.position > window ? span.position + window : span.count};
}

// The row of a relative table for a key at this distance from its query.
__device__ inline int RelativeRow(const Relative& relative, int distance) {
    const int row = min(max(distance, -relative.reach), relative.reach) + relative.reach;
    return relative.buckets != nullptr ? core::LoadSettled(relative.buckets + row) : row;
}

// Up to this many warps, a kernel's time is that of one of them.
inline std::int64_t SpareWarps(const DeviceLimits& gpu) { return std::int64_t{8} * gpu.multiprocessors; }

// How many warps share each of `tasks`, as a power of two, if a warp takes `positions` at a time. Only while
// the card has room to spare is that worth the cost of merging their results.
int SplitShift(const Problem& problem, const DeviceLimits& gpu, std::int64_t tasks, int positions);

// For any problem. It is faster if all rows and the memory are aligned to 16 bytes.
void AttendByLanes(const Problem& problem, bool isAligned, const DeviceLimits& gpu, CUstream_st* stream);

// For aligned heads of 64 or 128 items of a 16-bit type, with no relative keys.
void AttendByTensorCores(const Problem& problem, const DeviceLimits& gpu, CUstream_st* stream);

}  // namespace kbest::attention
