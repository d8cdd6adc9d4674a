// LayerNorm and RmsNorm over the last axis, of float32, float16 or bfloat16. Sums are float32.
//
// A row with a NaN or an infinity has NaN in its result, and the other rows do not. On the CPU, a row's bits
// depend neither on the rest of the tensor, nor on its strides or the number of threads.
//
// On a GPU a call enqueues its work and returns. A wrong call throws InvalidArgument and writes nothing.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/xtensor.h>

#include <optional>

namespace KBEST_EXPORT kbest {

// y = normalised x (weight + weightOffset) + bias
struct NormOptions {
    const XTensor* weight = nullptr;  // [width], of any of the three types; null for ones
    const XTensor* bias = nullptr;    // likewise; null for zeros
    float epsilon = 1e-5F;            // at least 0
    float weightOffset = 0;           // 1 for a model that stores its weights less 1. It needs a weight
    // Only in LayerNorm: divides by the mean of |x - mean|, plus epsilon.
    bool isL1Normed = false;
    // For an output that the call makes; by default the input's.
    std::optional<TENSOR_DATA_TYPE> outputType = {};
    Context context = {};
};

// Normalises to (x - mean) / sqrt(variance + epsilon). `y` has x's shape and any of the three types. It may
// be a strided view or `x` itself. One that is not initialised yet is made from the context's pool.
XTensor LayerNorm(InputTensor x, const NormOptions& options = {});
void LayerNorm(InputTensor x, OutputTensor y, const NormOptions& options = {});
void _LayerNorm(const XTensor* x, XTensor* y, const NormOptions& options = {});

// The same with x / sqrt(the mean of x^2, plus epsilon).
XTensor RmsNorm(InputTensor x, const NormOptions& options = {});
void RmsNorm(InputTensor x, OutputTensor y, const NormOptions& options = {});
void _RmsNorm(const XTensor* x, XTensor* y, const NormOptions& options = {});

}  // namespace kbest
