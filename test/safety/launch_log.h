// The kernels in this program, and those that it launches. The linker sends the runtime's calls through here.
#pragma once

#include <compare>
#include <set>
#include <string>

namespace kbest::test::safety {

std::set<std::string> RegisteredKernels();

struct LaunchedKernel {
    std::string name;
    unsigned threads;
    bool hasClusters;

    auto operator<=>(const LaunchedKernel&) const = default;
};

// Those since the last call. It is for one thread.
std::set<LaunchedKernel> TakeLaunchedKernels();

}  // namespace kbest::test::safety
