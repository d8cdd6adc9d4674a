// TopK: the best k items along one axis. The result is the first k of a stable sort, bit for bit, on every
// device and by every algorithm:
// - among equal values the lower index wins, for largest and smallest alike;
// - every NaN is greater than +inf, NaNs tie with each other, and -0.0 ties with +0.0;
// - values keep the input's bits, and the input is never written.
//
// On a GPU a call enqueues its work and returns. A wrong call throws InvalidArgument and writes nothing.
#pragma once

#include <kbest/context.h>
#include <kbest/device_limits.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/tensor_view.h>
#include <kbest/topk_algorithm.h>
#include <kbest/xtensor.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

namespace KBEST_EXPORT kbest {

struct TopKOptions {
    bool largest = true;
    bool isSorted = true;  // false allows the same k items in any order

    // How many leading items of each row take part: an int32 or int64 tensor on the input's device, with the
    // input's shape without `dim`, or with 1 there. Slots that a short row cannot fill get index -1 and the
    // type's worst value. A length outside [0, n] is bad data, and is clamped.
    const XTensor* lengths = nullptr;

    TENSOR_DATA_TYPE indexType = X_INT;  // X_INT or X_INT64; if changed, outputs must agree
    TopKAlgorithm algorithm = TopKAlgorithm::Auto;
    Context context = {};

    // Plans for a GPU with these limits instead of the input's own, to run a small card's plan on a big one.
    // The result is the same under any limits, and on the CPU, which has none.
    std::optional<DeviceLimits> limits = {};

    // Shaped as `lengths`, int32 or int64. Receives each row's FaultKind, and bad data is then reported
    // nowhere else.
    XTensor* status = nullptr;
};

// Writes the best k items along `dim` of `a` to `b`, and their positions to `index`. The outputs have a's
// shape with k at `dim`; `b` has a's type, and `index` is int32 or int64. All may be strided views.
// -order <= dim < order, and 0 <= k <= the size of `dim`.
void TopK(InputTensor a, OutputTensor b, OutputTensor index, int dim, std::int64_t k,
          const TopKOptions& options = {});

// The values only.
void TopK(InputTensor a, OutputTensor b, int dim, std::int64_t k, const TopKOptions& options = {});

// With pointers. `index` may be null.
void _TopK(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
           const TopKOptions& options = {});

// NiuTensor's sixth argument. These are templates so that `{}` means default options, not false.
void TopK(InputTensor a, OutputTensor b, OutputTensor index, int dim, std::int64_t k,
          std::integral auto isSorted) {
    TopK(*a, b, index, dim, k, TopKOptions{.isSorted = static_cast<bool>(isSorted)});
}
void _TopK(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
           std::integral auto isSorted) {
    _TopK(a, b, index, dim, k, TopKOptions{.isSorted = static_cast<bool>(isSorted)});
}

struct TopKResult {
    XTensor values;
    XTensor index;
};

// Returns contiguous outputs on a's device, from the context's pool: auto [values, index] = TopK(a, -1, 8);
TopKResult TopK(InputTensor a, int dim, std::int64_t k, const TopKOptions& options = {});

// The indices only: into `index`, or into a new tensor.
void TopKIndices(InputTensor a, OutputTensor index, int dim, std::int64_t k, const TopKOptions& options = {});
XTensor TopKIndices(InputTensor a, int dim, std::int64_t k, const TopKOptions& options = {});

template <Element T>
struct TopKVectors {
    std::vector<T> values;
    std::vector<int> index;
};

// The best k of n items in host memory. The type of k is deduced so that TopK(array, 5, {}) is the next form.
template <Element T, std::integral Count>
TopKVectors<T> TopK(const T* items, std::int64_t n, Count k, const TopKOptions& options = {}) {
    const auto wanted = static_cast<std::int64_t>(k);
    const std::int64_t slots = wanted >= 0 && wanted <= n ? wanted : 0;  // a bad k is reported below
    // A vector of bool has no array to write to.
    constexpr bool kIsBool = std::is_same_v<T, bool>;
    std::vector<std::conditional_t<kIsBool, std::uint8_t, T>> values(static_cast<std::size_t>(slots));
    std::vector<int> index(values.size());
    TopK(WrapTensor(items, {n}), WrapTensor(static_cast<void*>(values.data()), {slots}, DataTypeOf<T>()),
         WrapTensor(index.data(), {slots}), 0, wanted, options);
    if constexpr (kIsBool) {
        return {{values.begin(), values.end()}, std::move(index)};
    } else {
        return {std::move(values), std::move(index)};
    }
}

// The same over a std::vector, std::array, std::span or array: auto [values, index] = TopK(scores, 5);
template <class Items>
auto TopK(const Items& items, std::int64_t k, const TopKOptions& options = {})
    -> decltype(TopK(std::data(items), std::ssize(items), k, options)) {
    return TopK(std::data(items), std::ssize(items), k, options);
}

// TopK by radix select, or by the segmented sort where the candidates do not fit in shared memory. The name
// is from early NiuTensor. It takes CPU tensors too. options.algorithm must be Auto or Radix.
void CudaTopKRadixSelect(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
                         const TopKOptions& options = {});
inline void CudaTopKRadixSelect(InputTensor a, OutputTensor b, OutputTensor index, int dim, std::int64_t k,
                                const TopKOptions& options = {}) {
    CudaTopKRadixSelect(a.tensor, b.tensor, index.tensor, dim, k, options);
}

// What a call would do. The strings are for people, and their wording may change.
struct TopKPlan {
    TopKAlgorithm algorithm = TopKAlgorithm::Auto;  // the family chosen; Auto only if the result is empty
    std::string kernel;
    std::string reason;
    std::string launch;  // on a GPU each launch's grid, block and shared bytes; on the CPU the threads
    std::size_t scratchBytes = 0;  // all that the call takes from its context
    std::size_t copyBytes = 0;     // the part of it that holds copies of views with too many strides

    // One field a line.
    [[nodiscard]] std::string ToString() const;
};

std::ostream& operator<<(std::ostream& out, const TopKPlan& plan);

// The plan of the TopK call with the same arguments. It makes the same checks, and touches no element.
TopKPlan PlanTopK(InputTensor a, InputTensor b, InputTensor index, int dim, std::int64_t k,
                  const TopKOptions& options = {});
TopKPlan PlanTopK(InputTensor a, InputTensor b, int dim, std::int64_t k, const TopKOptions& options = {});
TopKPlan PlanTopK(InputTensor a, int dim, std::int64_t k, const TopKOptions& options = {});

// PlanTopK(a, dim, k, options).scratchBytes, without the cost of the plan's strings.
std::size_t TopKScratchBytes(InputTensor a, int dim, std::int64_t k, const TopKOptions& options = {});

// The plan for a contiguous, aligned tensor on a GPU with these limits. It needs no GPU.
TopKPlan PlanTopK(const Shape& shape, TENSOR_DATA_TYPE type, int dim, std::int64_t k,
                  const DeviceLimits& limits, const TopKOptions& options = {});

}  // namespace kbest
