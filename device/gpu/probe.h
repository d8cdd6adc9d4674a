// Asks the current GPU what can only be asked of a kernel.
#pragma once

namespace kbest::gpu {

// The largest power of two that fits, for blocks with a multiprocessor's worth of shared memory each.
int ProbeClusterSize(int sharedBytes);

// The compute capability that the library's kernels were compiled for, or 0 if none of them can run.
int ProbeCodeCapability();

}  // namespace kbest::gpu
