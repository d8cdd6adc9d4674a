// The vector helpers on Highway's emulated target. Highway gives some compilers, GCC 12.2 among them, its
// scalar target instead, so there the operators' own tests never meet this one.
#define HWY_BROKEN_EMU128 0
#define HWY_COMPILE_ONLY_EMU128

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "core/math/floats-inl.h"

namespace kbest::math::HWY_NAMESPACE {
namespace {

static_assert(HWY_TARGET == HWY_EMU128);

template <class T>
void ExpectExtremesOfLanes() {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    const hn::ScalableTag<T> d;
    for (const T most : {-kInfinity, T{-1}, T{2}, kInfinity}) {
        for (const T odd : {-kInfinity, T{-1}, T{2}, kInfinity}) {
            for (std::size_t lane = 0; lane < hn::Lanes(d); ++lane) {
                const auto isOdd = hn::Eq(hn::Iota(d, 0), hn::Set(d, static_cast<T>(lane)));
                const auto v = hn::IfThenElse(isOdd, hn::Set(d, odd), hn::Set(d, most));
                EXPECT_EQ(hn::GetLane(hn::MinOfLanes(d, v)), std::min(most, odd));
                EXPECT_EQ(hn::GetLane(hn::MaxOfLanes(d, v)), std::max(most, odd));
            }
        }
    }
}

template <class Half>
void ExpectEveryValueToRoundTrip() {
    const hn::ScalableTag<float> d;
    for (unsigned bits = 0; bits <= 0xFFFF; ++bits) {
        const Half item{static_cast<std::uint16_t>(bits)};
        Half items[] = {item, item, item, item};
        const auto wide = LoadFloats(d, items);
        ASSERT_EQ(BitCast<std::uint32_t>(hn::GetLane(wide)), BitCast<std::uint32_t>(ToFloat(item)));
        StoreFloats(wide, d, items);
        ASSERT_EQ(items[3].bits, Narrow<Half>(ToFloat(item)).bits);
    }
}

TEST(EmulatedVectorsTest, ExtremesOfLanesMayBeInfinite) {
    ExpectExtremesOfLanes<float>();
    ExpectExtremesOfLanes<double>();
}

TEST(EmulatedVectorsTest, HalvesKeepTheirSpecialValues) {
    ExpectEveryValueToRoundTrip<Float16>();
    ExpectEveryValueToRoundTrip<BFloat16>();
}

TEST(EmulatedVectorsTest, TheExponentialKeepsItsSpecialValues) {
    const hn::ScalableTag<float> d;
    const auto exp = [&](float x) { return hn::GetLane(FastExp(d, hn::Set(d, x))); };
    EXPECT_EQ(exp(-0.0F), 1);
    EXPECT_EQ(exp(-INFINITY), 0);
    EXPECT_TRUE(std::isnan(exp(NAN)));
}

}  // namespace
}  // namespace kbest::math::HWY_NAMESPACE
