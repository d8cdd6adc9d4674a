// The launch shape and shared memory of the selection kernel, as plain values.
#pragma once

#include <kbest/block/shared_layout.h>
#include <kbest/device_limits.h>

#include <optional>

#include "decode/beam_step/problem.h"
#include "select/cuda/sizes.h"

namespace kbest::beam {

// A row is cut at multiples of this many words, whatever its address, so that its sum has one order.
inline constexpr int kChunkWords = 1024;

struct SelectorPlan {
    static constexpr std::size_t kStateBytes = 176;
    static constexpr std::size_t kEntryBytes = 16;  // of a candidate, and of a beam's scorer

    int threads = 0;
    int clusterSize = 1;
    select::Quorum quorum;
    unsigned capacity = 0;  // candidates in a list
    SharedArray<std::byte> state;
    SharedArray<std::byte> parts;
    SharedArray<std::byte> lists;  // a block's own chunks, its own words, and the selected chunks
    SharedArray<std::byte> scorers;
    std::size_t sharedBytes = 0;
};

// For `sentences` at once. Empty if k or the number of beams is too large for shared memory.
std::optional<SelectorPlan> PlanSelector(const Problem& problem, std::int64_t sentences,
                                         const DeviceLimits& limits);

}  // namespace kbest::beam
