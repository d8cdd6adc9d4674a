// Dense in float64, and random numbers for it.
#pragma once

#include <kbest/activation.h>

#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <random>

#include "matmul/dense/cpu/dot_instructions.h"
#include "support/numbers.h"
#include "support/vector_targets.h"

namespace kbest::test {

// Fills the tensor with numbers between -bound and bound, and returns them as its type has rounded them.
inline Numbers FillUniformly(XTensor& tensor, double bound, std::mt19937_64& random) {
    SeedRandom(random());
    tensor.SetDataRand(static_cast<float>(-bound), static_cast<float>(bound));
    return NumbersOf(tensor);
}

// scale x input x weight' + bias, where `bias` may be empty.
inline Numbers LinearReference(const Numbers& input, const Numbers& weight, const Numbers& bias,
                               std::size_t width, double scale = 1) {
    Numbers sums;
    for (const double* row = input.data(); row < input.data() + input.size(); row += width) {
        for (std::size_t output = 0; output < weight.size() / width; ++output) {
            const double sum = std::inner_product(row, row + width, weight.data() + output * width, 0.0);
            sums.push_back(scale * sum + (bias.empty() ? 0 : bias[output]));
        }
    }
    return sums;
}

inline constexpr Activation kActivations[] = {Activation::None, Activation::Relu, Activation::Gelu,
                                              Activation::GeluTanh, Activation::Silu};

inline double ActivationReference(Activation activation, double x) {
    if (activation == Activation::Relu) return x < 0 ? 0 : x;
    if (activation == Activation::Gelu) return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    if (activation == Activation::GeluTanh)
        return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    return activation == Activation::Silu ? x / (1 + std::exp(-x)) : x;
}

// `gate` and `residual` may be empty.
inline Numbers EpilogueReference(Numbers sums, Activation activation, const Numbers& gate,
                                 const Numbers& residual) {
    for (std::size_t i = 0; i < sums.size(); ++i) {
        sums[i] = gate.empty() ? ActivationReference(activation, sums[i])
                               : ActivationReference(activation, gate[i]) * sums[i];
        if (!residual.empty()) sums[i] += residual[i];
    }
    return sums;
}

// What a value of about 1 may be off by, if this is the coarsest type on its way.
inline double DenseTolerance(std::initializer_list<TENSOR_DATA_TYPE> types) {
    double most = 2e-5;
    for (const TENSOR_DATA_TYPE type : types)
        most = std::max(most, type == X_INT8       ? 0.05
                              : type == X_BFLOAT16 ? 0.015
                              : type == X_FLOAT16  ? 0.002
                                                   : 0);
    return most;
}

// Whether each number is within tolerance x (1 + its expected magnitude).
inline testing::AssertionResult AreClose(const Numbers& found, const Numbers& expected, double tolerance) {
    if (found.size() != expected.size())
        return testing::AssertionFailure() << found.size() << " numbers, not " << expected.size();
    for (std::size_t i = 0; i < found.size(); ++i) {
        if (!(std::abs(found[i] - expected[i]) <= tolerance * (1 + std::abs(expected[i]))))
            return testing::AssertionFailure()
                   << "number " << i << " is " << found[i] << ", not " << expected[i];
    }
    return testing::AssertionSuccess();
}

// As ForEachVectorTarget, and on a processor with dot instructions both with and without them.
inline void ForEachDenseKernel(int devID, const std::function<void()>& check) {
    using namespace dense::cpu;
    ChooseDotInstructions(DotChoice::kAll);
    ForEachVectorTarget(devID, check);
    if (const DotInstructions all = ChosenDotInstructions(); devID < 0 && (all.avx2Vnni || all.avx512Vnni)) {
        SCOPED_TRACE("with no dot instructions");
        ChooseDotInstructions(DotChoice::kNone);
        ForEachVectorTarget(devID, check);
    }
    ChooseDotInstructions(DotChoice::kThoseThatPay);
}

}  // namespace kbest::test
