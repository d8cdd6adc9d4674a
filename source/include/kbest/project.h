// Project: from a decoder's hidden states to logits, hidden x weight' + bias.
//
// Real vocabularies often have an odd size, for which a plain product on a GPU is up to five times as slow as
// for a round one. Project is as fast for any size, with no padded copy of the weights, as long as the rows
// of the logits start at aligned addresses. Those that it makes do.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/xtensor.h>

#include <cstddef>
#include <cstdint>

namespace KBEST_EXPORT kbest {

struct ProjectOptions {
    const XTensor* bias = nullptr;  // [vocabulary], of the weights' type

    // [n], int32 or int64: the only words to compute, in this order. One outside the vocabulary is bad data,
    // and its logits are NaN.
    const XTensor* shortlist = nullptr;

    bool allowTF32 = false;  // as in MatrixMulOptions
    Context context = {};

    // [n], int32 or int64. Receives the FaultKind of each entry of the shortlist, and bad data is then
    // reported nowhere else.
    XTensor* status = nullptr;
};

// `hidden` is [..., width] and `weight` is [vocabulary, width], of one float type. Returns [..., n] of that
// type, where n is the size of the vocabulary or of the shortlist. Its rows lie AlignedRowStride apart.
XTensor Project(InputTensor hidden, InputTensor weight, const ProjectOptions& options = {});

// Into the caller's tensor, which may have any strides.
void Project(InputTensor hidden, InputTensor weight, OutputTensor logits, const ProjectOptions& options = {});
void _Project(const XTensor* hidden, const XTensor* weight, XTensor* logits,
              const ProjectOptions& options = {});

// The least stride for rows of n logits, in elements, at which Project is fastest.
constexpr std::int64_t AlignedRowStride(std::int64_t n) { return (n + 63) / 64 * 64; }

}  // namespace kbest
