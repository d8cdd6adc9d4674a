// A thread's place in a tiling, and its way up the tree.
#pragma once

#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include "fold/cuda/tiling.h"

namespace kbest::fold::cuda {

// A thread's kSlotBytes of shared memory. Exchange uses the first 16, and a warp's loads and stores use all
// of its threads' slots.
__device__ inline char* Slot(unsigned thread) {
    extern __shared__ uint4 slots[];
    return reinterpret_cast<char*>(slots) + thread * kSlotBytes;
}

// Items [first, first + count) of a row. Past the last row or item the count is 0.
struct Run {
    std::int64_t row;
    std::int64_t first;
    int count;
};

struct Place {
    std::int64_t row;
    unsigned piece;
    int rowThread;  // which of its row's threads this is
    int firstBit;   // where `rowThread` starts in the thread's number

    // Neighbouring blocks take neighbouring memory.
    __device__ Place(const Tiling& tiling, unsigned block) {
        const auto fastCount = static_cast<unsigned>(tiling.isAcross ? tiling.groups : tiling.pieces);
        const unsigned slow = block / fastCount;
        const unsigned fast = block - slow * fastCount;
        const int lowBits = tiling.isAcross ? tiling.rowBits : tiling.rowThreadBits;
        const int high = static_cast<int>(threadIdx.x) >> lowBits;
        const int low = static_cast<int>(threadIdx.x) - (high << lowBits);
        row =
            (std::int64_t{tiling.isAcross ? fast : slow} << tiling.rowBits) + (tiling.isAcross ? low : high);
        piece = tiling.isAcross ? slow : fast;
        rowThread = tiling.isAcross ? high : low;
        firstBit = tiling.isAcross ? lowBits : 0;
    }

    // For a second pass, which starts with what the first has left in the cache.
    __device__ static Place FromTheEnd(const Tiling& tiling) { return {tiling, gridDim.x - 1 - blockIdx.x}; }

    __device__ Run RunAt(const Tiling& tiling) const {
        const std::int64_t first = ((std::int64_t{piece} << tiling.rowThreadBits) + rowThread)
                                   << tiling.runBits;
        return {row, first, row < tiling.rows ? Clamp(tiling.n - first, 1 << tiling.runBits) : 0};
    }

    __device__ bool IsRightAt(int level) const { return (rowThread >> level & 1) != 0; }

    // The state of the row's thread that differs from this one in bit `level`. All threads call it.
    template <class State>
    __device__ State Exchange(const State& own, int level) const {
        static_assert(sizeof(State) <= 16);
        const int bit = firstBit + level;
        if (bit < kWarpBits) return Shuffle(own, LaneId() ^ (1 << bit));
        *reinterpret_cast<State*>(Slot(threadIdx.x)) = own;
        __syncthreads();
        const State other = *reinterpret_cast<const State*>(Slot(threadIdx.x ^ (1U << bit)));
        __syncthreads();  // the slot's owner may write it again only after it has been read
        return other;
    }

    // Merges the states of each 2^levels neighbouring threads of a row. All threads call it and get the
    // result.
    template <class Op>
    __device__ typename Op::State Climb(const Op& op, typename Op::State state, int levels) const {
        const auto merge = [&](const typename Op::State& other, bool isRight) {
            state = op.Merge(isRight ? other : state, isRight ? state : other);
        };
        int level = 0;
        // A whole warp of one row is the usual case, and takes far fewer instructions unrolled.
        if (firstBit == 0 && levels >= kWarpBits) {
#pragma unroll
            for (; level < kWarpBits; ++level)
                merge(Shuffle(state, LaneId() ^ (1 << level)), IsRightAt(level));
        }
#pragma unroll 1
        for (; level < levels; ++level) merge(Exchange(state, level), IsRightAt(level));
        return state;
    }

    // How many levels the tree over `count` states has.
    __device__ static int LevelsFor(int count) { return 32 - __clz(count - 1); }

    // To [0, most].
    __device__ static int Clamp(std::int64_t value, int most) {
        return value < 0 ? 0 : value > most ? most : static_cast<int>(value);
    }
};

template <auto kKernel, class... Arguments>
void LaunchTiles(const char* what, const Tiling& tiling, cudaStream_t stream, const Arguments&... arguments) {
    Launch<kKernel>(what, {tiling.Blocks(), tiling.Threads(), tiling.SharedBytes()}, stream, tiling,
                    arguments...);
}

}  // namespace kbest::fold::cuda
