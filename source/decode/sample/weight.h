// Turns a logit into an integer weight. Seeded draws must never change, so neither may this: see seeds.md.
//
// Every step is one IEEE operation on floats, rounded to nearest, or is exact. Host files that use it are
// compiled without contraction. Sums of integers then have the same bits in any order, on any device.
#pragma once

#include <kbest/host_device.h>

#include <cfloat>
#include <cstdint>

#include "core/math/convert.h"

namespace kbest::sampling {

// A word's depth is -log2 of its probability over the best word's, with this many bits of fraction.
inline constexpr int kHalvingShift = 20;
// From this depth on, and only there, the weight is 0.
inline constexpr std::uint32_t kZeroDepth = 32U << kHalvingShift;
// The weight at depth 0. The sum of 2^31 such weights fits in 63 bits.
inline constexpr std::uint32_t kBestWeight = 1U << 31;

KBEST_HOST_DEVICE inline float UnfusedProduct(float a, float b) {
#ifdef __CUDA_ARCH__
    return __fmul_rn(a, b);
#else
    return a * b;
#endif
}

// The depth of one unit of logit. The temperature is above 0.
KBEST_HOST_DEVICE inline float DepthScale(float temperature) {
    constexpr float kScale = 0x1.715476p0F * (1 << kHalvingShift);  // log2(e)
#ifdef __CUDA_ARCH__
    const float scale = __fdiv_rn(kScale, temperature);
#else
    const float scale = kScale / temperature;
#endif
    return scale < FLT_MAX ? scale : FLT_MAX;  // infinity would make the best word's depth NaN
}

// Turns the logits of one row into depths.
struct LogitScaling {
    float maximum;  // finite
    float scale;

    // The depth before it is truncated and limited to kZeroDepth.
    [[nodiscard]] KBEST_HOST_DEVICE float UnroundedDepth(float logit) const {
        return UnfusedProduct(maximum - logit, scale);
    }

    [[nodiscard]] KBEST_HOST_DEVICE std::uint32_t Depth(float logit) const {
        constexpr auto kLimit = static_cast<float>(kZeroDepth);
        const float depth = UnroundedDepth(logit);
        return static_cast<std::int32_t>(depth < kLimit ? depth : kLimit);
    }
};

// kBestWeight x 2^(-depth / 2^20), within 3e-7 of it and then rounded. One unit of depth changes the weight
// by more than that error, so the weight never rises with the depth.
KBEST_HOST_DEVICE inline std::uint32_t WeightAt(std::uint32_t depth) {
    constexpr std::uint32_t kOne = 0x3F800000;
    const std::uint32_t steps = depth & ((1U << kHalvingShift) - 1);
    const float fraction = math::BitCast<float>(kOne | steps << (23 - kHalvingShift)) - 1;

    // Fitted to 2^-fraction, which lies in (1/2, 1].
    float power = UnfusedProduct(-0x1.ef7292p-11F, fraction) + 0x1.2da97ep-7F;
    power = UnfusedProduct(power, fraction) - 0x1.c4ff4ap-5F;
    power = UnfusedProduct(power, fraction) + 0x1.ebe398p-3F;
    power = UnfusedProduct(power, fraction) - 0x1.62e3bcp-1F;
    power = UnfusedProduct(power, fraction) + 1;

    // In that range a float's bits grow evenly, by 2^23 for a half.
    const std::uint32_t whole = (math::BitCast<std::uint32_t>(power) - (kOne - (1U << 24))) << 7;
#ifdef __CUDA_ARCH__
    // The host's result in fewer instructions, since these shifts clamp their distance to 32.
    const std::uint32_t halvings = depth >> kHalvingShift;
    return __funnelshift_rc(whole + __funnelshift_lc(1U << 31, 0, halvings), 0, halvings);
#else
    const std::uint32_t halvings = depth >> kHalvingShift & 31;
    const std::uint32_t weight = (whole + (1U << halvings >> 1)) >> halvings;
    return depth < kZeroDepth ? weight : 0;
#endif
}

}  // namespace kbest::sampling
