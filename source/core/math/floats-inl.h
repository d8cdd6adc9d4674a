// Vectors of floats: loads and stores of the three types that are computed in float, and a fast exponential.
// Compiled once for each Highway target. In all of them D is a tag of floats.
//
// Targets disagree on what Min and Max make of a NaN, and on which of two zeros they return. So a kernel
// deals with those values apart.
#if defined(KBEST_MATH_FLOATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_MATH_FLOATS_INL_H
#undef KBEST_MATH_FLOATS_INL_H
#else
#define KBEST_MATH_FLOATS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "core/math/convert.h"

HWY_BEFORE_NAMESPACE();

// The emulated target starts these two from a finite number, and returns that number when all lanes are
// infinite. Overloads correct every call of them, so that no kernel has to remember another name.
#if HWY_TARGET == HWY_EMU128
namespace hwy::HWY_NAMESPACE {

template <std::floating_point T, std::size_t kCount>
HWY_API Vec128<T, kCount> MinOfLanes(Simd<T, kCount, 0> d, Vec128<T, kCount> v) {
    return Set(d, *std::min_element(v.raw, v.raw + kCount));
}

template <std::floating_point T, std::size_t kCount>
HWY_API Vec128<T, kCount> MaxOfLanes(Simd<T, kCount, 0> d, Vec128<T, kCount> v) {
    return Set(d, *std::max_element(v.raw, v.raw + kCount));
}

}  // namespace hwy::HWY_NAMESPACE
#endif

namespace kbest::math::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Without the processor's help, Highway's float16 conversions lose infinities and do not round.
#undef KBEST_MATH_HAS_F16C
#if (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) && !defined(HWY_DISABLE_F16C)
#define KBEST_MATH_HAS_F16C 1
#else
#define KBEST_MATH_HAS_F16C 0
#endif

// The bits of 16-bit floats, one to a 32-bit lane.
template <class D, class Half>
HWY_INLINE auto LoadHalfBits(D /*d*/, const Half* items) {
    const hn::Rebind<std::uint16_t, D> narrow;
    return hn::PromoteTo(hn::RebindToSigned<D>(), hn::LoadU(narrow, &items->bits));
}

// A whole vector of items, exactly. They need only their own alignment.
template <class D>
HWY_INLINE hn::Vec<D> LoadFloats(D d, const float* items) {
    return hn::LoadU(d, items);
}

template <class D>
HWY_INLINE hn::Vec<D> LoadFloats(D d, const BFloat16* items) {
    return hn::BitCast(d, hn::ShiftLeft<16>(LoadHalfBits(d, items)));
}

template <class D>
HWY_INLINE hn::Vec<D> LoadFloats(D d, const Float16* items) {
#if KBEST_MATH_HAS_F16C
    const hn::Rebind<hwy::float16_t, D> narrow;
    return hn::PromoteTo(d, hn::LoadU(narrow, reinterpret_cast<const hwy::float16_t*>(items)));
#else
    const hn::RebindToSigned<D> di;
    const auto bits = LoadHalfBits(d, items);
    const auto magnitude = hn::And(bits, hn::Set(di, 0x7FFF));
    const auto bias = hn::IfThenElse(hn::Gt(magnitude, hn::Set(di, 0x7BFF)), hn::Set(di, (255 - 31) << 23),
                                     hn::Set(di, (127 - 15) << 23));
    const auto normal = hn::Add(hn::ShiftLeft<13>(magnitude), bias);
    const auto subnormal = hn::BitCast(di, hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, 0x1p-24F)));
    const auto wide = hn::IfThenElse(hn::Lt(magnitude, hn::Set(di, 0x400)), subnormal, normal);
    return hn::BitCast(d, hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(bits, magnitude))));
#endif
}

// Stores a whole vector, rounded as by Narrow.
template <class D>
HWY_INLINE void StoreFloats(hn::Vec<D> values, D d, float* items) {
    hn::StoreU(values, d, items);
}

template <class D>
HWY_INLINE void StoreFloats(hn::Vec<D> values, D /*d*/, BFloat16* items) {
    const hn::RebindToUnsigned<D> du;
    const hn::Rebind<std::uint16_t, D> narrow;
    const auto bits = hn::BitCast(du, values);
    const auto isOdd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1U));
    const auto rounded =
        hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(values)), hn::Or(bits, hn::Set(du, 0x400000U)),
                       hn::Add(hn::Add(bits, hn::Set(du, 0x7FFFU)), isOdd));
    const auto high = hn::BitCast(hn::RebindToSigned<D>(), hn::ShiftRight<16>(rounded));
    hn::StoreU(hn::DemoteTo(narrow, high), narrow, &items->bits);
}

template <class D>
HWY_INLINE void StoreFloats(hn::Vec<D> values, [[maybe_unused]] D d, Float16* items) {
#if KBEST_MATH_HAS_F16C
    const hn::Rebind<hwy::float16_t, D> narrow;
    hn::StoreU(hn::DemoteTo(narrow, values), narrow, reinterpret_cast<hwy::float16_t*>(items));
#else
    float lanes[hn::MaxLanes(D())];
    hn::StoreU(values, d, lanes);
    for (std::size_t i = 0; i < hn::Lanes(d); ++i) items[i] = Narrow<Float16>(lanes[i]);
#endif
}

// Two factors of e^x.
template <class D>
HWY_INLINE void ExpFactors(D d, hn::Vec<D> x, hn::Vec<D>& fraction, hn::Vec<D>& power) {
    // x = n ln 2 + r. Adding this constant rounds to an integer, and leaves n + 127 in the low bits.
    const auto rounder = hn::Set(d, 0x1.8p23F + 127);
    const auto biased = hn::MulAdd(x, hn::Set(d, 1.44269504088896341F), rounder);
    const auto n = hn::Sub(biased, rounder);
    const auto r =
        hn::NegMulAdd(n, hn::Set(d, 0x1.7f7d1cp-20F), hn::NegMulAdd(n, hn::Set(d, 0x1.62e4p-1F), x));

    // Fitted to e^r on |r| <= ln 2 / 2.
    auto series = hn::MulAdd(r, hn::Set(d, 0.00138145592F), hn::Set(d, 0.0083687352F));
    series = hn::MulAdd(r, series, hn::Set(d, 0.041668389F));
    series = hn::MulAdd(r, series, hn::Set(d, 0.166665211F));
    series = hn::MulAdd(r, series, hn::Set(d, 0.49999994F));
    series = hn::MulAdd(r, series, hn::Set(d, 1.0F));
    series = hn::MulAdd(r, series, hn::Set(d, 1.0F));

    // The mask comes before the product, which would otherwise be a slow subnormal at times.
    const auto vanishes = hn::Lt(x, hn::Set(d, -87.3F));
    const auto scale = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<D>(), biased)));
    fraction = hn::IfThenZeroElse(vanishes, series);
    power = hn::IfThenZeroElse(vanishes, scale);
}

// e^x for x <= 88, within 2 units in the last place. It is 1 at 0, 0 for -inf and all else below -87.3, and
// NaN for NaN.
template <class D>
HWY_INLINE hn::Vec<D> FastExp(D d, hn::Vec<D> x) {
    hn::Vec<D> fraction;
    hn::Vec<D> power;
    ExpFactors(d, x, fraction, power);
    return hn::Mul(fraction, power);
}

// sum + FastExp(x) in one step less, for files in which the compiler may not fuse steps by itself.
template <class D>
HWY_INLINE hn::Vec<D> AddFastExp(D d, hn::Vec<D> sum, hn::Vec<D> x) {
    hn::Vec<D> fraction;
    hn::Vec<D> power;
    ExpFactors(d, x, fraction, power);
    return hn::MulAdd(fraction, power, sum);
}

}  // namespace kbest::math::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
