// Looking ahead in the host's memory.
#pragma once

#include <cstdint>

namespace kbest::core {

// Asks the level 2 cache for the bytes that start `distance` after `from`. They need not exist. GCC drops the
// calls of a function that only prefetches, so this one and any such caller must be inlined.
[[gnu::always_inline]] inline void Prefetch(const void* from, std::int64_t distance, std::int64_t bytes = 1) {
    constexpr std::int64_t kLineBytes = 64;
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(from) + distance;
    for (std::int64_t byte = 0; byte < bytes; byte += kLineBytes)
        __builtin_prefetch(reinterpret_cast<const void*>(start + byte), 0, 2);
}

}  // namespace kbest::core
