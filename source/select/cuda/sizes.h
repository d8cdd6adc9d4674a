// Sizes that the selection kernels and the planners must agree on.
#pragma once

#include <kbest/host_device.h>

#include <cstddef>
#include <cstdint>

namespace kbest::select {

// Rows are read in aligned vectors of this many bytes.
inline constexpr int kVectorBytes = 16;

// A group, whose maximum stands for it, is 2^0 to 2^5 neighbouring vectors: at most one load of a warp.
inline constexpr int kMaxGroupShift = 5;

// Vectors that a thread has in flight while it takes group maxima.
inline constexpr int kMaximaLoads = 8;

// Histogram bins a thread scans. Odd, so that a warp's reads fall in different banks.
inline constexpr int kBinsPerThread = 5;

// Shared memory that a BlockSelector needs beside its histogram.
inline constexpr std::size_t kSelectorStateBytes = 320;

// Bytes of an Item, which is a key and an index, for elements of `unitSize` bytes.
KBEST_HOST_DEVICE constexpr int ItemBytes(int unitSize) { return unitSize == 8 ? 16 : 8; }

// How many candidates for the best k are few enough to stop narrowing.
KBEST_HOST_DEVICE constexpr std::uint32_t LooseCount(std::uint32_t k) { return k + k / 8 + 8; }

template <class Integer>
KBEST_HOST_DEVICE constexpr Integer CeilDiv(Integer a, Integer b) {
    return (a + b - 1) / b;
}

}  // namespace kbest::select
