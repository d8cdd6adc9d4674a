// The GPU's side of team.h: a block for each task.
#pragma once

#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include "core/team.h"

namespace kbest::core {

inline constexpr int kMaxTeamThreads = 512;

struct BlockTeam {
    template <class Action>
    __device__ static void ForEach(int n, Action action) {
        for (unsigned i = threadIdx.x; i < static_cast<unsigned>(n); i += blockDim.x)
            action(static_cast<int>(i));
    }

    template <class Action>
    __device__ static void ForEach(int rows, int columns, Action action) {
        if (columns == 0) return;
        const unsigned width = columns;
        for (unsigned row = 0, column = threadIdx.x;; column += blockDim.x) {
            row += column / width;
            column %= width;
            if (row >= static_cast<unsigned>(rows)) return;
            action(static_cast<int>(row), static_cast<int>(column));
        }
    }

    // Every warp counts for itself, which saves a barrier, and the first one acts.
    template <class Predicate, class Action>
    __device__ static int Enumerate(int n, Predicate wanted, Action action) {
        int count = 0;
        for (unsigned first = 0; first < static_cast<unsigned>(n); first += kWarpSize) {
            const int i = static_cast<int>(first) + LaneId();
            const bool isWanted = i < n && wanted(i);
            const unsigned votes = __ballot_sync(kFullWarp, isWanted);
            if (isWanted && WarpId() == 0) action(i, count + __popc(votes & ((1U << LaneId()) - 1)));
            count += __popc(votes);
        }
        return count;
    }

    // As many neighbouring lanes share each i as leave the block one round.
    template <class Term, class Action>
    __device__ static void Sum(int n, Term term, Action action) {
        int shift = 0;
        while (shift < 5 && n <= static_cast<int>(blockDim.x >> (shift + 1))) ++shift;
        const int lanes = 1 << shift;
        const int lane = static_cast<int>(threadIdx.x) & (lanes - 1);
        for (int first = 0; first < n; first += static_cast<int>(blockDim.x >> shift)) {
            const int i = first + static_cast<int>(threadIdx.x >> shift);
            decltype(term(0, 0)) sum = 0;
#pragma unroll 8
            for (int j = i < n ? lane : n; j < n; j += lanes) sum += term(i, j);
            for (int distance = 1; distance < lanes; distance *= 2)
                sum += __shfl_xor_sync(kFullWarp, sum, distance);
            if (i < n && lane == 0) action(i, sum);
        }
    }

    // One wait for all of them takes the place of one for each sector of the cache.
    __device__ static void Prefetch(const int* numbers, int n) {
        if (static_cast<int>(threadIdx.x) < n) KeepRead(numbers[threadIdx.x]);
    }

    template <class T>
    __device__ static T* Near() {
        __shared__ T near;
        return &near;
    }

    __device__ static void Sync() { __syncthreads(); }
    __device__ static bool IsLeader() { return threadIdx.x == 0; }
    __device__ static int Add(int* counter, int n) { return atomicAdd(counter, n); }
    __device__ static void Lower(int* bound, int n) { atomicMin(bound, n); }
};

template <class Job>
__global__ void __launch_bounds__(kMaxTeamThreads, 1) TeamKernel(const __grid_constant__ Job job) {
    PrefetchArgument(job);
    AwaitEarlierKernels();
    AdmitNextKernel();
    job.template Run<BlockTeam>(blockIdx.x);
}

template <class Job>
void LaunchTeams(std::int64_t tasks, std::int64_t work, const Job& job, CUstream_st* stream) {
    const int warps = WarpCount(static_cast<int>(std::clamp<std::int64_t>(work, 1, kMaxTeamThreads)));
    Launch<TeamKernel<Job>>("a block for each task", {tasks, warps * kWarpSize}, stream, job);
}

}  // namespace kbest::core

// Compiles the kernel that ForEachTeam needs for a job.
#define KBEST_TEAM_KERNEL(Job) \
    template void kbest::core::LaunchTeams(std::int64_t, std::int64_t, const Job&, CUstream_st*)
