// A family of models, as data: what its config.json means, and what its tensors are called.
#pragma once

#include <kbest/model.h>

#include <array>
#include <string_view>

#include "folder/json.h"

namespace kbest::translate {

// The fields of config.json that give one stack's sizes.
struct StackFields {
    const char* layers;
    const char* heads;
    const char* feedForwardWidth;
};

// The modules of a block, whose tensors end in ".weight" and ".bias". Products that have the same name are
// one module, whose outputs are theirs in a row: queries, keys and values, or the gate and then the other.
struct AttentionNames {
    const char* norm;
    const char* query;
    const char* key;
    const char* value;
    const char* output;
    const char* queryNorm = "";
    const char* keyNorm = "";
};

struct FeedForwardNames {
    const char* norm;
    const char* expand;
    const char* contract;
    const char* gate = "";
    const char* gatedExpand = "";  // in place of `expand`, beside a gate
};

// The three uses of a table of words, and the name under which tied ones are usually stored.
inline constexpr std::string_view kSharedWords = "shared.weight";
inline constexpr std::string_view kSourceWords = "encoder.embed_tokens.weight";
inline constexpr std::string_view kTargetWords = "decoder.embed_tokens.weight";
inline constexpr std::string_view kOutputWords = "lm_head.weight";
inline constexpr std::string_view kLogitBias = "final_logits_bias";  // of [1, vocabulary]

// The names that several families have in common.
struct Naming {
    const char* widthField = "d_model";
    StackFields encoderFields = {};  // null for a model that is only a decoder
    StackFields decoderFields;
    const char* defaults = "{}";  // of config.json, in JSON

    std::string_view prefix;  // which any tensor's name may have or lack
    bool hasBiases = true;
    bool isTransposed = false;  // whether a layer's weights are [inputs, outputs]
    // Tied tables are stored under one or more of these names. One that is not stored is the first that is.
    std::array<std::string_view, 4> tiedNames = {};

    // These follow "encoder." or "decoder.", in a model that has both.
    const char* words = "embed_tokens";
    const char* positions = "";
    const char* embeddingNorm = "";
    const char* finalNorm;
    const char* layers;

    // These follow a layer's number.
    AttentionNames selfAttention;
    const char* relativeBias = "";
    AttentionNames sourceAttention = {};
    FeedForwardNames encoderFeedForward = {};
    FeedForwardNames decoderFeedForward;

    [[nodiscard]] bool HasEncoder() const { return encoderFields.layers != nullptr; }
};

// What config.json says of a model.
struct Architecture {
    ModelSpec spec;
    bool sharesVocabulary = true;  // whether the encoder's table of words may be the decoder's
    bool isOutputTied = true;      // whether the logits' weight may be the decoder's table
};

struct Family {
    std::string_view modelType;
    const Naming* naming;
    const char* defaults = "{}";  // those that differ from the Naming's
    StackSpec form;               // of both stacks: all that no field changes
    // Reads the fields that the Naming does not name.
    void (*readFields)(const JsonObject& config, Architecture& architecture);
    bool hasLogitBias = false;
    bool overflowsFloat16 = false;
    // False for one that has no encoder of tokens. Only its decoder is used, on the weights of a live model,
    // whose configuration has every field. So it needs no defaults.
    bool translates = true;
    std::string_view outputWords = kOutputWords;
};

// The one that config.json's model_type names.
const Family& FindFamily(const JsonObject& config, bool mustTranslate);

// Adds the family's defaults to `config`, and reads it. A field that is not known is an error.
Architecture ReadArchitecture(const Family& family, JsonObject& config);

// The values of Family::readFields.
void ReadBartFields(const JsonObject& config, Architecture& architecture);
void ReadMarianFields(const JsonObject& config, Architecture& architecture);
void ReadM2M100Fields(const JsonObject& config, Architecture& architecture);
void ReadT5Fields(const JsonObject& config, Architecture& architecture);
void ReadMT5Fields(const JsonObject& config, Architecture& architecture);
void ReadWhisperFields(const JsonObject& config, Architecture& architecture);
void ReadGpt2Fields(const JsonObject& config, Architecture& architecture);
void ReadLlamaFields(const JsonObject& config, Architecture& architecture);
void ReadGemmaFields(const JsonObject& config, Architecture& architecture);
void ReadMistralFields(const JsonObject& config, Architecture& architecture);
void ReadQwenFields(const JsonObject& config, Architecture& architecture);

}  // namespace kbest::translate
