// What FlashInfer's top-k kernels need, whether they are timed alone or within a sampler.
#pragma once

#include "contender.h"

namespace kbest::bench {

// The zeroed row states, as large as FlashInfer's Python makes them.
inline constexpr std::size_t kRowStateBytes = std::size_t{1} << 20;

// The radix kernel holds a row in the shared memory of blocks that wait for each other, so a longer row would
// hang it. The margin is for the blocks' histograms.
inline void RequireRowFitsSharedMemory(const Call& call) {
    const std::int64_t processors = DeviceAttribute(cudaDevAttrMultiProcessorCount);
    const std::int64_t blockBytes = DeviceAttribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - 8192;
    Require(call.n * UnitSize(call.dataType) <= processors * blockBytes, "a row must fit in shared memory");
}

}  // namespace kbest::bench
