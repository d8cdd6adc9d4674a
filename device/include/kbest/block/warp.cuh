// What the block-level pieces need from a warp. Blocks are one-dimensional, and their last warp may be
// partial.
#pragma once

#include <kbest/host_device.h>

#include <cstring>
#include <type_traits>

namespace kbest {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kFullWarp = 0xFFFFFFFFU;

KBEST_HOST_DEVICE constexpr int WarpCount(int threads) { return (threads + kWarpSize - 1) / kWarpSize; }

__device__ inline int LaneId() { return static_cast<int>(threadIdx.x % kWarpSize); }
__device__ inline int WarpId() { return static_cast<int>(threadIdx.x / kWarpSize); }

// The same, in a form that the compiler knows all lanes to share. After a branch on WarpId it would prepare
// every shuffle and vote for a warp that has split. A whole warp calls it.
__device__ inline int UniformWarpId() { return __shfl_sync(kFullWarp, WarpId(), 0); }

// How many lanes the calling warp has.
__device__ inline int LaneCount() {
    return min(kWarpSize, static_cast<int>(blockDim.x) - WarpId() * kWarpSize);
}

__device__ inline unsigned LaneMask(int lanes) { return kFullWarp >> (kWarpSize - lanes); }

// The value that lane `source` holds, for any trivially copyable type.
template <class T>
__device__ T Shuffle(const T& value, int source, unsigned mask = kFullWarp) {
    static_assert(std::is_trivially_copyable_v<T>);
    unsigned words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof(T));
#pragma unroll
    for (unsigned& word : words) word = __shfl_sync(mask, word, source);
    T result = value;
    memcpy(&result, words, sizeof(T));
    return result;
}

// A value that all lanes share, worked out here and now. The compiler would else put the work off until it is
// needed, or repeat it in a loop. A whole warp calls it.
template <class T>
__device__ T Settled(const T& value) {
    return Shuffle(value, 0);
}

// Combines the values of lanes 0 to this one, in order. The first `lanes` lanes call it.
template <class T, class Op>
__device__ T WarpInclusiveScan(T value, Op op, int lanes = kWarpSize) {
    const int lane = LaneId();
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
        const T before = Shuffle(value, max(lane - distance, 0), LaneMask(lanes));
        if (lane >= distance) value = op(before, value);
    }
    return value;
}

struct SumOp {
    template <class T>
    KBEST_HOST_DEVICE T operator()(const T& a, const T& b) const {
        return a + b;
    }
};

struct MaxOp {
    template <class T>
    KBEST_HOST_DEVICE T operator()(const T& a, const T& b) const {
        return a < b ? b : a;
    }
};

struct MinOp {
    template <class T>
    KBEST_HOST_DEVICE T operator()(const T& a, const T& b) const {
        return b < a ? b : a;
    }
};

// Combines the values of the first `count` lanes, in order. All `lanes` lanes call it and get the result.
template <class T, class Op>
__device__ T WarpReduce(T value, Op op, int count = kWarpSize, int lanes = kWarpSize) {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<T, unsigned>) {
        const bool counts = LaneId() < count;
        if constexpr (std::is_same_v<Op, SumOp>)
            return __reduce_add_sync(LaneMask(lanes), counts ? value : 0U);
        if constexpr (std::is_same_v<Op, MaxOp>)
            return __reduce_max_sync(LaneMask(lanes), counts ? value : 0U);
        if constexpr (std::is_same_v<Op, MinOp>)
            return __reduce_min_sync(LaneMask(lanes), counts ? value : ~0U);
    }
#endif
    return Shuffle(WarpInclusiveScan(value, op, lanes), count - 1, LaneMask(lanes));
}

}  // namespace kbest
