// Turns config.json into a ModelSpec, as Transformers' configuration and modelling classes read it.
#include <algorithm>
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
constexpr Range kLengths = kVocabularies;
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

std::int64_t Required(const JsonObject& config, const char* field, Range range) {
    if (!config.Has(field)) config.Fail(field, "there");
    return *config.Integer(field, range);
}

// Transformers has a general name for some fields, which wins where the file has both.
const char* NameInUse(const JsonObject& config, const char* field, const char* generalName) {
    const bool hasGeneralName = config.Has(generalName);
    return config.Has(field) && !hasGeneralName ? field : generalName;
}

// Only the first stack's fields have general names, but the decoder may have the same field.
void ReadStackSizes(const JsonObject& config, const StackFields& fields, const StackFields& firstFields,
                    std::int64_t width, StackSpec& stack) {
    const auto inUse = [&](const char* field, std::string_view ofFirst, const char* generalName) {
        return field == ofFirst ? NameInUse(config, field, generalName) : field;
    };
    const char* layers = inUse(fields.layers, firstFields.layers, "num_hidden_layers");
    stack.layers = Required(config, config.Has(layers) ? layers : firstFields.layers, kLayers);
    stack.selfAttention.heads =
        Required(config, inUse(fields.heads, firstFields.heads, "num_attention_heads"), kWidths);
    // Only GPT-2 leaves this out.
    stack.feedForwardWidth = config.Integer(fields.feedForwardWidth, kWidths).value_or(4 * width);
    stack.vocabulary = Required(config, "vocab_size", kVocabularies);
}

void ReadActivation(const JsonObject& config, const char* field, StackSpec& stack) {
    stack.activation = FindActivation(config, field, config.Text(field).value_or(""));
}

void ReadEpsilon(const JsonObject& config, const char* field, ModelSpec& spec) {
    spec.normEpsilon = config.Number(field).value_or(-1);
    if (spec.normEpsilon < 0) config.Fail(field, "at least 0");
}

// Heads that share the model's width evenly.
void SplitWidth(const JsonObject& config, const char* widthField, std::int64_t width, AttentionSpec& spec) {
    if (width % spec.heads != 0)
        config.Fail(widthField, "a multiple of the ", spec.heads, " attention heads");
    spec.headWidth = width / spec.heads;
}

void RefuseIfTrue(const JsonObject& config, const char* field) {
    if (config.Flag(field).value_or(false)) config.Refuse(field, "kbest lacks that");
}

// The tables of rotary positions come from the model, so any rule will do that ignores the input's length.
void CheckRotation(const JsonObject& config) {
    const JsonObject rotation = config.Object("rope_parameters");
    const std::string type = rotation.Text("rope_type").value_or("default");
    if (type != "default" && type != "linear" && type != "llama3" && type != "yarn")
        rotation.Refuse("rope_type", "kbest has only default, linear, llama3 and yarn");
    if (rotation.Number("partial_rotary_factor").value_or(1) != 1)
        rotation.Refuse("partial_rotary_factor", "kbest rotates whole heads");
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
        SplitWidth(config, "d_model", spec.width, stack->selfAttention);
        stack->maxPositions = *config.Integer("max_position_embeddings", {1, kMaxPositions});
        ReadActivation(config, "activation_function", *stack);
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
    ReadEpsilon(config, "layer_norm_epsilon", spec);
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

void ReadWhisperFields(const JsonObject& config, Architecture& architecture) {
    ReadBartFields(config, architecture);
    StackSpec& decoder = architecture.spec.decoder;
    decoder.maxPositions = Required(config, "max_target_positions", {1, kMaxPositions});
    decoder.embeddingScale = 1;  // whatever scale_embedding says
}

void ReadGpt2Fields(const JsonObject& config, Architecture& architecture) {
    ModelSpec& spec = architecture.spec;
    StackSpec& decoder = spec.decoder;
    SplitWidth(config, "n_embd", spec.width, decoder.selfAttention);
    decoder.maxPositions =
        Required(config, NameInUse(config, "n_positions", "max_position_embeddings"), {1, kMaxPositions});
    ReadActivation(config, "activation_function", decoder);
    ReadEpsilon(config, "layer_norm_epsilon", spec);
    if (!config.Flag("scale_attn_weights").value_or(true)) decoder.selfAttention.scale = 1;
    RefuseIfTrue(config, "scale_attn_by_inverse_layer_idx");
    RefuseIfTrue(config, "add_cross_attention");
}

void ReadLlamaFields(const JsonObject& config, Architecture& architecture) {
    ModelSpec& spec = architecture.spec;
    StackSpec& decoder = spec.decoder;
    AttentionSpec& heads = decoder.selfAttention;
    heads.keyHeads = config.Integer("num_key_value_heads", kWidths).value_or(heads.heads);
    heads.headWidth = config.Integer("head_dim", kWidths).value_or(spec.width / heads.heads);
    // Rotary positions go on past this.
    decoder.maxPositions = std::min(Required(config, "max_position_embeddings", kLengths), kMaxPositions);
    spec.norm = NormKind::Rms;
    ReadEpsilon(config, "rms_norm_eps", spec);
    ReadActivation(config, "hidden_act", decoder);
    CheckRotation(config);
}

void ReadGemmaFields(const JsonObject& config, Architecture& architecture) {
    ReadLlamaFields(config, architecture);
    ModelSpec& spec = architecture.spec;
    spec.normGainOffset = 1;
    // A live model rounds the scale to its own type, and then its caller adds this field.
    spec.decoder.embeddingScale =
        config.Number("embed_scale").value_or(std::sqrt(static_cast<float>(spec.width)));
    RefuseIfTrue(config, "use_bidirectional_attention");
}

void ReadMistralFields(const JsonObject& config, Architecture& architecture) {
    ReadLlamaFields(config, architecture);
    StackSpec& decoder = architecture.spec.decoder;
    decoder.windows.assign(decoder.layers, config.Integer("sliding_window", kLengths).value_or(0));
}

void ReadQwenFields(const JsonObject& config, Architecture& architecture) {
    ReadMistralFields(config, architecture);
    std::vector<std::int64_t>& windows = architecture.spec.decoder.windows;
    const std::vector<std::string> kinds = config.Texts("layer_types");
    if (kinds.size() != windows.size()) config.Fail("layer_types", "a list with an entry for each layer");
    for (std::size_t i = 0; i < kinds.size(); ++i) {
        if (kinds[i] == "full_attention") {
            windows[i] = 0;
        } else if (kinds[i] != "sliding_attention" || windows[i] == 0) {
            config.Refuse("layer_types",
                          "kbest has only full attention, and sliding attention with a window");
        }
    }
}

Architecture ReadArchitecture(const Family& family, JsonObject& config) {
    const Naming& naming = *family.naming;
    for (const char* defaults : {family.defaults, naming.defaults})
        config.AddDefaults(JsonObject(defaults, config.FileName()));

    Architecture architecture{.spec = {.decoder = family.form}};
    ModelSpec& spec = architecture.spec;
    spec.width = Required(config, NameInUse(config, naming.widthField, "hidden_size"), kWidths);
    const StackFields& firstFields = naming.HasEncoder() ? naming.encoderFields : naming.decoderFields;
    if (naming.HasEncoder()) {
        spec.encoder = family.form;
        ReadStackSizes(config, naming.encoderFields, firstFields, spec.width, spec.encoder);
    }
    ReadStackSizes(config, naming.decoderFields, firstFields, spec.width, spec.decoder);
    family.readFields(config, architecture);
    if (naming.HasEncoder()) spec.decoder.sourceAttention = spec.decoder.selfAttention;

    if (config.Flag("is_encoder_decoder").value_or(naming.HasEncoder()) != naming.HasEncoder())
        config.Refuse("is_encoder_decoder", MakeMessage("kbest lacks that, and takes only ",
                                                        naming.HasEncoder() ? "true" : "false"));
    RefuseOtherModelFields(config);
    return architecture;
}

}  // namespace kbest::translate
