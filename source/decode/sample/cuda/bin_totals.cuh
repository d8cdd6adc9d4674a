// What both histograms do with their bins: add to a 64-bit sum in shared memory, total it over a cluster's
// blocks, and find the target among 32 bins.
#pragma once

#include <kbest/block/warp.cuh>

#include "decode/sample/whole_row.h"
#include "select/cuda/cluster.cuh"

namespace kbest::sampling {

using select::Cluster;

// A sum in shared memory is kept as two halves, since only 32-bit atomic additions are native there.
__device__ inline void AtomicAddHalves(unsigned& low, unsigned& high, std::uint64_t sum) {
    const auto part = static_cast<unsigned>(sum);
    const unsigned carried = static_cast<unsigned>(sum >> 32) + (atomicAdd(&low, part) > ~part ? 1 : 0);
    if (carried != 0) atomicAdd(&high, carried);
}

__device__ inline std::uint64_t JoinHalves(unsigned low, unsigned high) {
    return std::uint64_t{high} << 32 | low;
}

// The total of the sums that the cluster's blocks hold at this place.
__device__ inline std::uint64_t ClusterSum(const unsigned* low, const unsigned* high) {
    return Cluster::Fold<std::uint64_t>(low, SumOp{}) + JoinHalves(0, Cluster::Fold<unsigned>(high, SumOp{}));
}

__device__ inline Totals WarpScan(Totals own, bool withCounts) {
    return {WarpInclusiveScan(own.sum, SumOp{}), withCounts ? WarpInclusiveScan(own.count, SumOp{}) : 0};
}

struct Bin {
    unsigned index;
    Totals before;  // of all the words that rank above it
};

// Each lane passes one bin, best first, and the target is in one of them. `before` has the totals of the
// words above the first bin. Counts are read only for a target by rank.
__device__ inline Bin FindAmongLanes(const unsigned* low, const unsigned* high, const unsigned* count,
                                     Target target, Totals before) {
    const Totals own{ClusterSum(low, high), target.isRank ? Cluster::Fold<unsigned>(count, SumOp{}) : 0};
    const Totals end = before + WarpScan(own, target.isRank);
    const unsigned lane = __ffs(__ballot_sync(kFullWarp, target.IsIn(end))) - 1;
    return {lane, {Shuffle(end.sum - own.sum, lane), Shuffle(end.count - own.count, lane)}};
}

}  // namespace kbest::sampling
