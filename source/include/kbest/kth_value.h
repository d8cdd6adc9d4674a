// KthValue: the item that a stable sort along one axis puts in k-th place, which is the last of TopK's k. It
// follows the order of <kbest/topk.h>.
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

struct KthValueOptions {
    bool largest = true;  // false counts from the smallest

    // These two shape the outputs that the call makes. If they are changed, the caller's own must agree.
    TENSOR_DATA_TYPE indexType = X_INT;  // X_INT or X_INT64
    bool keepDim = false;                // the results have size 1 at `dim`, instead of lacking that axis

    Context context = {};
};

// Writes each row's k-th best item to `b`, and its position to `index`. The outputs have a's shape without
// `dim`, or with 1 there; `b` has a's type, and `index` is int32 or int64. All may be strided views.
// -order <= dim < order, and 1 <= k <= the size of `dim`.
void KthValue(InputTensor a, OutputTensor b, OutputTensor index, int dim, std::int64_t k,
              const KthValueOptions& options = {});

// The values only.
void KthValue(InputTensor a, OutputTensor b, int dim, std::int64_t k, const KthValueOptions& options = {});

// With pointers. `index` may be null.
void _KthValue(const XTensor* a, XTensor* b, XTensor* index, int dim, std::int64_t k,
               const KthValueOptions& options = {});

struct KthValueResult {
    XTensor values;
    XTensor index;
};

// Returns contiguous outputs on a's device, from the context's pool.
KthValueResult KthValue(InputTensor a, int dim, std::int64_t k, const KthValueOptions& options = {});

// All the scratch that _KthValue with the same arguments takes from its context. It makes the same checks,
// and touches no element.
std::size_t KthValueScratchBytes(const XTensor* a, const XTensor* b, const XTensor* index, int dim,
                                 std::int64_t k, const KthValueOptions& options = {});

}  // namespace kbest
