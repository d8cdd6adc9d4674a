// What follows a product: scale, bias, activation, gate and residual. Compiled once for each Highway target.
#if defined(KBEST_DENSE_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KBEST_DENSE_EPILOGUE_INL_H
#undef KBEST_DENSE_EPILOGUE_INL_H
#else
#define KBEST_DENSE_EPILOGUE_INL_H
#endif

#include "core/math/floats-inl.h"
#include "matmul/dense/cpu/quantise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kbest::dense::cpu::HWY_NAMESPACE {

// 1 / (1 + e^-x), from an exponential that cannot overflow.
HWY_INLINE Vector<float> Logistic(Vector<float> x) {
    const Tag<float> d;
    const auto one = hn::Set(d, 1.0F);
    const auto power = math::HWY_NAMESPACE::FastExp(d, hn::Neg(hn::Abs(x)));
    return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), power, one), hn::Add(one, power));
}

// The normal distribution function, by a fit of its tail that is within 1e-7.
HWY_INLINE Vector<float> NormalDistribution(Vector<float> x) {
    const Tag<float> d;
    const auto one = hn::Set(d, 1.0F);
    const auto t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(d, 0.2316419F), one));
    auto series = hn::MulAdd(t, hn::Set(d, 0.5307027145F), hn::Set(d, -0.7265760135F));
    series = hn::MulAdd(t, series, hn::Set(d, 0.7107068705F));
    series = hn::MulAdd(t, series, hn::Set(d, -0.142248368F));
    series = hn::MulAdd(t, series, hn::Set(d, 0.127414796F));
    const auto density = math::HWY_NAMESPACE::FastExp(d, hn::Mul(hn::Mul(x, x), hn::Set(d, -0.5F)));
    const auto tail = hn::Mul(hn::Mul(t, series), density);
    return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(one, tail));
}

template <Activation kActivation>
HWY_INLINE Vector<float> Activate(Vector<float> x) {
    const Tag<float> d;
    if constexpr (kActivation == Activation::Relu) return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(d)), x);
    if constexpr (kActivation == Activation::Gelu) return hn::Mul(x, NormalDistribution(x));
    if constexpr (kActivation == Activation::Silu) return hn::Mul(x, Logistic(x));
    if constexpr (kActivation == Activation::GeluTanh) {
        // (1 + tanh u) / 2 is the logistic function of 2u.
        constexpr float kFactor = 1.5957691216F;  // 2 sqrt(2 / pi)
        return hn::Mul(x, Logistic(hn::Mul(x, hn::MulAdd(hn::Mul(x, x), hn::Set(d, kFactor * 0.044715F),
                                                         hn::Set(d, kFactor)))));
    }
    return x;
}

// For the vector of a row's sums that starts at column i.
template <Activation kActivation>
HWY_INLINE void FinishVector(const Epilogue& e, std::int64_t row, std::int64_t i, Vector<float> sums) {
    const Tag<float> d;
    const auto linear = [&](Vector<float> own, const float* bias) HWY_ATTR {
        return hn::MulAdd(own, hn::Set(d, e.scale), bias != nullptr ? hn::LoadU(d, bias + i) : hn::Zero(d));
    };
    const auto part = linear(sums, e.bias);
    auto value = Activate<kActivation>(
        e.gateSums == nullptr ? part : linear(hn::LoadU(d, e.gateSums + row * e.sumStride + i), e.gateBias));
    if (e.gateSums != nullptr) value = hn::Mul(value, part);
    if (e.residual != nullptr)
        value = hn::MulAdd(hn::LoadU(d, e.residual + row * e.residualStride + i), hn::Set(d, e.residualScale),
                           value);
    float* const output = e.output + row * e.outputStride + i;
    hn::StoreU(value, d, output);
    // The next span's outputs follow these. With many rows, the processor does not foresee that.
    Prefetch(output, e.columns * kWordBytes);
}

template <Activation kActivation>
void FinishWith(const Epilogue& shared, RowRange rows) {
    const Epilogue e = shared;  // a copy, which no store can change
    if (e.integers.weight == nullptr) {
        for (std::int64_t row = rows.first; row < rows.End(); ++row) {
            for (std::int64_t i = 0; i < e.columns; i += kFloatLanes)
                FinishVector<kActivation>(e, row, i, hn::LoadU(Tag<float>(), e.sums + row * e.sumStride + i));
        }
        return;
    }
    const Dequantiser dequantiser(e.integers);
    for (std::int64_t row = rows.first; row < rows.End(); ++row) {
        Vector<float> sums[kStripVectors];
        dequantiser.ReadRow(e.sums, row, sums);
#pragma GCC unroll 4
        for (std::int64_t v = 0; v < kStripVectors; ++v)
            FinishVector<kActivation>(e, row, v * kFloatLanes, sums[v]);
    }
}

inline void Finish(const Epilogue& epilogue, RowRange rows) {
    switch (epilogue.activation) {
        case Activation::None:
            return FinishWith<Activation::None>(epilogue, rows);
        case Activation::Relu:
            return FinishWith<Activation::Relu>(epilogue, rows);
        case Activation::Gelu:
            return FinishWith<Activation::Gelu>(epilogue, rows);
        case Activation::GeluTanh:
            return FinishWith<Activation::GeluTanh>(epilogue, rows);
        case Activation::Silu:
            return FinishWith<Activation::Silu>(epilogue, rows);
    }
}

}  // namespace kbest::dense::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
