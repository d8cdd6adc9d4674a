// The C functions of Model.
#include "model.h"

#include <kbest/tensor_view.h>

#include <map>
#include <optional>
#include <string>

#include "arguments.h"
#include "lists.h"

using namespace kbest;
using namespace kbest::capi;

namespace {

static_assert(KBEST_NORM_LAYER_L1 == static_cast<int>(NormKind::LayerL1) &&
              KBEST_NORM_RMS == static_cast<int>(NormKind::Rms));
static_assert(KBEST_ACTIVATION_RELU == static_cast<int>(Activation::Relu) &&
              KBEST_ACTIVATION_GELU == static_cast<int>(Activation::Gelu) &&
              KBEST_ACTIVATION_GELU_TANH == static_cast<int>(Activation::GeluTanh) &&
              KBEST_ACTIVATION_SILU == static_cast<int>(Activation::Silu));
static_assert(KBEST_POSITIONS_LEARNED == static_cast<int>(Positions::Learned) &&
              KBEST_POSITIONS_MARIAN_SINUSOIDS == static_cast<int>(Positions::MarianSinusoids) &&
              KBEST_POSITIONS_FAIRSEQ_SINUSOIDS == static_cast<int>(Positions::FairseqSinusoids) &&
              KBEST_POSITIONS_RELATIVE_BUCKETS == static_cast<int>(Positions::RelativeBuckets) &&
              KBEST_POSITIONS_ROTARY == static_cast<int>(Positions::Rotary));

// Each Convert turns a C struct into its C++ value. Null gives the defaults.
AttentionSpec Convert(const Arguments& arguments, const kbest_attention_spec* given,
                      const std::string& name) {
    const auto spec = arguments.Read(given, KBEST_ATTENTION_SPEC_INIT, name.c_str());
    return {.heads = spec.heads,
            .keyHeads = spec.key_heads,
            .headWidth = spec.head_width,
            .scale = spec.scale,
            .hasHeadNorms = spec.has_head_norms != 0};
}

StackSpec Convert(const Arguments& arguments, const kbest_stack_spec* given, const std::string& name) {
    const auto spec = arguments.Read(given, KBEST_STACK_SPEC_INIT, name.c_str());
    // The model refuses a larger number of layers, which must not size a read before then.
    const std::int64_t windows = spec.layers <= kMaxLayers ? spec.layers : 0;
    return {.layers = spec.layers,
            .vocabulary = spec.vocabulary,
            .embeddingScale = spec.embedding_scale,
            .positions = static_cast<Positions>(spec.positions),
            .maxPositions = spec.max_positions,
            .positionOffset = spec.position_offset,
            .unplacedToken = spec.unplaced_token,
            .relativeReach = spec.relative_reach,
            .relativeBuckets = spec.relative_buckets,
            .selfAttention = Convert(arguments, spec.self_attention, name + ".self_attention"),
            .sourceAttention = Convert(arguments, spec.source_attention, name + ".source_attention"),
            .windows = CopyEach(arguments, spec.windows, windows, "windows"),
            .feedForwardWidth = spec.feed_forward_width,
            .activation = static_cast<Activation>(spec.activation),
            .isGated = spec.is_gated != 0,
            .isPreNorm = spec.is_pre_norm != 0,
            .hasEmbeddingNorm = spec.has_embedding_norm != 0,
            .hasFinalNorm = spec.has_final_norm != 0,
            .hasDenseConnections = spec.has_dense_connections != 0,
            .hasRelativeKeys = spec.has_relative_keys != 0,
            .norm = spec.has_own_norm != 0 ? std::optional(static_cast<NormKind>(spec.norm)) : std::nullopt};
}

ModelSpec Convert(const Arguments& arguments, const kbest_model_spec* given) {
    const auto spec = arguments.Read(given, KBEST_MODEL_SPEC_INIT, "spec");
    return {.width = spec.width,
            .norm = static_cast<NormKind>(spec.norm),
            .normEpsilon = spec.norm_epsilon,
            .normGainOffset = spec.norm_gain_offset,
            .encoder = Convert(arguments, spec.encoder, "encoder"),
            .decoder = Convert(arguments, spec.decoder, "decoder"),
            .outputScale = spec.output_scale};
}

ModelOptions Convert(const Arguments& arguments, const kbest_model_options* given) {
    const auto options = arguments.Read(given, KBEST_MODEL_OPTIONS_INIT, "options");
    return {.devID = options.device,
            .computeType = arguments.Type(options.compute_type, "compute_type"),
            .borrowsWeights = options.borrows_weights != 0,
            .threads = options.threads};
}

std::map<std::string, XTensor*> ByName(Arguments& arguments, const kbest_weight* weights, std::size_t count) {
    std::map<std::string, XTensor*> tensors;
    if (count > 0) arguments.NotNull(weights, "weights");
    for (std::size_t i = 0; i < count; ++i) {
        const char* const name = weights[i].name;
        if (name == nullptr) arguments.Fail("the name of weight ", i, " is NULL");
        if (!tensors.emplace(name, arguments.Tensor(weights[i].tensor, name)).second)
            arguments.Fail("two weights are named ", name);
    }
    return tensors;
}

}  // namespace

kbest_status kbest_model_create(const kbest_model_spec* spec, const kbest_weight* weights, size_t count,
                                const kbest_model_options* options, kbest_model** model) {
    return Guarded(__func__, [&](Arguments& arguments) {
        arguments.NotNull(model, "model") = nullptr;
        std::map<std::string, XTensor*> unused = ByName(arguments, weights, count);
        const auto take = [&](const std::string& name, const Shape& /*shape*/) {
            const auto found = unused.extract(name);
            return found.empty() ? XTensor() : View(*found.mapped());
        };
        const Model made(Convert(arguments, &arguments.NotNull(spec, "spec")), take,
                         Convert(arguments, options));
        if (!unused.empty()) arguments.Fail("the spec has no place for the weight ", unused.begin()->first);
        *model = new kbest_model{made};
    });
}

void kbest_model_destroy(kbest_model* model) { delete model; }
