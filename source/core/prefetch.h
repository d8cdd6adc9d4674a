// Looking ahead in the host's memory.
#pragma once

#include <cstdint>

namespace kbest::core {

// The values are those that __builtin_prefetch takes.
enum class Cache : std::uint8_t { kLevel2 = 2, kLevel1 = 3 };

// Asks a cache for the bytes that start `distance` after `from`. They need not exist. GCC drops the
// calls of a function that only prefetches, so this one and any such caller must be inlined.
template <Cache kCache = Cache::kLevel2>
[[gnu::always_inline]] inline void Prefetch(const void* from, std::int64_t distance, std::int64_t bytes = 1) {
    constexpr std::int64_t kLineBytes = 64;
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(from) + distance;
    for (std::int64_t byte = 0; byte < bytes; byte += kLineBytes)
        __builtin_prefetch(reinterpret_cast<const void*>(start + byte), 0, static_cast<int>(kCache));
}

}  // namespace kbest::core
