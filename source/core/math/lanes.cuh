// Sums over neighbouring lanes, in kernels.
#pragma once

#include <kbest/block/warp.cuh>

namespace kbest::math {

// The sum over each group of kLanes lanes, a power of two. All of a group get the same bits.
template <int kLanes>
__device__ float SumOfLanes(float term) {
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2)
        term += __shfl_xor_sync(kFullWarp, term, distance);
    return term;
}

}  // namespace kbest::math
