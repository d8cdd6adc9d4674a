// How many of the host's threads an operator uses.
#pragma once

#include <omp.h>

#include <algorithm>
#include <cstdint>

namespace kbest::front {

// The threads that a parallel region started here would get.
inline int CpuThreads() {
    const bool canFork = omp_get_active_level() < omp_get_max_active_levels();
    return canFork ? std::min(omp_get_max_threads(), omp_get_thread_limit()) : 1;
}

// For work that is worth waking `useful` threads. At least 1.
inline int ThreadsFor(std::int64_t useful) {
    return useful > 1 ? static_cast<int>(std::min<std::int64_t>(useful, CpuThreads())) : 1;
}

}  // namespace kbest::front
