// A reduction over a block of 1 to 1,024 threads.
#pragma once

#include <kbest/block/warp.cuh>

namespace kbest {

// How many values of shared memory BlockReduce needs.
KBEST_HOST_DEVICE constexpr int BlockReduceStorage(int threads) { return WarpCount(threads); }

// Combines every thread's value in thread order; `op` must be associative. All threads call it and get the
// result, and `storage` is free for any other use as soon as it returns.
template <class T, class Op>
__device__ T BlockReduce(T value, Op op, T* storage) {
    const int lanes = LaneCount();
    const int warps = WarpCount(static_cast<int>(blockDim.x));
    value = WarpReduce(value, op, lanes, lanes);
    if (LaneId() == 0) storage[WarpId()] = value;
    __syncthreads();

    // Each warp combines the totals by itself, which saves a broadcast.
    if (lanes >= warps) value = WarpReduce(storage[min(LaneId(), warps - 1)], op, warps, lanes);

    // A partial last warp may have too few lanes for that, and takes the first warp's result.
    const int lastLanes = static_cast<int>(blockDim.x) - (warps - 1) * kWarpSize;
    if (lastLanes < warps) {
        __syncthreads();
        if (threadIdx.x == 0) storage[0] = value;
        __syncthreads();
        value = storage[0];
    }
    __syncthreads();  // no thread may reuse the storage while another still reads it
    return value;
}

}  // namespace kbest
