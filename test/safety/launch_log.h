// The kernels in this program, and those that it launches. The linker sends the runtime's calls through here.
#pragma once

#include <set>
#include <string>
#include <utility>

namespace kbest::test::safety {

std::set<std::string> RegisteredKernels();

// A kernel's name, and whether it ran in clusters.
using LaunchedKernel = std::pair<std::string, bool>;

// Those since the last call. It is for one thread.
std::set<LaunchedKernel> TakeLaunchedKernels();

}  // namespace kbest::test::safety
