#include "translate/tiny_folder.h"

#include <kbest/device_label.h>
#include <kbest/tensor_view.h>

#include <cmath>
#include <random>

namespace kbest::test {
namespace {

const Phrase kScoredSource = {5, 9, 1, 30, 36, 7, 11, 4, 20, 2};
const Phrase kScoredTarget = {8, 8, 21, 0, 13, 6, 2};

template <class T>
void AppendBytes(std::string& bytes, T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void AppendItem(std::string& bytes, float item, const std::string& type) {
    const int half = ToFloat16(item).bits;
    if (type == "F64") AppendBytes(bytes, static_cast<double>(item));
    if (type == "F32") AppendBytes(bytes, item);
    if (type == "F16") AppendBytes(bytes, ToFloat16(item));
    if (type == "BF16") AppendBytes(bytes, ToBFloat16(item));
    if (type == "F8_E5M2") bytes += static_cast<char>(half >> 8);
    // The exponent's bias is 7 in place of 15.
    if (type == "F8_E4M3")
        bytes += static_cast<char>((half >> 8 & 128) | (((half & 0x7FFF) >> 7) - (8 << 3)));
}

}  // namespace

TinyTensor RandomTensor(const Shape& shape, unsigned seed, const std::string& modelName) {
    std::mt19937 random(seed);
    TinyTensor tensor{shape, {}, modelName};
    for (std::int64_t i = 0; i < shape.ElementCount(); ++i) {
        const auto bits = static_cast<int>(random() % 32);
        const float size = std::ldexp(static_cast<float>(4 + bits % 4), bits / 4 % 4 - 6);
        tensor.items.push_back(bits < 16 ? size : -size);
    }
    return tensor;
}

std::string SafetensorsParts::Join(int misalignment) const {
    std::string text = header.dump();
    while (std::ssize(text) % 8 != misalignment) text += ' ';
    std::string bytes;
    AppendBytes(bytes, std::uint64_t{text.size()});
    return bytes + text + data;
}

SafetensorsParts Serialise(const TinyTensors& tensors, const std::string& type) {
    SafetensorsParts parts;
    parts.header["__metadata__"]["format"] = "pt";
    for (const auto& [name, tensor] : tensors) {
        const std::size_t start = parts.data.size();
        for (const float item : tensor.items) AppendItem(parts.data, item, type);
        const std::vector<std::int64_t> shape(tensor.shape.Sizes().begin(), tensor.shape.Sizes().end());
        parts.header[name] = {
            {"dtype", type}, {"shape", shape}, {"data_offsets", {start, parts.data.size()}}};
    }
    return parts;
}

TinyFolder::TinyFolder(const std::string& modelType) {
    if (modelType.ends_with("t5")) {
        MakeT5Like(modelType);
    } else {
        MakeBartLike(modelType);
    }
    config.update({{"model_type", modelType}, {"vocab_size", kWords}, {"d_model", kWidth}});
    spec.width = kWidth;
    spec.encoder.vocabulary = spec.decoder.vocabulary = kWords;
    spec.decoder.sourceAttention = spec.decoder.selfAttention;
    Save();
}

void TinyFolder::Add(const std::string& name, const std::string& modelName, const Shape& shape) {
    tensors.emplace(name, RandomTensor(shape, static_cast<unsigned>(tensors.size()), modelName));
}

void TinyFolder::AddModule(const std::string& name, const std::string& modelName, const Shape& shape) {
    Add(name + ".weight", modelName + ".weight", shape);
    if (spec.norm != NormKind::Rms) Add(name + ".bias", modelName + ".bias", {shape[0]});
}

void TinyFolder::MakeBartLike(const std::string& modelType) {
    config = Json::parse(R"({"encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 17,
                             "decoder_layers": 3, "decoder_attention_heads": 3, "decoder_ffn_dim": 19,
                             "max_position_embeddings": 24})");
    const bool isM2M100 = modelType == "m2m_100";
    StackSpec form{.positions = Positions::MarianSinusoids,
                   .maxPositions = kPositions,
                   .activation = isM2M100 ? Activation::Relu : Activation::Gelu};
    form.isPreNorm = form.hasFinalNorm = modelType != "marian" && modelType != "bart";
    form.hasEmbeddingNorm = modelType.ends_with("bart");
    if (form.hasEmbeddingNorm || modelType == "blenderbot") form.positions = Positions::Learned;
    if (form.hasEmbeddingNorm || isM2M100) form.positionOffset = 2;
    if (isM2M100) {
        form.positions = Positions::FairseqSinusoids;
        form.unplacedToken = 1;
        form.embeddingScale = std::sqrt(float{kWidth});
    } else {
        Add("final_logits_bias", "output.bias", {1, kWords});
    }
    Add("model.shared.weight", "decoder.embedding", {kWords, kWidth});

    for (const std::string side : {"encoder", "decoder"}) {
        StackSpec& stack = side == "encoder" ? spec.encoder : spec.decoder;
        stack = form;
        stack.layers = config[side + "_layers"];
        stack.selfAttention.heads = config[side + "_attention_heads"];
        stack.feedForwardWidth = config[side + "_ffn_dim"];
        const std::string stored = "model." + side;
        if (form.positions == Positions::Learned)
            Add(stored + ".embed_positions.weight", side + ".positions",
                {form.positionOffset + kPositions, kWidth});
        if (form.hasEmbeddingNorm)
            AddModule(stored + ".layernorm_embedding", side + ".embedding_norm", {kWidth});
        if (form.hasFinalNorm) AddModule(stored + ".layer_norm", side + ".final_norm", {kWidth});
        for (int i = 0; i < stack.layers; ++i) {
            const auto add = [&](const std::string& name, const std::string& modelName, const Shape& shape) {
                AddModule(MakeMessage(stored, ".layers.", i, '.', name),
                          MakeMessage(side, '.', i, '.', modelName), shape);
            };
            const auto addAttention = [&](const std::string& name, const std::string& modelName) {
                add(name + "_layer_norm", modelName + ".norm", {kWidth});
                add(name + ".q_proj", modelName + ".query", {kWidth, kWidth});
                add(name + ".k_proj", modelName + ".key", {kWidth, kWidth});
                add(name + ".v_proj", modelName + ".value", {kWidth, kWidth});
                add(name + ".out_proj", modelName + ".output", {kWidth, kWidth});
            };
            addAttention("self_attn", "self_attention");
            if (side == "decoder") addAttention("encoder_attn", "source_attention");
            add("final_layer_norm", "feed_forward.norm", {kWidth});
            add("fc1", "feed_forward.expand", {stack.feedForwardWidth, kWidth});
            add("fc2", "feed_forward.contract", {kWidth, stack.feedForwardWidth});
        }
    }
}

void TinyFolder::MakeT5Like(const std::string& modelType) {
    config = Json::parse(R"({"num_layers": 2, "num_decoder_layers": 3, "num_heads": 3, "d_kv": 5, "d_ff": 17,
                             "relative_attention_num_buckets": 8, "relative_attention_max_distance": 9})");
    const bool isGated = modelType == "mt5";
    spec.norm = NormKind::Rms;
    spec.normEpsilon = 1e-6F;
    if (!isGated) spec.outputScale = 1 / std::sqrt(float{kWidth});
    Add("shared.weight", "decoder.embedding", {kWords, kWidth});

    for (const std::string side : {"encoder", "decoder"}) {
        StackSpec& stack = side == "encoder" ? spec.encoder : spec.decoder;
        stack = {.layers = side == "encoder" ? 2 : 3,
                 .positions = Positions::RelativeBuckets,
                 .relativeReach = 9,
                 .relativeBuckets = 8,
                 .selfAttention = {.heads = 3, .headWidth = 5, .scale = 1},
                 .feedForwardWidth = 17,
                 .activation = isGated ? Activation::GeluTanh : Activation::Relu,
                 .isGated = isGated,
                 .hasFinalNorm = true};
        AddModule(side + ".final_layer_norm", side + ".final_norm", {kWidth});
        Add(side + ".block.0.layer.0.SelfAttention.relative_attention_bias.weight",
            side + ".0.self_attention.relative_bias", {8, 3});
        for (int i = 0; i < stack.layers; ++i) {
            int block = 0;
            const auto add = [&](const std::string& name, const std::string& modelName, const Shape& shape) {
                AddModule(MakeMessage(side, ".block.", i, ".layer.", block, '.', name),
                          MakeMessage(side, '.', i, '.', modelName), shape);
            };
            const auto addAttention = [&](const std::string& name, const std::string& modelName) {
                add("layer_norm", modelName + ".norm", {kWidth});
                add(name + ".q", modelName + ".query", {15, kWidth});
                add(name + ".k", modelName + ".key", {15, kWidth});
                add(name + ".v", modelName + ".value", {15, kWidth});
                add(name + ".o", modelName + ".output", {kWidth, 15});
                ++block;
            };
            addAttention("SelfAttention", "self_attention");
            if (side == "decoder") addAttention("EncDecAttention", "source_attention");
            add("layer_norm", "feed_forward.norm", {kWidth});
            if (isGated) add("DenseReluDense.wi_0", "feed_forward.gate", {17, kWidth});
            add(isGated ? "DenseReluDense.wi_1" : "DenseReluDense.wi", "feed_forward.expand", {17, kWidth});
            add("DenseReluDense.wo", "feed_forward.contract", {kWidth, 17});
        }
    }
}

void TinyFolder::Save() const {
    Write("config.json", config.dump(2));
    std::filesystem::remove(Path("generation_config.json"));
    if (!settings.is_null()) Write("generation_config.json", settings.dump(2));
    Write("model.safetensors", Serialise(tensors).Join());
}

Json TinyFolder::SaveShards() const {
    std::filesystem::remove(Path("model.safetensors"));
    std::map<std::string, TinyTensors> shards;
    Json index = {{"metadata", Json::object()}};
    int count = 0;
    for (const auto& [name, tensor] : tensors) {
        const std::string shard = MakeMessage("model-", 1 + count++ % 3, ".safetensors");
        shards[shard].emplace(name, tensor);
        index["weight_map"][name] = shard;
    }
    for (const auto& [shard, own] : shards) Write(shard, Serialise(own).Join());
    Write("model.safetensors.index.json", index.dump());
    return index;
}

Translator TinyFolder::Open(const TranslatorOptions& options) const { return Translator(Path(), options); }

Translator TinyFolder::SaveAndOpen() const {
    Save();
    return Open();
}

std::vector<float> TinyFolder::Scores(int devID) const {
    const Translator translator = Open({.device = DeviceLabel(devID), .computeType = "float32"});
    return translator.ScoreTokens({kScoredSource}, {kScoredTarget}).at(0).hypotheses.at(0).wordScores;
}

std::vector<float> TinyFolder::ExpectedScores(int devID) const {
    const auto source = [&](const std::string& name, const Shape& shape) {
        for (const auto& [storedName, tensor] : tensors) {
            if (tensor.modelName == name)
                return ReshapeView(WrapTensor(tensor.items.data(), tensor.shape), shape);
        }
        return XTensor();
    };
    const Generator generator(Model(spec, source, {.devID = devID}));
    const Request request{.source = kScoredSource, .target = kScoredTarget};
    return generator.Generate({request}, {.beams = 1, .startWord = kStart}).at(0).hypotheses.at(0).wordScores;
}

}  // namespace kbest::test
