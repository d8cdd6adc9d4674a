// Sizes that the selection kernels and the planners must agree on. The kernels share these words:
//   item       an element's key and index (item.cuh). A winner is one of a row's best k items.
//   bound      a key, or an item, that every winner reaches. The items that reach it are the candidates.
//   group      neighbouring vectors of a row. The groups' maxima form a shorter row, the next level.
//   part       one of several disjoint, interleaved subsets of a row. The k-th best of their maxima is a
//              bound, since each of k parts holds an item that reaches it.
//   window     the range in which a radix select knows the k-th best item to lie (window.cuh).
#pragma once

#include <kbest/block/shared_layout.h>
#include <kbest/host_device.h>

#include <cstddef>
#include <cstdint>

#include "core/math/integer.h"

namespace kbest::select {

using math::CeilDiv;

// Rows are read in aligned vectors of this many bytes.
inline constexpr int kVectorBytes = 16;

// A group is 2^0 to 2^5 vectors, so that one load of a warp covers it.
inline constexpr int kMaxGroupShift = 5;

// Vectors that a thread has in flight while it takes group maxima.
inline constexpr int kMaximaLoads = 8;

// Histogram bins a thread scans. Odd, so that a warp's reads fall in different banks.
inline constexpr int kBinsPerThread = 5;

// A block's histogram has its bins, and one more counter that absorbs the items outside the window.
KBEST_HOST_DEVICE constexpr std::size_t HistogramSize(int threads) {
    return static_cast<std::size_t>(threads) * kBinsPerThread + 1;
}

// Up to this k, the first bound comes from the maxima of kBoundParts parts, with no histogram.
inline constexpr int kMaxBoundedK = 128;
inline constexpr int kBoundParts = 2 * kMaxBoundedK;

// What a PartBound looks for. Parts come in sets of 32. A set reaches a key if `quota` of its parts do, and
// the bound is the greatest key that `sets` of the sets reach.
struct Quorum {
    unsigned setShift = 0;  // there are 2^setShift sets, at most 32
    unsigned quota = 1;
    unsigned sets = 1;

    // The quorum that guarantees k items at or above the bound. k is at most 32 times the number of sets.
    KBEST_HOST_DEVICE static constexpr Quorum Proving(unsigned k, unsigned setShift) {
        return {setShift, CeilDiv(k, 1U << setShift), 1U << setShift};
    }
};

// Words of shared memory for a set: its 32 maxima in this block, the same over the whole cluster, and its
// result for other blocks. A pitch that is no multiple of 32 keeps neighbouring sets in different banks.
inline constexpr unsigned kSetPitch = 68;

// Words of shared memory for a PartBound: the key that each set reaches, and then the sets.
KBEST_HOST_DEVICE constexpr unsigned PartBoundSize(const Quorum& quorum) {
    return 32 + (kSetPitch << quorum.setShift);
}

// So few items are quicker to rank by counting than to narrow again.
inline constexpr int kFewItems = 128;

// The spare items that a BinRanker needs for the best k of `count`: up to the end of the k-th item's bin.
KBEST_HOST_DEVICE constexpr unsigned BinRankerRoom(unsigned count, unsigned k, unsigned threads) {
    const unsigned reach = k + kFewItems + count / threads;
    return reach < count ? reach : count;
}

// A grain is the items that one thread sorts or merges at once. Its size is odd against bank conflicts, and
// just over a power of two so that a power of two of items needs no extra round.
inline constexpr int kSortGrain = 9;

// Bytes of an Item, which is a key and an index, for elements of `unitSize` bytes.
KBEST_HOST_DEVICE constexpr int ItemBytes(int unitSize) { return unitSize == 8 ? 16 : 8; }

// Shared memory that a BlockSelector needs beside its histogram.
KBEST_HOST_DEVICE constexpr std::size_t SelectorStateBytes(int unitSize) {
    return 320 + static_cast<std::size_t>(kBoundParts) * ItemBytes(unitSize) / 2;
}

// Where a BlockSelector's arrays lie in shared memory.
struct SelectorLayout {
    SharedArray<std::byte> state;
    SharedArray<unsigned> histogram;

    static constexpr SelectorLayout AddTo(SharedLayout& shared, int unitSize, int threads) {
        return {shared.AddBytes(SelectorStateBytes(unitSize)), shared.Add<unsigned>(HistogramSize(threads))};
    }
};

}  // namespace kbest::select
