// Which GPUs kbest has worked on.
#pragma once

#include <vector>

namespace kbest::detail {

// Those that a DeviceGuard has named. It does not start CUDA, so a CPU-only program never does.
std::vector<int> UsedGPUs();

}  // namespace kbest::detail
