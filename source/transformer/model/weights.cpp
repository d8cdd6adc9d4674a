// The names and shapes of a model's tensors, which model.h lists.
#include "transformer/model/weights.h"

#include <utility>

#include "transformer/model/deferred_norms.h"
#include "transformer/model/loader.h"
#include "transformer/model/positions.h"
#include "transformer/model/spec.h"

namespace kbest::transformer {
namespace {

class StackReader {
public:
    StackReader(Loader& loader, const Weights& model, bool isEncoder)
        : loader_(loader),
          spec_(isEncoder ? model.spec.encoder : model.spec.decoder),
          name_(isEncoder ? "encoder." : "decoder."),
          width_(model.spec.width),
          activationType_(model.ActivationType()),
          isEncoder_(isEncoder) {}

    void Read(StackWeights& stack) {
        ReadPositions(stack);
        if (spec_.hasEmbeddingNorm) ReadNorm(stack.embeddingNorm, name_ + "embedding_norm", width_);
        if (spec_.hasFinalNorm) ReadNorm(stack.finalNorm, name_ + "final_norm", width_);
        stack.layers.resize(spec_.layers);
        for (std::int64_t i = 0; i < spec_.layers; ++i) {
            LayerWeights& layer = stack.layers[i];
            const std::string name = MakeMessage(name_, i, '.');
            ReadAttention(layer.self, name + "self_attention.", spec_.selfAttention, true);
            ReadRelative(layer.self.relative, name + "self_attention.",
                         i > 0 ? &stack.layers[i - 1].self.relative : nullptr);
            if (spec_.sourceAttention.heads > 0)
                ReadAttention(layer.source, name + "source_attention.", spec_.sourceAttention, false);
            if (spec_.feedForwardWidth > 0) ReadFeedForward(layer.feedForward, name + "feed_forward.");
            if (spec_.hasDenseConnections) ReadNorm(layer.connectionNorm, name + "connection_norm", width_);
        }
        stack.connections.resize(spec_.hasDenseConnections ? spec_.layers + 1 : 0);
        for (std::int64_t i = 0; i < std::ssize(stack.connections); ++i)
            loader_.Vector(stack.connections[i], MakeMessage(name_, "connections.", i), i + 1);
    }

private:
    void ReadNorm(norm::Norm& norm, const std::string& name, std::int64_t width) {
        loader_.Norm(norm, name, width);
        norm.kind = spec_.norm.value_or(norm.kind);
    }

    void ReadPositions(StackWeights& stack) {
        using enum Positions;
        if (spec_.positions == Learned) {
            loader_.Table(stack.positions, name_ + "positions",
                          {spec_.positionOffset + spec_.maxPositions, width_}, spec_.positionOffset);
        } else if (spec_.positions == MarianSinusoids || spec_.positions == FairseqSinusoids) {
            loader_.Later([&loader = loader_, &spec = spec_, &stack, width = width_] {
                stack.positions = loader.Keep(Sinusoids(spec, width), spec.maxPositions, X_FLOAT);
            });
        } else if (spec_.positions == Rotary) {
            const Shape shape{spec_.maxPositions, spec_.selfAttention.headWidth / 2};
            loader_.Table(stack.rotaryCos, name_ + "rotary_cos", shape);
            loader_.Table(stack.rotarySin, name_ + "rotary_sin", shape);
        }
    }

    void ReadRelative(attention::Relative& relative, const std::string& name,
                      const attention::Relative* before) {
        const AttentionSpec& heads = spec_.selfAttention;
        if (spec_.hasRelativeKeys) {
            relative.reach = static_cast<int>(spec_.relativeReach);
            loader_.Table(relative.keys, name + "relative_keys",
                          {2 * spec_.relativeReach + 1, heads.headWidth});
        }
        if (spec_.positions != Positions::RelativeBuckets) return;
        if (before != nullptr) {
            loader_.Later([&relative, before] { relative = *before; });
        } else {
            relative.reach = static_cast<int>(spec_.relativeReach);
            relative.buckets = loader_.Keep(DistanceBuckets(spec_, isEncoder_));
        }
        loader_.Table(relative.bias, name + "relative_bias", {spec_.relativeBuckets, heads.heads}, 0,
                      before != nullptr ? Need::kOptional : Need::kRequired);
    }

    void ReadAttention(AttentionWeights& block, const std::string& name, const AttentionSpec& heads,
                       bool isSelf) {
        const Loader::Part query{&block.query, name + "query", QueryWidth(heads)};
        const Loader::Part key{&block.key, name + "key", KeyWidth(heads)};
        const Loader::Part value{&block.value, name + "value", KeyWidth(heads)};
        ReadNorm(block.norm, name + "norm", width_);
        if (isSelf) {
            loader_.Linears({query, key, value}, width_, activationType_);
        } else {
            loader_.Linears({query}, width_, activationType_);
            loader_.Linears({key, value}, width_, activationType_);
        }
        loader_.Linears({{&block.output, name + "output", width_}}, QueryWidth(heads), X_FLOAT);
        if (!heads.hasHeadNorms) return;
        ReadNorm(block.queryNorm, name + "query_norm", heads.headWidth);
        ReadNorm(block.keyNorm, name + "key_norm", heads.headWidth);
    }

    void ReadFeedForward(FeedForwardWeights& block, const std::string& name) {
        std::vector<Loader::Part> parts{{&block.expand, name + "expand", spec_.feedForwardWidth}};
        if (spec_.isGated) parts.push_back({&block.gate, name + "gate", spec_.feedForwardWidth});
        ReadNorm(block.norm, name + "norm", width_);
        loader_.Linears(parts, width_, activationType_);
        loader_.Linears({{&block.contract, name + "contract", width_}}, spec_.feedForwardWidth, X_FLOAT);
    }

    Loader& loader_;
    const StackSpec& spec_;
    std::string name_;
    std::int64_t width_;
    TENSOR_DATA_TYPE activationType_;
    bool isEncoder_;
};

}  // namespace

Weights::Weights(ModelSpec checkedSpec, const ModelOptions& checkedOptions, const WeightSource& source)
    : spec(std::move(checkedSpec)), options(checkedOptions) {
    Loader loader(source, *this);
    const Shape targetShape{spec.decoder.vocabulary, spec.width};
    const auto readOrTie = [&](dense::Weight& weight, const char* name, const Shape& shape) {
        if (loader.Matrix(weight, name, shape, shape == targetShape ? Need::kOptional : Need::kRequired))
            return;
        loader.Later([this, &weight] { weight = decoder.embedding; });
    };

    loader.Matrix(decoder.embedding, "decoder.embedding", targetShape, Need::kRequired);
    readOrTie(output.weight, "output.weight", targetShape);
    loader.Vector(output.bias, "output.bias", spec.decoder.vocabulary, Need::kOptional, LogitType());
    if (spec.encoder.layers > 0) {
        readOrTie(encoder.embedding, "encoder.embedding", {spec.encoder.vocabulary, spec.width});
        StackReader(loader, *this, true).Read(encoder);
    }
    StackReader(loader, *this, false).Read(decoder);
    loader.Finish();
    DeferNorms(*this, loader.GetContext());
}

}  // namespace kbest::transformer
