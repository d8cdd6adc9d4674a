// A model's weights on its device, in the form that the stages take.
#pragma once

#include <kbest/model.h>

#include <vector>

#include "layers/attention/stage.h"
#include "matmul/dense/stage.h"

namespace kbest::transformer {

struct AttentionWeights {
    norm::Norm norm;
    dense::Linear query, key, value, output;
    norm::Norm queryNorm, keyNorm;
    attention::Relative relative;
    dense::DeferredNorm nextNorm;  // that between this block and the next, if it can be deferred
};

struct FeedForwardWeights {
    norm::Norm norm;
    dense::Linear expand, gate, contract;
    dense::DeferredNorm nextNorm;
};

struct LayerWeights {
    AttentionWeights self;
    AttentionWeights source;
    FeedForwardWeights feedForward;
    norm::Norm connectionNorm;
};

// What the spec leaves out is absent.
struct StackWeights {
    dense::Weight embedding;
    core::Table positions;  // row 0 is the first token's
    core::Table rotaryCos, rotarySin;
    norm::Norm embeddingNorm, finalNorm;
    std::vector<LayerWeights> layers;
    std::vector<core::Row> connections;
};

struct Weights {
    // Both are checked.
    Weights(ModelSpec checkedSpec, const ModelOptions& checkedOptions, const WeightSource& source);

    // Whether its stages are large enough for core::WithCrew.
    [[nodiscard]] bool IsWorthACrew() const { return options.devID < 0 && spec.width >= 128; }
    // Of queries, keys, values and the feed-forward block's hidden rows.
    [[nodiscard]] TENSOR_DATA_TYPE ActivationType() const {
        return options.devID < 0 ? X_FLOAT : options.computeType;
    }
    // Of the keys and values that are kept. Beside int8's rounding, bfloat16's is slight.
    [[nodiscard]] TENSOR_DATA_TYPE CacheType() const {
        return options.computeType == X_INT8 ? X_BFLOAT16 : ActivationType();
    }
    // The eight bits of a bfloat16 would leave many of the best words tied.
    [[nodiscard]] TENSOR_DATA_TYPE LogitType() const {
        return ActivationType() == X_FLOAT16 ? X_FLOAT16 : X_FLOAT;
    }

    ModelSpec spec;
    ModelOptions options;
    StackWeights encoder, decoder;
    dense::Linear output;
    std::vector<XTensor> storage;  // all that the members above point into
};

}  // namespace kbest::transformer
