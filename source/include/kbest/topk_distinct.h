// TopKDistinct: the best k different values along one axis, best first, in the order of <kbest/topk.h>.
// - All NaNs are one value, and so are -0.0 and +0.0.
// - Each value comes with the index, and has the bits, of its first occurrence.
// - In a row with fewer than k different values, the other slots get index -1 and the type's worst value:
//   -inf or the least integer, and the opposite for the smallest.
//
// On a GPU a call enqueues its work and returns. A wrong call throws InvalidArgument and writes nothing.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/xtensor.h>

#include <cstddef>
#include <cstdint>

namespace KBEST_EXPORT kbest {

struct TopKDistinctOptions {
    bool largest = true;
    TENSOR_DATA_TYPE indexType = X_INT;  // of index and count; if changed, outputs must agree
    Context context = {};
};

// Writes the values to `b`, their first positions to `index`, and the number of slots that each row fills to
// `count`. `b` and `index` have a's shape with k at `dim`, and `count` has it without `dim`, or with 1 there.
// `b` has a's type, and the other two are int32 or int64. All may be strided views.
// -order <= dim < order, and 0 <= k <= the size of `dim`.
void TopKDistinct(InputTensor a, OutputTensor b, OutputTensor index, OutputTensor count, int dim,
                  std::int64_t k, const TopKDistinctOptions& options = {});

// With pointers. `index` and `count` may be null.
void _TopKDistinct(const XTensor* a, XTensor* b, XTensor* index, XTensor* count, int dim, std::int64_t k,
                   const TopKDistinctOptions& options = {});

struct TopKDistinctResult {
    XTensor values;
    XTensor index;
    XTensor count;  // without `dim`
};

// Returns contiguous outputs on a's device, from the context's pool.
TopKDistinctResult TopKDistinct(InputTensor a, int dim, std::int64_t k,
                                const TopKDistinctOptions& options = {});

// All the scratch that _TopKDistinct with the same arguments takes from its context. It makes the same
// checks, and touches no element.
std::size_t TopKDistinctScratchBytes(const XTensor* a, const XTensor* b, const XTensor* index,
                                     const XTensor* count, int dim, std::int64_t k,
                                     const TopKDistinctOptions& options = {});

}  // namespace kbest
