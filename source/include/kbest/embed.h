// Embed: from tokens to a model's input, table[token] x scale + positionTable[position].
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

struct EmbedOptions {
    float scale = 1;

    // Both or neither. The table is [positions, width], of float32, float16 or bfloat16. The positions have
    // the tokens' shape and are int32 or int64, with -1 for a token that gets no position's vector.
    const XTensor* positionTable = nullptr;
    const XTensor* positions = nullptr;

    // For an output that the call makes; by default the table's.
    std::optional<TENSOR_DATA_TYPE> outputType = {};
    Context context = {};

    // Of the tokens' shape, int32 or int64. Receives each token's FaultKind, and bad data is then reported
    // nowhere else.
    XTensor* status = nullptr;
};

// `table` is [vocabulary, width], of float32, float16 or bfloat16, and `tokens` is int32 or int64 of any
// shape. The output is [tokens' shape..., width], of any of those three types, and is computed in float32. A
// token or a position outside its table is bad data, and gives a row of NaN.
XTensor Embed(InputTensor table, InputTensor tokens, const EmbedOptions& options = {});

// Into the caller's tensor, which may have any strides. One that is not initialised yet is made.
void Embed(InputTensor table, InputTensor tokens, OutputTensor output, const EmbedOptions& options = {});
void _Embed(const XTensor* table, const XTensor* tokens, XTensor* output, const EmbedOptions& options = {});

}  // namespace kbest
