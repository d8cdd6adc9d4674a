// Asks the current GPU how large its clusters can be.
#pragma once

namespace kbest::gpu {

// Whether a cluster of `blocks` blocks fits, each with a multiprocessor's worth of shared memory.
bool ClusterFits(int blocks, int sharedBytes);

}  // namespace kbest::gpu
