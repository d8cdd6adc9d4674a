// What operators need to lay out their scratch.
#pragma once

#include <kbest/xmem.h>

#include <cstddef>

#include "math/integer.h"

namespace kbest::front {

// The least multiple of kMemAlignment that holds `bytes`.
constexpr std::size_t AlignedBytes(std::size_t bytes) { return math::RoundUp(bytes, kMemAlignment); }

// An aligned address for planning with memory that does not exist yet. It is never read or written.
inline void* Placeholder() {
    alignas(kMemAlignment) static std::byte place;
    return &place;
}

}  // namespace kbest::front
