// Reductions along one axis, of any element type.
//
// An output has the input's shape without `dim`, or with 1 there. It may be a strided view, and one that is
// not initialised yet is made from the context's pool. -order <= dim < order.
//
// The 16-bit floats are summed in float32. The order of a float sum is fixed by the row's length, so a row's
// bits depend neither on the run nor on the rest of the tensor, its strides or the number of threads.
// Integers are summed in 64 bits and wrap around, and a narrower output gets the low bits.
//
// On a GPU a call enqueues its work and returns. A wrong call throws InvalidArgument and writes nothing.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/tensor_view.h>
#include <kbest/xtensor.h>

#include <concepts>
#include <cstdint>
#include <iterator>
#include <optional>
#include <type_traits>

namespace KBEST_EXPORT kbest {

// `outputType` and `keepDim` shape an output that the call makes. If they are set, the caller's own must
// agree. An output may have these types, of which the first is the default:
// - a sum or mean of floats: the input's, or float32 for the 16-bit ones;
// - a sum of int8, int32 or int64: int64, or int32 or int8 if no narrower than the input; their mean:
// float64;
// - a maximum or minimum: the input's.
struct ReduceOptions {
    std::optional<TENSOR_DATA_TYPE> outputType = {};
    bool keepDim = false;
    Context context = {};
};

// Each item adds (x - shift)^power, or e to that if isExp. Integers take none of the three.
struct ReduceSumOptions {
    const XTensor* shift = nullptr;  // shaped as an output, with the input's type or float32 for a 16-bit one
    double power = 1;
    bool isExp = false;
    std::optional<TENSOR_DATA_TYPE> outputType = {};
    bool keepDim = false;
    Context context = {};
};

struct ArgMaxOptions {
    bool largest = true;                 // false finds the least item
    TENSOR_DATA_TYPE indexType = X_INT;  // X_INT or X_INT64, for an output that the call makes
    bool keepDim = false;
    Context context = {};
};

// The sum of an empty row is 0.
void _ReduceSum(const XTensor* a, XTensor* b, int dim, const ReduceSumOptions& options);
void ReduceSum(InputTensor a, OutputTensor b, int dim, const ReduceSumOptions& options = {});
XTensor ReduceSum(InputTensor a, int dim, const ReduceSumOptions& options = {});

// The mean of an empty row is NaN. Integers are summed in float64, and so cannot overflow.
void _ReduceMean(const XTensor* a, XTensor* b, int dim, const ReduceOptions& options = {});
void ReduceMean(InputTensor a, OutputTensor b, int dim, const ReduceOptions& options = {});
XTensor ReduceMean(InputTensor a, int dim, const ReduceOptions& options = {});

// These three give what TopK gives with k = 1: NaN is the greatest value, the lowest index wins among equals,
// and a value keeps the input's bits. A row has 1 to 2^31 - 1 items.
void _ReduceMax(const XTensor* a, XTensor* b, int dim, const ReduceOptions& options = {});
void ReduceMax(InputTensor a, OutputTensor b, int dim, const ReduceOptions& options = {});
XTensor ReduceMax(InputTensor a, int dim, const ReduceOptions& options = {});

void _ReduceMin(const XTensor* a, XTensor* b, int dim, const ReduceOptions& options = {});
void ReduceMin(InputTensor a, OutputTensor b, int dim, const ReduceOptions& options = {});
XTensor ReduceMin(InputTensor a, int dim, const ReduceOptions& options = {});

// `index` is int32 or int64.
void _ArgMax(const XTensor* a, XTensor* index, int dim, const ArgMaxOptions& options = {});
void ArgMax(InputTensor a, OutputTensor index, int dim, const ArgMaxOptions& options = {});
XTensor ArgMax(InputTensor a, int dim, const ArgMaxOptions& options = {});

// NiuTensor's forms of ReduceSum. Some are templates so that a braced list always means options.
// Their parameters are spelled out, since nvcc 12.0 crashes on the short form.
inline void _ReduceSum(const XTensor* a, XTensor* b, int dim, const XTensor* shift = nullptr,
                       double power = 1, bool isExp = false) {
    _ReduceSum(a, b, dim, ReduceSumOptions{.shift = shift, .power = power, .isExp = isExp});
}
template <std::derived_from<XTensor> Shift>
void ReduceSum(InputTensor a, OutputTensor b, int dim, const Shift& shift, double power = 1,
               bool isExp = false) {
    _ReduceSum(a.tensor, b.tensor, dim, &shift, power, isExp);
}
template <std::convertible_to<double> Power>
void ReduceSum(InputTensor a, OutputTensor b, int dim, Power power, bool isExp = false) {
    _ReduceSum(a.tensor, b.tensor, dim, nullptr, static_cast<double>(power), isExp);
}
template <std::derived_from<XTensor> Shift>
XTensor ReduceSum(InputTensor a, int dim, const Shift& shift, double power = 1, bool isExp = false) {
    return ReduceSum(*a, dim, ReduceSumOptions{.shift = &shift, .power = power, .isExp = isExp});
}
template <std::convertible_to<double> Power>
XTensor ReduceSum(InputTensor a, int dim, Power power, bool isExp = false) {
    return ReduceSum(*a, dim, ReduceSumOptions{.power = static_cast<double>(power), .isExp = isExp});
}

// The sum of (x - shift)^2, for floats. A null shift is 0.
void _ReduceSumSquared(const XTensor* a, XTensor* b, int dim, const XTensor* shift,
                       const ReduceOptions& options = {});
template <std::derived_from<XTensor> Shift>
void ReduceSumSquared(InputTensor a, OutputTensor b, int dim, const Shift& shift,
                      const ReduceOptions& options = {}) {
    _ReduceSumSquared(a.tensor, b.tensor, dim, &shift, options);
}
template <std::derived_from<XTensor> Shift>
XTensor ReduceSumSquared(InputTensor a, int dim, const Shift& shift, const ReduceOptions& options = {}) {
    XTensor b;
    _ReduceSumSquared(a.tensor, &b, dim, &shift, options);
    return b;
}

// The mean of (x - mean)^2, for floats. With isL1Normed it is sqrt(pi / 2) times the mean of |x - mean|,
// which estimates the standard deviation. A null mean is 0.
void _ReduceVariance(const XTensor* a, XTensor* b, int dim, const XTensor* mean, bool isL1Normed = false,
                     const ReduceOptions& options = {});
template <std::derived_from<XTensor> Shift>
void ReduceVariance(InputTensor a, OutputTensor b, int dim, const Shift& mean, bool isL1Normed = false,
                    const ReduceOptions& options = {}) {
    _ReduceVariance(a.tensor, b.tensor, dim, &mean, isL1Normed, options);
}
template <std::derived_from<XTensor> Shift>
XTensor ReduceVariance(InputTensor a, int dim, const Shift& mean, bool isL1Normed = false,
                       const ReduceOptions& options = {}) {
    XTensor b;
    _ReduceVariance(a.tensor, &b, dim, &mean, isL1Normed, options);
    return b;
}

// The sum of every element, on the stream that `a` was made on. It waits for the result.
float ReduceSumAllValue(InputTensor a);

// What items of type T add up to.
template <Element T>
using SumOf =
    std::conditional_t<std::is_integral_v<T>, std::int64_t, std::conditional_t<sizeof(T) == 2, float, T>>;

// Of n items in host memory.
template <Element T>
requires(!std::is_unsigned_v<T> && !std::is_same_v<T, std::int16_t>) SumOf<T> ReduceSum(const T* items,
                                                                                        std::int64_t n) {
    SumOf<T> sum{};
    ReduceSum(WrapTensor(items, {n}), WrapTensor(&sum, {1}), 0);
    return sum;
}
template <Element T>
T ReduceMax(const T* items, std::int64_t n) {
    T greatest{};
    ReduceMax(WrapTensor(items, {n}), WrapTensor(&greatest, {1}), 0);
    return greatest;
}
template <Element T>
T ReduceMin(const T* items, std::int64_t n) {
    T least{};
    ReduceMin(WrapTensor(items, {n}), WrapTensor(&least, {1}), 0);
    return least;
}

// The same over a std::vector, std::array, std::span or array: float total = ReduceSum(scores);
template <class Items>
auto ReduceSum(const Items& items) -> decltype(ReduceSum(std::data(items), std::ssize(items))) {
    return ReduceSum(std::data(items), std::ssize(items));
}
template <class Items>
auto ReduceMax(const Items& items) -> decltype(ReduceMax(std::data(items), std::ssize(items))) {
    return ReduceMax(std::data(items), std::ssize(items));
}
template <class Items>
auto ReduceMin(const Items& items) -> decltype(ReduceMin(std::data(items), std::ssize(items))) {
    return ReduceMin(std::data(items), std::ssize(items));
}

}  // namespace kbest
