// Turns config.json into a ModelSpec, as Transformers' configuration and modelling classes read it.
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "family/family.h"
#include "settings/fields.h"

namespace kbest::translate {
namespace {

constexpr Range kWidths{1, 1 << 20};
constexpr Range kVocabularies{1, std::numeric_limits<int>::max()};
constexpr Range kLayers{1, kMaxLayers};

constexpr std::pair<std::string_view, Activation> kActivations[] = {
    {"relu", Activation::Relu},
    {"gelu", Activation::Gelu},
    {"gelu_python", Activation::Gelu},
    {"gelu_new", Activation::GeluTanh},
    {"gelu_fast", Activation::GeluTanh},
    {"gelu_accurate", Activation::GeluTanh},
    {"gelu_pytorch_tanh", Activation::GeluTanh},
    {"gelu_python_tanh", Activation::GeluTanh},
    {"silu", Activation::Silu},
    {"swish", Activation::Silu},
    {"linear", Activation::None},
};

Activation FindActivation(const JsonObject& config, const char* field, std::string_view name) {
    for (const auto& [known, activation] : kActivations) {
        if (known == name) return activation;
    }
    config.Refuse(field, "kbest has only ReLU, GELU, its tanh form and SiLU");
}

// Transformers has a general name for some fields, which wins where the file has both.
const char* NameInUse(const JsonObject& config, const char* field, const char* generalName) {
    const bool hasGeneralName = config.Has(generalName);
    return config.Has(field) && !hasGeneralName ? field : generalName;
}

// Only the encoder's fields have general names, but the decoder may have the same field.
void ReadStackSizes(const JsonObject& config, const StackFields& fields, const StackFields& encoderFields,
                    StackSpec& stack) {
    const auto inUse = [&](const char* field, std::string_view ofEncoder, const char* generalName) {
        return field == ofEncoder ? NameInUse(config, field, generalName) : field;
    };
    const char* layers = inUse(fields.layers, encoderFields.layers, "num_hidden_layers");
    stack.layers = *config.Integer(config.Has(layers) ? layers : encoderFields.layers, kLayers);
    stack.selfAttention.heads =
        *config.Integer(inUse(fields.heads, encoderFields.heads, "num_attention_heads"), kWidths);
    stack.feedForwardWidth = *config.Integer(fields.feedForwardWidth, kWidths);
    stack.vocabulary = *config.Integer("vocab_size", kVocabularies);
}

void ReadT5Activation(const JsonObject& config, StackSpec& stack) {
    constexpr std::string_view kGated = "gated-";
    const std::string form = *config.Text("feed_forward_proj");
    const bool isGated = form.starts_with(kGated);
    // The next two fields follow from that one, but what the file says of them wins.
    stack.isGated = config.Flag("is_gated_act").value_or(isGated);
    if (const std::optional<std::string> name = config.Text("dense_act_fn")) {
        stack.activation = FindActivation(config, "dense_act_fn", *name);
    } else if (form == "gated-gelu") {
        stack.activation = Activation::GeluTanh;
    } else {
        stack.activation =
            FindActivation(config, "feed_forward_proj", form.substr(isGated ? kGated.size() : 0));
    }
}

}  // namespace

void ReadBartFields(const JsonObject& config, Architecture& architecture) {
    ModelSpec& spec = architecture.spec;
    architecture.isOutputTied = *config.Flag("tie_word_embeddings");
    for (StackSpec* stack : {&spec.encoder, &spec.decoder}) {
        const std::int64_t heads = stack->selfAttention.heads;
        if (spec.width % heads != 0) config.Fail("d_model", "a multiple of the ", heads, " attention heads");
        stack->selfAttention.headWidth = spec.width / heads;
        stack->maxPositions = *config.Integer("max_position_embeddings", {1, kMaxPositions});
        stack->activation =
            FindActivation(config, "activation_function", *config.Text("activation_function"));
        if (*config.Flag("scale_embedding"))
            stack->embeddingScale = std::sqrt(static_cast<float>(spec.width));
    }
}

void ReadMarianFields(const JsonObject& config, Architecture& architecture) {
    ReadBartFields(config, architecture);
    architecture.sharesVocabulary = *config.Flag("share_encoder_decoder_embeddings");
    const std::optional<std::int64_t> ownVocabulary = config.Integer("decoder_vocab_size", kVocabularies);
    if (!architecture.sharesVocabulary && ownVocabulary)
        architecture.spec.decoder.vocabulary = *ownVocabulary;
}

void ReadM2M100Fields(const JsonObject& config, Architecture& architecture) {
    ReadBartFields(config, architecture);
    for (StackSpec* stack : {&architecture.spec.encoder, &architecture.spec.decoder}) {
        // Positions count on from the padding token's id.
        stack->unplacedToken = *config.Integer("pad_token_id", {0, stack->vocabulary - 1});
        stack->positionOffset = stack->unplacedToken + 1;
    }
}

void ReadMT5Fields(const JsonObject& config, Architecture& architecture) {
    ModelSpec& spec = architecture.spec;
    spec.norm = NormKind::Rms;
    spec.normEpsilon = *config.Number("layer_norm_epsilon");
    if (spec.normEpsilon < 0) config.Fail("layer_norm_epsilon", "at least 0");
    for (StackSpec* stack : {&spec.encoder, &spec.decoder}) {
        stack->selfAttention.headWidth = *config.Integer(NameInUse(config, "d_kv", "head_dim"), kWidths);
        stack->selfAttention.scale = 1;
        stack->relativeBuckets = *config.Integer("relative_attention_num_buckets", kWidths);
        stack->relativeReach = *config.Integer("relative_attention_max_distance", kWidths);
        ReadT5Activation(config, *stack);
    }
}

void ReadT5Fields(const JsonObject& config, Architecture& architecture) {
    ReadMT5Fields(config, architecture);
    // Transformers 4 scales the outputs of a tied model. Transformers 5 saves every T5 as tied, and says in a
    // field of its own whether to scale.
    if (config.Flag("scale_decoder_outputs").value_or(*config.Flag("tie_word_embeddings")))
        architecture.spec.outputScale = 1 / std::sqrt(static_cast<float>(architecture.spec.width));
}

Architecture ReadArchitecture(const Family& family, JsonObject& config) {
    const Naming& naming = *family.naming;
    for (const char* defaults : {family.defaults, naming.defaults})
        config.AddDefaults(JsonObject(defaults, config.FileName()));

    Architecture architecture{.spec = {.encoder = family.form, .decoder = family.form}};
    ModelSpec& spec = architecture.spec;
    spec.width = *config.Integer(NameInUse(config, "d_model", "hidden_size"), kWidths);
    ReadStackSizes(config, naming.encoderFields, naming.encoderFields, spec.encoder);
    ReadStackSizes(config, naming.decoderFields, naming.encoderFields, spec.decoder);
    family.readFields(config, architecture);
    spec.decoder.sourceAttention = spec.decoder.selfAttention;

    RefuseOtherModelFields(config);
    return architecture;
}

}  // namespace kbest::translate
