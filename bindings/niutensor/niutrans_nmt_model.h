// Makes a kbest_model of NiuTrans.NMT's NMTModel. It is C++11.
//
// The model must compute what the toolkit's RunFastPreNorm and RunFastPostNorm compute. Where those depart
// from the usual Transformer, the weights that kbest gets make up for it.
#pragma once

#include <kbest/c_model.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "Model.h"
#include "XUtility.h"
#include "niutensor_operand.h"

namespace kbest_adapter {

template <class T>
std::vector<T> Download(const nts::XTensor& tensor) {
    std::vector<T> items(tensor.unitNum);
    nts::XMemCopy(items.data(), -1, tensor.data, tensor.devID, items.size() * sizeof(T));
    return items;
}

inline float FromFloat16(std::uint16_t bits) {
    const int exponent = bits >> 10 & 0x1F;
    const int fraction = bits & 0x3FF;
    const float sign = bits >> 15 != 0 ? -1.0F : 1.0F;
    if (exponent == 0x1F) return fraction == 0 ? sign * INFINITY : NAN;
    if (exponent == 0) return sign * std::ldexp(static_cast<float>(fraction), -24);
    return sign * std::ldexp(static_cast<float>(0x400 + fraction), exponent - 25);
}

inline std::vector<float> DownloadAsFloats(const nts::XTensor& tensor) {
    if (tensor.dataType != nts::X_FLOAT16) return Download<float>(tensor);
    std::vector<float> items;
    for (const std::uint16_t bits : Download<std::uint16_t>(tensor)) items.push_back(FromFloat16(bits));
    return items;
}

// The toolkit's tensors under the names of <kbest/model.h>. It points into the model.
class NamedWeights {
public:
    explicit NamedWeights(const nmt::NMTModel& model) {
        const nmt::AttEncoder& encoder = *model.encoder;
        const nmt::AttDecoder& decoder = *model.decoder;
        AddEncoder(encoder);
        AddDecoder(decoder);
        // kbest ties each of these to the decoder's embedding if it is absent, and so packs that only once.
        Add("decoder.embedding", *decoder.embedder->w);
        if (encoder.embedder.w != decoder.embedder->w) Add("encoder.embedding", *encoder.embedder.w);
        if (model.outputLayer->w != decoder.embedder->w) Add("output.weight", *model.outputLayer->w);
    }

    const std::vector<kbest_weight>& List() const { return list_; }

private:
    void AddEncoder(const nmt::AttEncoder& encoder) {
        Add("encoder.positions", encoder.embedder.posEmbeddingBase);
        for (int i = 0; i < encoder.nlayer; ++i) {
            const std::string layer = "encoder." + std::to_string(i);
            AddSelfAttention(layer, encoder.selfAtts[i], encoder.attLayerNorms[i]);
            AddFeedForward(layer, encoder.ffns[i], encoder.fnnLayerNorms[i]);
        }
        if (encoder.useHistory) AddConnections("encoder.", *encoder.history);
        if (encoder.finalNorm) AddNorm("encoder.final_norm", *encoder.encoderLayerNorm);
    }

    void AddDecoder(const nmt::AttDecoder& decoder) {
        Add("decoder.positions", decoder.embedder->posEmbeddingBase);
        for (int i = 0; i < decoder.nlayer; ++i) {
            const std::string layer = "decoder." + std::to_string(i);
            AddSelfAttention(layer, decoder.selfAtts[i], decoder.selfAttLayerNorms[i]);
            AddAttention(layer + ".source_attention.", decoder.enDeAtts[i], decoder.enDeAttLayerNorms[i]);
            // With post-norm, the toolkit translates with the first layer's norm in every layer.
            const nmt::LayerNorm& norm = decoder.ffnLayerNorms[decoder.preLN ? i : 0];
            if (decoder.ffns != nullptr) {
                AddFeedForward(layer, decoder.ffns[i], norm);
            } else {
                AddIdentityBlock(layer, norm);
            }
        }
        if (decoder.useHistory) AddConnections("decoder.", *decoder.history);
        if (decoder.finalNorm) AddNorm("decoder.final_norm", *decoder.decoderLayerNorm);
    }

    void AddSelfAttention(const std::string& layer, const nmt::Attention& block, const nmt::LayerNorm& norm) {
        AddAttention(layer + ".self_attention.", block, norm);
        if (block.useRPR) Add(layer + ".self_attention.relative_keys", block.RPEmbK);
    }

    void AddAttention(const std::string& name, const nmt::Attention& block, const nmt::LayerNorm& norm) {
        AddNorm(name + "norm", norm);
        AddProduct(name + "query", block.weightQ, block.biasQ);
        AddProduct(name + "key", block.weightK, block.biasK);
        AddProduct(name + "value", block.weightV, block.biasV);
        AddProduct(name + "output", block.weightO, block.biasO);
    }

    void AddFeedForward(const std::string& layer, const nmt::FFN& block, const nmt::LayerNorm& norm) {
        AddNorm(layer + ".feed_forward.norm", norm);
        AddProduct(layer + ".feed_forward.expand", block.w1, block.b1);
        AddProduct(layer + ".feed_forward.contract", block.w2, block.b2);
    }

    // A decoder with no feed-forward block still adds that block's normalised input to its stream.
    void AddIdentityBlock(const std::string& layer, const nmt::LayerNorm& norm) {
        const std::int64_t width = norm.weight.unitNum;
        std::vector<float> identity(width * width);
        for (std::int64_t i = 0; i < width; ++i) identity[i * width + i] = 1;
        const kbest_tensor* const matrix = Keep(std::move(identity), {width, width});
        AddNorm(layer + ".feed_forward.norm", norm);
        Add(layer + ".feed_forward.expand.weight", matrix);
        Add(layer + ".feed_forward.contract.weight", matrix);
    }

    void AddConnections(const std::string& stack, const nmt::LayerHistory& history) {
        for (int i = 0; i <= history.nlayer; ++i)
            Add(stack + "connections." + std::to_string(i), history.weights[i]);
        for (int i = 0; i < history.nlayer; ++i)
            AddNorm(stack + std::to_string(i) + ".connection_norm", history.layerNorms[i]);
    }

    void AddNorm(const std::string& name, const nmt::LayerNorm& norm) {
        Add(name + ".bias", norm.bias);
        if (!norm.isL1Normed) {
            Add(name + ".weight", norm.weight);
            return;
        }
        // The toolkit multiplies the mean distance by sqrt(pi / 2), which makes it the deviation of normal
        // data.
        const float deviationPerDistance = 1.2533141F;
        std::vector<float> gains = DownloadAsFloats(norm.weight);
        for (float& gain : gains) gain /= deviationPerDistance;
        Add(name + ".weight", Keep(std::move(gains), {norm.weight.unitNum}));
    }

    // The toolkit's weight is [inputs, outputs].
    void AddProduct(const std::string& name, const nts::XTensor& weight, const nts::XTensor& bias) {
        operands_.emplace_back(&weight);
        operands_.back().Transpose();
        Add(name + ".weight", operands_.back().Get());
        Add(name + ".bias", bias);
    }

    void Add(const std::string& name, const nts::XTensor& tensor) {
        operands_.emplace_back(&tensor);
        Add(name, operands_.back().Get());
    }

    void Add(const std::string& name, const kbest_tensor* tensor) {
        names_.push_back(name);
        list_.push_back({names_.back().c_str(), tensor});
    }

    const kbest_tensor* Keep(std::vector<float> items, std::vector<std::int64_t> shape) {
        computed_.push_back({std::move(items), std::move(shape), {}});
        Computed& kept = computed_.back();
        kept.view = KBEST_TENSOR_INIT(kept.items.data(), KBEST_FLOAT32, KBEST_CPU,
                                      static_cast<std::int32_t>(kept.shape.size()), kept.shape.data());
        return &kept.view;
    }

    struct Computed {
        std::vector<float> items;
        std::vector<std::int64_t> shape;
        kbest_tensor view;
    };

    // The list points into these, and a deque leaves its items in place as it grows.
    std::deque<std::string> names_;
    std::deque<Operand> operands_;
    std::deque<Computed> computed_;
    std::vector<kbest_weight> list_;
};

inline void CheckForm(const nmt::ModelConfig& form) {
    if (form.decoderOnly) Fail("-decoderonly is set, but a model must have an encoder to translate");
    if (form.encEmbDim != form.decEmbDim) {
        Fail("the encoder's width is " + std::to_string(form.encEmbDim) + " but must be the decoder's, " +
             std::to_string(form.decEmbDim));
    }
    // There the toolkit adds a norm's output to that norm's own input, which post-norm does not keep.
    if (form.decFFNHiddenDim <= 0 && !form.decPreLN) {
        Fail(
            "the decoder has post-norm, so it must have a feed-forward block. For this model, use "
            "kbestInjectNiuTensor.cmake");
    }
}

// The toolkit's flags cannot ask for int8, so a variable does.
inline kbest_dtype ComputeType(const nmt::NMTModel& model) {
    const char* const setting = std::getenv("KBEST_NIUTRANS_COMPUTE_TYPE");
    const char* const usual = model.config->common.useFP16 && model.devID >= 0 ? "float16" : "float32";
    const std::string name = setting != nullptr && *setting != '\0' ? setting : usual;
    const bool isOnGpu = model.devID >= 0;
    if (name == "float32") return KBEST_FLOAT32;
    if (name == "bfloat16") return KBEST_BFLOAT16;
    if (name == (isOnGpu ? "float16" : "int8")) return isOnGpu ? KBEST_FLOAT16 : KBEST_INT8;
    Fail("KBEST_NIUTRANS_COMPUTE_TYPE is \"" + name + "\" but must be float32, bfloat16 or " +
         (isOnGpu ? "float16 on a GPU" : "int8 on the CPU"));
}

// What the toolkit's AttEncoder and AttDecoder have in common.
template <class Stack>
kbest_stack_spec SpecOf(const Stack& stack, const nmt::Embedder& embedder, bool hasL1Norm) {
    kbest_stack_spec spec = KBEST_STACK_SPEC_INIT;
    spec.layers = stack.nlayer;
    spec.vocabulary = embedder.w->dimSize[0];
    spec.embedding_scale = std::sqrt(static_cast<float>(stack.embDim));
    // The toolkit's own table of sinusoids has the roundings that the model was trained on.
    spec.positions = KBEST_POSITIONS_LEARNED;
    spec.position_offset = embedder.padIdx + 1;
    spec.max_positions = embedder.posEmbeddingBase.dimSize[0] - spec.position_offset;
    spec.has_relative_keys = stack.selfAtts[0].useRPR;
    spec.relative_reach = stack.selfAtts[0].useRPR ? stack.selfAtts[0].maxRP : 0;
    spec.has_own_norm = 1;
    spec.norm = hasL1Norm ? KBEST_NORM_LAYER_L1 : KBEST_NORM_LAYER;
    spec.feed_forward_width = stack.ffns != nullptr ? stack.ffns[0].hSize : stack.embDim;
    spec.activation = stack.ffns != nullptr ? KBEST_ACTIVATION_RELU : KBEST_ACTIVATION_NONE;
    spec.is_pre_norm = stack.preLN;
    spec.has_final_norm = stack.finalNorm;
    spec.has_dense_connections = stack.useHistory;
    return spec;
}

inline kbest_attention_spec SpecOf(const nmt::Attention& block) {
    kbest_attention_spec spec = KBEST_ATTENTION_SPEC_INIT;
    spec.heads = block.nhead;
    return spec;
}

using ModelPointer = std::unique_ptr<kbest_model, void (*)(kbest_model*)>;

// kbest copies and packs the weights, since its fast products cannot read them as [inputs, outputs].
inline ModelPointer LoadModel(const nmt::NMTModel& model) {
    const nmt::ModelConfig& form = model.config->model;
    CheckForm(form);
    const kbest_attention_spec encoderHeads = SpecOf(model.encoder->selfAtts[0]);
    const kbest_attention_spec decoderHeads = SpecOf(model.decoder->selfAtts[0]);
    const kbest_attention_spec sourceHeads = SpecOf(model.decoder->enDeAtts[0]);
    kbest_stack_spec encoder = SpecOf(*model.encoder, model.encoder->embedder, form.encoderL1Norm);
    kbest_stack_spec decoder = SpecOf(*model.decoder, *model.decoder->embedder, form.decoderL1Norm);
    encoder.self_attention = &encoderHeads;
    decoder.self_attention = &decoderHeads;
    decoder.source_attention = &sourceHeads;

    kbest_model_spec spec = KBEST_MODEL_SPEC_INIT;
    spec.width = model.decoder->embDim;
    spec.norm_epsilon = 0;
    spec.encoder = &encoder;
    spec.decoder = &decoder;
    kbest_model_options options = KBEST_MODEL_OPTIONS_INIT;
    options.device = model.devID;
    options.compute_type = ComputeType(model);

    // The toolkit writes its weights in the legacy default stream, and kbest reads them in another.
    Check(kbest_synchronize(model.devID, nullptr));
    const NamedWeights weights(model);
    kbest_model* made = nullptr;
    Check(kbest_model_create(&spec, weights.List().data(), weights.List().size(), &options, &made));
    return ModelPointer(made, kbest_model_destroy);
}

}  // namespace kbest_adapter
