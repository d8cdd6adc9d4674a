// The table of families.
#include <string>

#include "family/family.h"

namespace kbest::translate {
namespace {

constexpr Naming kBartNaming{
    .encoderFields = {"encoder_layers", "encoder_attention_heads", "encoder_ffn_dim"},
    .decoderFields = {"decoder_layers", "decoder_attention_heads", "decoder_ffn_dim"},
    .defaults = R"({
        "vocab_size": 50265, "max_position_embeddings": 1024, "d_model": 1024, "activation_function": "gelu",
        "encoder_layers": 12, "encoder_attention_heads": 16, "encoder_ffn_dim": 4096,
        "decoder_layers": 12, "decoder_attention_heads": 16, "decoder_ffn_dim": 4096,
        "scale_embedding": false, "tie_word_embeddings": true})",
    .prefix = "model.",
    .tiedNames = {kSharedWords, kOutputWords, kTargetWords, kSourceWords},
    .positions = "embed_positions",
    .embeddingNorm = "layernorm_embedding",
    .finalNorm = "layer_norm",
    .layers = "layers",
    .selfAttention = {"self_attn_layer_norm", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                      "self_attn.out_proj"},
    .sourceAttention = {"encoder_attn_layer_norm", "encoder_attn.q_proj", "encoder_attn.k_proj",
                        "encoder_attn.v_proj", "encoder_attn.out_proj"},
    .encoderFeedForward = {"final_layer_norm", "fc1", "fc2"},
    .decoderFeedForward = {"final_layer_norm", "fc1", "fc2"},
};

constexpr Naming kT5Naming{
    .encoderFields = {"num_layers", "num_heads", "d_ff"},
    .decoderFields = {"num_decoder_layers", "num_heads", "d_ff"},
    .defaults = R"({
        "vocab_size": 32128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_layers": 6, "num_heads": 8,
        "relative_attention_num_buckets": 32, "relative_attention_max_distance": 128,
        "layer_norm_epsilon": 1e-6, "feed_forward_proj": "relu", "tie_word_embeddings": true})",
    .prefix = "transformer.",
    .hasBiases = false,
    .tiedNames = {kSharedWords, kSourceWords, kTargetWords, kOutputWords},
    .finalNorm = "final_layer_norm",
    .layers = "block",
    .selfAttention = {"layer.0.layer_norm", "layer.0.SelfAttention.q", "layer.0.SelfAttention.k",
                      "layer.0.SelfAttention.v", "layer.0.SelfAttention.o"},
    .relativeBias = "layer.0.SelfAttention.relative_attention_bias",
    .sourceAttention = {"layer.1.layer_norm", "layer.1.EncDecAttention.q", "layer.1.EncDecAttention.k",
                        "layer.1.EncDecAttention.v", "layer.1.EncDecAttention.o"},
    .encoderFeedForward = {"layer.1.layer_norm", "layer.1.DenseReluDense.wi", "layer.1.DenseReluDense.wo",
                           "layer.1.DenseReluDense.wi_0", "layer.1.DenseReluDense.wi_1"},
    .decoderFeedForward = {"layer.2.layer_norm", "layer.2.DenseReluDense.wi", "layer.2.DenseReluDense.wo",
                           "layer.2.DenseReluDense.wi_0", "layer.2.DenseReluDense.wi_1"},
};

constexpr Naming kGpt2Naming{
    .widthField = "n_embd",
    .decoderFields = {"n_layer", "n_head", "n_inner"},
    .prefix = "transformer.",
    .isTransposed = true,
    .words = "wte",
    .positions = "wpe",
    .finalNorm = "ln_f",
    .layers = "h",
    .selfAttention = {"ln_1", "attn.c_attn", "attn.c_attn", "attn.c_attn", "attn.c_proj"},
    .decoderFeedForward = {"ln_2", "mlp.c_fc", "mlp.c_proj"},
};

constexpr Naming kLlamaNaming{
    .widthField = "hidden_size",
    .decoderFields = {"num_hidden_layers", "num_attention_heads", "intermediate_size"},
    .prefix = "model.",
    .finalNorm = "norm",
    .layers = "layers",
    .selfAttention = {"input_layernorm", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj",
                      "self_attn.o_proj", "self_attn.q_norm", "self_attn.k_norm"},
    .decoderFeedForward = {"post_attention_layernorm", "", "mlp.down_proj", "mlp.gate_proj", "mlp.up_proj"},
};

constexpr Naming kPhi3Naming = [] {
    Naming naming = kLlamaNaming;
    naming.selfAttention.query = naming.selfAttention.key = naming.selfAttention.value = "self_attn.qkv_proj";
    naming.decoderFeedForward.gate = naming.decoderFeedForward.gatedExpand = "mlp.gate_up_proj";
    return naming;
}();

Family LikeLlama(std::string_view modelType, decltype(Family::readFields) readFields,
                 const Naming& naming = kLlamaNaming, bool hasHeadNorms = false) {
    return {.modelType = modelType,
            .naming = &naming,
            .form = {.positions = Positions::Rotary,
                     .selfAttention = {.hasHeadNorms = hasHeadNorms},
                     .isGated = true,
                     .hasFinalNorm = true},
            .readFields = readFields,
            .translates = false};
}

const std::vector<Family>& Families() {
    using enum Positions;
    static const std::vector<Family> families = {
        {.modelType = "marian",
         .naming = &kBartNaming,
         .defaults = R"({"vocab_size": 58101, "share_encoder_decoder_embeddings": true})",
         .form = {.positions = MarianSinusoids, .isPreNorm = false},
         .readFields = ReadMarianFields,
         .hasLogitBias = true},
        {.modelType = "m2m_100",
         .naming = &kBartNaming,
         .defaults = R"({"vocab_size": 128112, "activation_function": "relu", "scale_embedding": true,
                         "pad_token_id": 1})",
         .form = {.positions = FairseqSinusoids, .hasFinalNorm = true},
         .readFields = ReadM2M100Fields},
        {.modelType = "bart",
         .naming = &kBartNaming,
         .form = {.positions = Learned, .positionOffset = 2, .isPreNorm = false, .hasEmbeddingNorm = true},
         .readFields = ReadBartFields,
         .hasLogitBias = true},
        {.modelType = "mbart",
         .naming = &kBartNaming,
         .form = {.positions = Learned, .positionOffset = 2, .hasEmbeddingNorm = true, .hasFinalNorm = true},
         .readFields = ReadBartFields,
         .hasLogitBias = true},
        {.modelType = "pegasus",
         .naming = &kBartNaming,
         .form = {.positions = MarianSinusoids, .hasFinalNorm = true},
         .readFields = ReadBartFields,
         .hasLogitBias = true},
        {.modelType = "blenderbot",
         .naming = &kBartNaming,
         .defaults = R"({"vocab_size": 8008, "max_position_embeddings": 128, "d_model": 2560,
                         "encoder_layers": 2, "encoder_attention_heads": 32, "encoder_ffn_dim": 10240,
                         "decoder_layers": 24, "decoder_attention_heads": 32, "decoder_ffn_dim": 10240})",
         .form = {.positions = Learned, .hasFinalNorm = true},
         .readFields = ReadBartFields,
         .hasLogitBias = true},
        {.modelType = "t5",
         .naming = &kT5Naming,
         .form = {.positions = RelativeBuckets, .hasFinalNorm = true},
         .readFields = ReadT5Fields,
         .overflowsFloat16 = true},
        {.modelType = "mt5",
         .naming = &kT5Naming,
         .defaults = R"({"vocab_size": 250112, "d_ff": 1024, "num_layers": 8, "num_heads": 6,
                         "feed_forward_proj": "gated-gelu"})",
         .form = {.positions = RelativeBuckets, .hasFinalNorm = true},
         .readFields = ReadMT5Fields,
         .overflowsFloat16 = true},
        {.modelType = "whisper",
         .naming = &kBartNaming,
         .form = {.positions = Learned, .hasFinalNorm = true},
         .readFields = ReadWhisperFields,
         .translates = false,
         .outputWords = "proj_out.weight"},
        {.modelType = "gpt2",
         .naming = &kGpt2Naming,
         .form = {.positions = Learned, .hasFinalNorm = true},
         .readFields = ReadGpt2Fields,
         .translates = false},
        LikeLlama("llama", ReadLlamaFields),
        LikeLlama("gemma", ReadGemmaFields),
        LikeLlama("mistral", ReadMistralFields),
        LikeLlama("phi3", ReadMistralFields, kPhi3Naming),
        LikeLlama("qwen2", ReadQwenFields),
        LikeLlama("qwen3", ReadQwenFields, kLlamaNaming, /*hasHeadNorms=*/true),
    };
    return families;
}

}  // namespace

const Family& FindFamily(const JsonObject& config, bool mustTranslate) {
    const std::optional<std::string> modelType = config.Text("model_type");
    if (!modelType) config.Fail("model_type", "the name of a family of models");
    std::string known;
    for (const Family& family : Families()) {
        if (mustTranslate && !family.translates) continue;
        if (family.modelType == *modelType) return family;
        known += MakeMessage(known.empty() ? "" : ", ", family.modelType);
    }
    config.Refuse("model_type", "kbest has only these families: " + known);
}

}  // namespace kbest::translate
