// What a planner needs to know about a GPU. It is a plain value, so plans can be made for absent cards.
#pragma once

#include <kbest/export.h>

#include <cstddef>

namespace KBEST_EXPORT kbest {

struct DeviceLimits {
    int computeCapability = 0;  // 90 for sm_90
    int multiprocessors = 0;
    int threadsPerMultiprocessor = 0;
    int blocksPerMultiprocessor = 0;
    std::size_t sharedBytesPerMultiprocessor = 0;
    std::size_t sharedBytesPerBlock = 0;  // with opt-in
    int maxClusterSize = 1;               // a power of two; 1 on a card without clusters
    // What the kernels that run on it were compiled for. It is below computeCapability where the build has no
    // code of the card's own.
    int codeCapability = 0;

    bool operator==(const DeviceLimits&) const = default;
};

}  // namespace kbest
