// Sizes that the selection kernels and the planners must agree on.
#pragma once

#include <kbest/host_device.h>

#include <cstddef>
#include <cstdint>

#include "core/math/integer.h"

namespace kbest::select {

using math::CeilDiv;

// Rows are read in aligned vectors of this many bytes.
inline constexpr int kVectorBytes = 16;

// A group, whose maximum stands for it, is 2^0 to 2^5 neighbouring vectors: at most one load of a warp.
inline constexpr int kMaxGroupShift = 5;

// Vectors that a thread has in flight while it takes group maxima.
inline constexpr int kMaximaLoads = 8;

// Histogram bins a thread scans. Odd, so that a warp's reads fall in different banks.
inline constexpr int kBinsPerThread = 5;

// The counters of a block's histogram: its bins, and one that nothing reads for the items outside them.
KBEST_HOST_DEVICE constexpr std::size_t HistogramSize(int threads) {
    return static_cast<std::size_t>(threads) * kBinsPerThread + 1;
}

// Up to this k, a first bound comes from the maxima of twice as many parts, with no histogram.
inline constexpr int kMaxBoundedK = 128;
inline constexpr int kBoundParts = 2 * kMaxBoundedK;

// What a PartBound looks for: the greatest key that `quota` parts reach, in each of `teams` of its teams.
struct Quorum {
    unsigned teamShift = 0;  // there are 2^teamShift teams, at most 32
    unsigned quota = 1;
    unsigned teams = 1;

    // One that proves a bound for the best k, which is at most 32 for each team.
    KBEST_HOST_DEVICE static constexpr Quorum Proving(unsigned k, unsigned teamShift) {
        return {teamShift, CeilDiv(k, 1U << teamShift), 1U << teamShift};
    }
};

// A team's 32 parts in this block, the same joined over the cluster, and its result for other blocks. Not
// being a multiple of 32 keeps neighbouring teams out of each other's banks.
inline constexpr unsigned kTeamPitch = 68;

// The teams' results come first.
KBEST_HOST_DEVICE constexpr unsigned PartBoundSize(const Quorum& quorum) {
    return 32 + (kTeamPitch << quorum.teamShift);
}

// So few items are quicker to rank by counting than to narrow again.
inline constexpr int kFewItems = 128;

// The spare items that a BinRanker needs for the best k of `count`: no bin that starts below k reaches
// further.
KBEST_HOST_DEVICE constexpr unsigned BinRankerRoom(unsigned count, unsigned k, unsigned threads) {
    const unsigned reach = k + kFewItems + count / threads;
    return reach < count ? reach : count;
}

// Items that a thread sorts or merges at once. Odd against bank conflicts, and just over a power of two so
// that a power of two of items needs no extra round.
inline constexpr int kSortGrain = 9;

// Bytes of an Item, which is a key and an index, for elements of `unitSize` bytes.
KBEST_HOST_DEVICE constexpr int ItemBytes(int unitSize) { return unitSize == 8 ? 16 : 8; }

// Shared memory that a BlockSelector needs beside its histogram.
KBEST_HOST_DEVICE constexpr std::size_t SelectorStateBytes(int unitSize) {
    return 320 + static_cast<std::size_t>(kBoundParts) * ItemBytes(unitSize) / 2;
}

}  // namespace kbest::select
