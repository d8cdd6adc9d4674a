// Small Transformers with random weights, in forms that together have every feature of a ModelSpec.
#pragma once

#include <kbest/generator.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>
#include <string>

namespace kbest::test {

struct ModelForm {
    std::string name;
    ModelSpec spec;
    std::set<std::string> absent = {};  // the endings of the names of tensors that it lacks
};

// Sizes that are multiples of 8 take other GPU kernels than odd ones.
inline std::vector<ModelForm> ModelForms(bool isAligned) {
    const std::int64_t width = isAligned ? 48 : 21;
    const StackSpec plain{.layers = 2,
                          .vocabulary = 53,
                          .maxPositions = 80,
                          .selfAttention = {.heads = 3},
                          .feedForwardWidth = isAligned ? 72 : 37};
    const auto form = [&](const char* name, std::set<std::string> absent, const auto& changeStack) {
        ModelForm made{name, {.width = width, .encoder = plain, .decoder = plain}, std::move(absent)};
        made.spec.decoder.sourceAttention = {.heads = 3};
        changeStack(made.spec.encoder);
        changeStack(made.spec.decoder);
        return made;
    };

    ModelForm marian = form("Marian", {"output.weight!", "encoder.embedding"}, [&](StackSpec& stack) {
        stack.positions = Positions::MarianSinusoids;
        stack.embeddingScale = 2;
        stack.activation = Activation::Silu;
        stack.isPreNorm = false;
    });
    ModelForm bart = form("Bart", {}, [](StackSpec& stack) {
        stack.positions = Positions::Learned;
        stack.positionOffset = 2;
        stack.activation = Activation::Gelu;
        stack.isPreNorm = false;
        stack.hasEmbeddingNorm = true;
    });
    bart.spec.encoder.vocabulary = 60;
    ModelForm nllb = form("Nllb", {"key.bias"}, [](StackSpec& stack) {
        stack.positions = Positions::FairseqSinusoids;
        stack.positionOffset = 2;
        stack.unplacedToken = 5;
        stack.hasEmbeddingNorm = stack.hasFinalNorm = true;
    });
    if (isAligned) {
        nllb.spec.encoder.selfAttention = nllb.spec.decoder.selfAttention = {.heads = 2, .headWidth = 64};
        nllb.spec.decoder.sourceAttention = {.heads = 1, .headWidth = 128};
    }
    ModelForm t5 = form("T5", {".bias", "encoder.1.self_attention.relative_bias"}, [&](StackSpec& stack) {
        stack.positions = Positions::RelativeBuckets;
        stack.maxPositions = 0;
        stack.relativeBuckets = 8;
        stack.relativeReach = 11;
        stack.selfAttention = {.heads = 2, .headWidth = isAligned ? 64 : 5, .scale = 1};
        stack.activation = Activation::GeluTanh;
        stack.isGated = stack.hasFinalNorm = true;
    });
    t5.spec.norm = NormKind::Rms;
    t5.spec.outputScale = 0.5;
    ModelForm niuTrans = form("NiuTrans", {}, [](StackSpec& stack) {
        stack.positions = Positions::None;
        stack.hasRelativeKeys = true;
        stack.relativeReach = 3;
        stack.hasDenseConnections = stack.hasFinalNorm = true;
    });
    niuTrans.spec.norm = NormKind::LayerL1;
    niuTrans.spec.normEpsilon = 0;
    niuTrans.spec.encoder.positions = Positions::FairseqSinusoids;
    niuTrans.spec.encoder.norm = NormKind::Layer;
    niuTrans.spec.decoder.isPreNorm = false;
    niuTrans.spec.decoder.feedForwardWidth = 0;
    niuTrans.spec.decoder.sourceAttention.heads = 1;
    ModelForm llama = form("Llama", {".bias"}, [&](StackSpec& stack) {
        stack.positions = Positions::Rotary;
        stack.selfAttention = {
            .heads = 4, .keyHeads = 2, .headWidth = isAligned ? 64 : 6, .hasHeadNorms = true};
        stack.sourceAttention = {};
        stack.windows = {4, 0};
        stack.activation = Activation::Silu;
        stack.isGated = stack.hasFinalNorm = true;
    });
    llama.spec.encoder = {};
    llama.spec.norm = NormKind::Rms;
    llama.spec.normGainOffset = 0.25;
    return {marian, bart, nllb, t5, niuTrans, llama};
}

// The aligned forms that can defer their norms on a GPU, which needs a width of a multiple of 64.
inline std::vector<ModelForm> WideModelForms() {
    std::vector<ModelForm> forms = ModelForms(true);
    std::erase_if(forms, [](const ModelForm& form) { return form.spec.decoder.hasDenseConnections; });
    for (ModelForm& form : forms) form.spec.width = 192;
    return forms;
}

class RandomModel {
public:
    explicit RandomModel(ModelForm myForm) : form(std::move(myForm)) {
        const Model drawsEveryTensor(form.spec, [&](const std::string& name, const Shape& shape) {
            if (!IsAbsent(name)) tensors.emplace(name, Draw(name, shape));
            return Find(name);
        });
        form.spec = drawsEveryTensor.Spec();
    }

    [[nodiscard]] XTensor Find(const std::string& name) const {
        const auto found = tensors.find(name);
        return found != tensors.end() ? View(found->second) : XTensor();
    }

    [[nodiscard]] Model Load(const ModelOptions& options) const {
        const auto find = [&](const std::string& name, const Shape& /*shape*/) {
            XTensor tensor = Find(name);
            if (!options.borrowsWeights || tensor.order < 0) return tensor;
            XTensor copy = MakeTensor(tensor.GetShape(), options.computeType);
            for (std::int64_t i = 0; i < copy.unitNum; ++i) copy.Set(tensor.Get(i), i);
            return CopyToDevice(copy, options.devID);
        };
        return {form.spec, find, options};
    }

    // A source, or for a model with no encoder a prompt, of this many tokens. None of them is 0, 1 or 2.
    [[nodiscard]] Request RequestOf(std::size_t length, unsigned seed, std::int64_t maxLength = 12) const {
        std::mt19937 random(seed);
        Phrase tokens(length);
        for (std::int64_t& token : tokens) token = 3 + static_cast<std::int64_t>(random() % 50);
        if (form.spec.encoder.layers == 0) return {.prompt = tokens, .maxLength = maxLength};
        return {.source = tokens, .maxLength = maxLength};
    }

    ModelForm form;
    std::map<std::string, XTensor> tensors;  // in float32, on the host

private:
    // An ending with a "!" is a whole name.
    [[nodiscard]] bool IsAbsent(const std::string& name) const {
        return std::ranges::any_of(form.absent, [&](const std::string& ending) {
            return ending == name + "!" || name.ends_with(ending);
        });
    }

    XTensor Draw(const std::string& name, const Shape& shape) {
        const bool isMatrix = shape.Order() == 2;
        const bool isProduct = isMatrix && (name.ends_with(".weight") || name.ends_with(".embedding"));
        // Sharp logits keep the best words far enough apart for rounding to leave their order alone.
        const float sharpness = name == "output.weight" || name.ends_with(".embedding") ? 2 : 1;
        const float deviation = isProduct ? sharpness / std::sqrt(static_cast<float>(shape[1])) : 0.3F;
        const bool isFactor =
            name.ends_with("norm.weight") || name.ends_with("cos") || name.find("connections") != name.npos;
        std::normal_distribution<float> normal(isFactor ? 1 : 0, deviation);
        XTensor tensor = MakeTensor(shape);
        std::generate_n(tensor.MutableData<float>(), tensor.unitNum, [&] { return normal(random_); });
        return tensor;
    }

    std::mt19937 random_{7};
};

}  // namespace kbest::test
