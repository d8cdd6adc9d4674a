// Masses in the shared memory of a cluster's blocks, and the search among 32 bins of them.
#pragma once

#include <kbest/block/warp.cuh>

#include "decode/sample/whole_row.h"
#include "select/cuda/cluster.cuh"

namespace kbest::sampling {

using select::Cluster;

// A mass in shared memory is two halves, since only 32-bit atomic additions are native there.
__device__ inline void AddMass(unsigned& low, unsigned& high, std::uint64_t mass) {
    const auto part = static_cast<unsigned>(mass);
    const unsigned carried = static_cast<unsigned>(mass >> 32) + (atomicAdd(&low, part) > ~part ? 1 : 0);
    if (carried != 0) atomicAdd(&high, carried);
}

__device__ inline std::uint64_t Joined(unsigned low, unsigned high) {
    return std::uint64_t{high} << 32 | low;
}

// The sum of the mass that every block holds at this place.
__device__ inline std::uint64_t ClusterMass(const unsigned* low, const unsigned* high) {
    return Cluster::Fold<std::uint64_t>(low, SumOp{}) + Joined(0, Cluster::Fold<unsigned>(high, SumOp{}));
}

__device__ inline Tally WarpScan(Tally own, bool withCounts) {
    return {WarpInclusiveScan(own.mass, SumOp{}), withCounts ? WarpInclusiveScan(own.count, SumOp{}) : 0};
}

struct Bin {
    unsigned index;
    Tally before;  // of all the words that rank above it
};

// Each lane names one bin, best first, and the target is in one of them. `before` tallies the words above the
// first. Counts are read only for a target by rank.
__device__ inline Bin FindAmongLanes(const unsigned* low, const unsigned* high, const unsigned* count,
                                     Target target, Tally before) {
    const Tally own{ClusterMass(low, high), target.isRank ? Cluster::Fold<unsigned>(count, SumOp{}) : 0};
    const Tally end = before + WarpScan(own, target.isRank);
    const unsigned lane = __ffs(__ballot_sync(kFullWarp, target.IsIn(end))) - 1;
    return {lane, {Shuffle(end.mass - own.mass, lane), Shuffle(end.count - own.count, lane)}};
}

}  // namespace kbest::sampling
