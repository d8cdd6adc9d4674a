#include <kbest/float16.h>

#include <algorithm>
#include <bit>
#include <cstdint>

namespace kbest {
namespace {

// Works on the bits, so the result depends on neither the rounding mode nor flushing to zero.
template <int kFractionBits>
std::uint16_t Narrow(double value) {
    constexpr int kDoubleFractionBits = 52;
    constexpr int kDropped = kDoubleFractionBits - kFractionBits;
    constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
    constexpr std::uint64_t kOne = 1;
    constexpr std::uint64_t kInfinity = 0x8000 - (kOne << kFractionBits);

    const auto bits = std::bit_cast<std::uint64_t>(value);
    const std::uint64_t sign = bits >> 48 & 0x8000;
    const std::uint64_t fraction = bits & ((kOne << kDoubleFractionBits) - 1);
    const auto wideExponent = static_cast<int>(bits >> kDoubleFractionBits & 0x7FF);
    if (wideExponent == 0x7FF && fraction != 0) {
        const std::uint64_t quiet = kOne << (kFractionBits - 1);
        return static_cast<std::uint16_t>(sign | kInfinity | quiet | fraction >> kDropped);
    }

    // A subnormal result has the least exponent, and drops more bits.
    const int exponent = wideExponent - 1023 + kBias;
    const int shift = std::min(kDropped + std::max(1 - exponent, 0), 63);
    const std::uint64_t significand = fraction | kOne << kDoubleFractionBits;
    const std::uint64_t isOdd = significand >> shift & 1;
    const std::uint64_t rounded = (significand + (kOne << (shift - 1)) - 1 + isOdd) >> shift;
    // The leading bit, and any carry from rounding, add into the exponent.
    const std::uint64_t magnitude =
        (static_cast<std::uint64_t>(std::max(exponent - 1, 0)) << kFractionBits) + rounded;
    return static_cast<std::uint16_t>(sign | std::min(magnitude, kInfinity));
}

}  // namespace

float ToFloat(Float16 value) {
    const std::uint32_t sign = (value.bits & 0x8000U) << 16;
    const std::uint32_t exponent = value.bits >> 10 & 0x1FU;
    const std::uint32_t fraction = value.bits & 0x3FFU;
    if (exponent == 0) {
        return std::bit_cast<float>(sign |
                                    std::bit_cast<std::uint32_t>(static_cast<float>(fraction) * 0x1p-24F));
    }
    const std::uint32_t wideExponent = exponent == 0x1F ? 0xFF : exponent - 15 + 127;
    return std::bit_cast<float>(sign | wideExponent << 23 | fraction << 13);
}

float ToFloat(BFloat16 value) { return std::bit_cast<float>(std::uint32_t{value.bits} << 16); }

Float16 ToFloat16(double value) { return {Narrow<10>(value)}; }

BFloat16 ToBFloat16(double value) { return {Narrow<7>(value)}; }

}  // namespace kbest
