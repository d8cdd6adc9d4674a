// Sort: a stable sort along one axis, in TopK's order and with the same bits on every device:
// - equal values keep their order, descending and ascending alike;
// - every NaN is greater than +inf, NaNs tie with each other, and -0.0 ties with +0.0;
// - values keep the input's bits.
//
// On a GPU a call enqueues its work and returns. A wrong call throws InvalidArgument and writes nothing.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/xtensor.h>

#include <cstddef>

namespace KBEST_EXPORT kbest {

// How a GPU sorts. All give the same result, and so does the CPU, which has one way.
enum class SortAlgorithm {
    Auto,   // the planner chooses
    Block,  // a merge sort in one block's shared memory; a row that does not fit is an error
    Merge,  // a merge sort by many blocks
    Radix,  // a radix sort by the whole device
};

// "auto", "block", "merge" or "radix".
const char* SortAlgorithmName(SortAlgorithm algorithm);

struct SortOptions {
    bool descending = true;
    TENSOR_DATA_TYPE indexType = X_INT;  // X_INT or X_INT64; if changed, outputs must agree
    SortAlgorithm algorithm = SortAlgorithm::Auto;
    Context context = {};
};

// Writes the sorted rows along `dim` of `a` to `b`, and each item's position in its row of `a` to `index`.
// The outputs have a's shape; `b` has a's type, and `index` is int32 or int64. All may be strided views, and
// `b` may be the same view as `a`. -order <= dim < order.
void Sort(InputTensor a, OutputTensor b, OutputTensor index, int dim, const SortOptions& options = {});

// The values only.
void Sort(InputTensor a, OutputTensor b, int dim, const SortOptions& options = {});

// With pointers. `index` may be null.
void _Sort(const XTensor* a, XTensor* b, XTensor* index, int dim, const SortOptions& options = {});

// In place.
void SortMe(OutputTensor a, OutputTensor index, int dim, const SortOptions& options = {});
void SortMe(OutputTensor a, int dim, const SortOptions& options = {});
void _SortMe(XTensor* a, XTensor* index, int dim, const SortOptions& options = {});

struct SortResult {
    XTensor values;
    XTensor index;
};

// Returns contiguous outputs on a's device, from the context's pool: auto [values, index] = Sort(a, -1);
SortResult Sort(InputTensor a, int dim, const SortOptions& options = {});

// All the scratch that _Sort with the same arguments takes from its context. It makes the same checks, and
// touches no element.
std::size_t SortScratchBytes(const XTensor* a, const XTensor* b, const XTensor* index, int dim,
                             const SortOptions& options = {});

}  // namespace kbest
