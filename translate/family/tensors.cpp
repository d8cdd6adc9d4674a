#include "family/tensors.h"

#include <initializer_list>
#include <string_view>
#include <utility>

namespace kbest::translate {
namespace {

// What the names within a module begin with, for a Model and in the family.
struct Scope {
    std::string ours;
    std::string theirs;

    [[nodiscard]] Scope Inner(std::string_view inOurs, std::string_view inTheirs) const {
        return {MakeMessage(ours, inOurs, '.'), MakeMessage(theirs, inTheirs, '.')};
    }
};

struct Product {
    const char* ours;
    std::string_view theirs;
    std::int64_t outputs;
};

class Lister {
public:
    Lister(const Naming& naming, std::int64_t width) : naming_(naming), width_(width) {}

    void Stack(const Scope& stack, const StackSpec& spec, const FeedForwardNames& feedForward) {
        if (spec.positions == Positions::Learned)
            Table(stack, "positions", naming_.positions, {spec.positionOffset + spec.maxPositions, width_});
        if (spec.hasEmbeddingNorm) Norm(stack.Inner("embedding_norm", naming_.embeddingNorm), width_);

        for (std::int64_t i = 0; i < spec.layers; ++i) {
            const Scope layer = stack.Inner(std::to_string(i), MakeMessage(naming_.layers, '.', i));
            const auto block = [&](const char* name) { return Scope{layer.ours + name, layer.theirs}; };
            Attention(block("self_attention."), naming_.selfAttention, spec.selfAttention);
            if (i == 0 && spec.positions == Positions::RelativeBuckets) {
                Table(block("self_attention."), "relative_bias", naming_.relativeBias,
                      {spec.relativeBuckets, spec.selfAttention.heads});
            }
            if (spec.sourceAttention.heads > 0)
                Attention(block("source_attention."), naming_.sourceAttention, spec.sourceAttention);
            FeedForward(block("feed_forward."), feedForward, spec);
        }
        if (spec.hasFinalNorm) Norm(stack.Inner("final_norm", naming_.finalNorm), width_);
    }

    std::vector<TensorPlace> places;

private:
    // One that is a single tensor for a Model.
    void Table(const Scope& scope, const char* ours, const char* theirs, const Shape& shape) {
        places.push_back({scope.ours + ours, MakeMessage(scope.theirs, theirs, ".weight"), shape});
    }

    void Norm(const Scope& norm, std::int64_t width) {
        places.push_back({norm.ours + "weight", norm.theirs + "weight", {width}});
        places.push_back({norm.ours + "bias", norm.theirs + "bias", {width}, true});
    }

    // Those that meet the same input.
    void Products(const Scope& block, std::initializer_list<Product> products, std::int64_t inputs) {
        for (const Product& product : products) {
            std::int64_t first = 0;
            std::int64_t all = 0;
            for (const Product& other : products) {
                if (&other == &product) first = all;
                if (other.theirs == product.theirs) all += other.outputs;
            }
            const Scope module = block.Inner(product.ours, product.theirs);
            places.push_back({module.ours + "weight",
                              module.theirs + "weight",
                              {all, inputs},
                              false,
                              naming_.isTransposed,
                              first,
                              product.outputs});
            places.push_back(
                {module.ours + "bias", module.theirs + "bias", {all}, true, false, first, product.outputs});
        }
    }

    void Attention(const Scope& block, const AttentionNames& names, const AttentionSpec& spec) {
        const std::int64_t queries = spec.heads * spec.headWidth;
        const std::int64_t keys = spec.keyHeads > 0 ? spec.keyHeads * spec.headWidth : queries;
        Products(block,
                 {{"query", names.query, queries}, {"key", names.key, keys}, {"value", names.value, keys}},
                 width_);
        Products(block, {{"output", names.output, width_}}, queries);
        Norm(block.Inner("norm", names.norm), width_);
        if (!spec.hasHeadNorms) return;
        Norm(block.Inner("query_norm", names.queryNorm), spec.headWidth);
        Norm(block.Inner("key_norm", names.keyNorm), spec.headWidth);
    }

    void FeedForward(const Scope& block, const FeedForwardNames& names, const StackSpec& spec) {
        const std::int64_t inner = spec.feedForwardWidth;
        if (spec.isGated) {
            Products(block, {{"gate", names.gate, inner}, {"expand", names.gatedExpand, inner}}, width_);
        } else {
            Products(block, {{"expand", names.expand, inner}}, width_);
        }
        Products(block, {{"contract", names.contract, width_}}, inner);
        Norm(block.Inner("norm", names.norm), width_);
    }

    const Naming& naming_;
    std::int64_t width_;
};

}  // namespace

std::vector<TensorPlace> ListTensors(const Naming& naming, const ModelSpec& spec) {
    Lister lister(naming, spec.width);
    if (spec.encoder.layers > 0)
        lister.Stack({"encoder.", "encoder."}, spec.encoder, naming.encoderFeedForward);
    lister.Stack({"decoder.", DecoderPrefix(naming)}, spec.decoder, naming.decoderFeedForward);
    return std::move(lister.places);
}

}  // namespace kbest::translate
