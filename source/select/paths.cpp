#include "select/paths.h"

#include <atomic>
#include <vector>

namespace kbest::select {

#ifdef KBEST_COUNT_PATHS

namespace {

std::array<std::atomic<unsigned long long>, kPathCount> hostCounts;

// Filled before main.
std::vector<PathCounts (*)()>& GpuReaders() {
    static std::vector<PathCounts (*)()> readers;
    return readers;
}

}  // namespace

void CountOnHost(Path path) {
    hostCounts[static_cast<std::size_t>(path)].fetch_add(1, std::memory_order_relaxed);
}

bool AddGpuCounts(PathCounts (*read)()) {
    GpuReaders().push_back(read);
    return true;
}

std::optional<PathCounts> ReadPathCounts(bool withGpu) {
    PathCounts sums{};
    for (std::size_t path = 0; path < kPathCount; ++path) sums[path] = hostCounts[path];
    if (!withGpu) return sums;
    for (const auto read : GpuReaders()) {
        const PathCounts counts = read();
        for (std::size_t path = 0; path < kPathCount; ++path) sums[path] += counts[path];
    }
    return sums;
}

#else

std::optional<PathCounts> ReadPathCounts(bool /*withGpu*/) { return std::nullopt; }

#endif

}  // namespace kbest::select
