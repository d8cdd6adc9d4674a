// The forward pass of an encoder or a decoder, as stages.
#pragma once

#include <optional>

#include "transformer/model/weights.h"

namespace kbest::transformer {

// The rows of one pass, on the device. Each array has an entry for each row.
//
// The encoder and the scoring of given words have only packedSpans. A step has only cacheSpans. A prompt has
// both: it attends to its own rows, and leaves their keys and values in the caches.
struct Rows {
    std::int64_t count = 0;
    const int* tokens = nullptr;
    const int* positions = nullptr;                // in the stack's table, or embed::kNoPosition
    const attention::Span* packedSpans = nullptr;  // from the pass's first row, at PackedRowBytes a row
    const attention::Span* cacheSpans = nullptr;   // into BeamCaches of `beams` beams
    const attention::Span* sourceSpans = nullptr;  // into SourceCaches
    int beams = 1;
    int longestTarget = 0;  // of the first two kinds of span
    int longestSource = 0;
};

// The bytes of one token's keys and values in one layer, in either kind of cache.
std::int64_t KeyValueBytes(const Weights& model, const AttentionSpec& spec);
// The bytes of its queries, keys and values within a pass.
std::int64_t PackedRowBytes(const Weights& model, const AttentionSpec& spec);

// The residual stream, in float32, and a norm that is yet to be applied to it. The product that reads the
// stream next applies the norm as it goes, which saves a pass and, on a GPU, a kernel.
struct Hidden {
    core::Table rows;
    std::optional<norm::Norm> norm = {};
};

// Each returns its stack's last hidden states, in scratch.
Hidden RunDecoder(core::Stages& stages, const Weights& model, const Rows& rows);
Hidden RunEncoder(core::Stages& stages, const Weights& model, const Rows& rows);

// Writes the sources' keys and values for all the decoder's layers, as [layers, rows, keys and values].
void ProjectSources(core::Stages& stages, const Weights& model, Hidden encoded, void* keysAndValues);

// Writes the logits. `output` is the model's own, or a shortlist of it.
void RunOutput(core::Stages& stages, const Weights& model, const dense::Linear& output, const Hidden& hidden,
               const core::Table& logits);
// The same into scratch.
core::Table RunOutput(core::Stages& stages, const Weights& model, const dense::Linear& output,
                      const Hidden& hidden, TENSOR_DATA_TYPE type);

}  // namespace kbest::transformer
