// Integer division that rounds up. Neither number is negative, and their sum fits in the first one's type.
#pragma once

#include <kbest/host_device.h>

#include <type_traits>

#include <bit>
#include <cstdint>

namespace kbest::math {

template <class Integer>
KBEST_HOST_DEVICE constexpr Integer CeilDiv(Integer a, std::type_identity_t<Integer> b) {
    return (a + b - 1) / b;
}

// The least multiple of `step` that is at least `a`.
template <class Integer>
constexpr Integer RoundUp(Integer a, std::type_identity_t<Integer> step) {
    return CeilDiv(a, step) * step;
}

// These take anything below 1 for 1.
constexpr int FloorLog2(std::int64_t x) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(x < 1 ? 1 : x))) - 1;
}
constexpr std::int64_t FloorPowerOfTwo(std::int64_t x) { return std::int64_t{1} << FloorLog2(x); }
constexpr std::int64_t CeilPowerOfTwo(std::int64_t x) { return FloorPowerOfTwo(2 * x - 1); }

}  // namespace kbest::math
