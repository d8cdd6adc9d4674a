#include "core/float_runs.h"
#include "core/for_each.h"
#include "pointwise/sum_dim/problem.h"

namespace kbest::sum_dim {
namespace {

using core::HalfBits;
using detail::Steps;

template <class T>
void AddRun(const T* first, const T* second, T beta, T* output, const Steps& strides, std::int64_t length) {
    const auto add = [&](const Steps steps) {
#pragma omp simd
        for (std::int64_t i = 0; i < length; ++i)
            output[i * steps.output] = first[i * steps.first] + beta * second[i * steps.second];
    };
    // Constant strides let the compiler use vectors.
    if (strides == Steps{1, 1, 1}) return add({1, 1, 1});
    if (strides == Steps{1, 0, 1}) return add({1, 0, 1});
    add(strides);
}

template <class T>
const T* OrZero(const void* data) {
    static constexpr T kZero = 0;
    return data != nullptr ? static_cast<const T*>(data) : &kZero;
}

template <class T>
void AddReals(const detail::Loop& loop, const Addition& addition) {
    core::ForEachRun(loop, [&](const Steps& at, std::int64_t length) {
        AddRun(OrZero<T>(addition.first) + at.first, OrZero<T>(addition.second) + at.second,
               static_cast<T>(addition.beta), static_cast<T*>(addition.output) + at.output,
               loop.axes[0].strides, length);
    });
}

void AddHalves(const detail::Loop& loop, const Addition& addition) {
    const Steps& strides = loop.axes[0].strides;
    const TENSOR_DATA_TYPE type = addition.dataType;
    const bool secondMoves = strides.second != 0;
    core::ForEachRun(loop, [&](const Steps& at, std::int64_t length) {
        float first[core::kLongestRun];
        float second[core::kLongestRun];
        core::WidenRun(type, OrZero<HalfBits>(addition.first) + at.first, strides.first, length, first);
        core::WidenRun(type, OrZero<HalfBits>(addition.second) + at.second, strides.second,
                       secondMoves ? length : 1, second);
        AddRun(first, second, static_cast<float>(addition.beta), first, {1, secondMoves ? 1 : 0, 1}, length);
        core::NarrowRun(type, first, length, static_cast<HalfBits*>(addition.output) + at.output,
                        strides.output);
    });
}

}  // namespace

void AddOnCpu(const detail::Loop& loop, const Addition& addition) {
    if (addition.dataType == X_FLOAT) return AddReals<float>(loop, addition);
    if (addition.dataType == X_DOUBLE) return AddReals<double>(loop, addition);
    AddHalves(loop, addition);
}

}  // namespace kbest::sum_dim
