#include "family/weights.h"

#include <algorithm>
#include <set>
#include <utility>

namespace kbest::translate {
namespace {

// Old checkpoints have these, and Transformers does not read them either.
constexpr std::string_view kUnusedTensors[] = {
    "encoder.version",
    "decoder.version",
    "encoder.embed_positions.weights",
    "decoder.embed_positions.weights",
    "encoder.embed_positions._float_tensor",
    "decoder.embed_positions._float_tensor",
    "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight",
};

// A module's name for a Model, and in the checkpoint.
struct Names {
    std::string ours;
    std::string theirs;

    Names Inner(std::string_view inOurs, std::string_view inTheirs) const {
        return {MakeMessage(ours, '.', inOurs), MakeMessage(theirs, '.', inTheirs)};
    }
};

class Matcher {
public:
    Matcher(const Family& family, const Architecture& architecture, const Checkpoint& checkpoint)
        : family_(family),
          naming_(*family.naming),
          architecture_(architecture),
          checkpoint_(checkpoint),
          matched_{architecture.spec, {}},
          width_(architecture.spec.width) {
        for (const StoredTensor& tensor : checkpoint.tensors) {
            std::string_view name = tensor.name;
            if (name.starts_with(naming_.prefix)) {
                name.remove_prefix(naming_.prefix.size());
                prefixInUse_ = naming_.prefix;
            }
            if (const auto [other, isNew] = stored_.emplace(name, &tensor); !isNew) {
                FailToRead(checkpoint.fileName, "it has both ", Quote(other->second->name), " and ",
                           Quote(tensor.name));
            }
        }
    }

    MatchedWeights Match() && {
        Stack("encoder", matched_.spec.encoder, naming_.encoderFeedForward);
        Stack("decoder", matched_.spec.decoder, naming_.decoderFeedForward);
        LogitBias();
        const WordTables tables = FindWordTables();
        RefuseLeftovers();
        AddWordTables(tables);
        return std::move(matched_);
    }

private:
    struct WordTables {
        const StoredTensor& source;
        const StoredTensor& target;
        const StoredTensor& output;
    };

    const StoredTensor& Take(std::string_view name, const Shape& shape) {
        const auto found = stored_.find(name);
        if (found == stored_.end()) {
            FailToRead(checkpoint_.fileName, "it lacks tensor ",
                       Quote(MakeMessage(name == kOutputWords ? "" : prefixInUse_, name)),
                       ", which config.json calls for");
        }
        const StoredTensor& tensor = *found->second;
        if (tensor.shape != shape) {
            FailToRead(tensor.file->Name(), "tensor ", Quote(tensor.name), " has shape ",
                       tensor.shape.ToString(), " but config.json calls for ", shape.ToString());
        }
        if (!tensor.type->isFloat) {
            FailToRead(tensor.file->Name(), "tensor ", Quote(tensor.name), " is of type ", tensor.type->name,
                       " but must hold floats");
        }
        taken_.insert(&tensor);
        return tensor;
    }

    // One that is a single tensor for a Model.
    void Table(const Names& names, const Shape& shape) {
        matched_.tensors.emplace(names.ours, Take(names.theirs + ".weight", shape));
    }

    // A norm or a product.
    void Module(const Names& names, const Shape& shape) {
        Table({names.ours + ".weight", names.theirs}, shape);
        if (naming_.hasBiases)
            matched_.tensors.emplace(names.ours + ".bias", Take(names.theirs + ".bias", {shape[0]}));
    }

    void Attention(const Names& layer, const std::string& block, const AttentionNames& names,
                   const AttentionSpec& spec) {
        const std::int64_t inner = spec.heads * spec.headWidth;
        Module(layer.Inner(block + ".query", names.query), {inner, width_});
        Module(layer.Inner(block + ".key", names.key), {inner, width_});
        Module(layer.Inner(block + ".value", names.value), {inner, width_});
        Module(layer.Inner(block + ".output", names.output), {width_, inner});
        Module(layer.Inner(block + ".norm", names.norm), {width_});
    }

    void FeedForward(const Names& layer, const FeedForwardNames& names, const StackSpec& spec) {
        const std::int64_t inner = spec.feedForwardWidth;
        if (spec.isGated) Module(layer.Inner("feed_forward.gate", names.gate), {inner, width_});
        Module(layer.Inner("feed_forward.expand", spec.isGated ? names.gatedExpand : names.expand),
               {inner, width_});
        Module(layer.Inner("feed_forward.contract", names.contract), {width_, inner});
        Module(layer.Inner("feed_forward.norm", names.norm), {width_});
    }

    void Stack(const std::string& name, StackSpec& spec, const FeedForwardNames& feedForward) {
        const Names stack{name, name};
        const Names positions = stack.Inner("positions", naming_.positions);
        // Transformers takes stored sinusoids as they are, even if they were rounded or trained.
        if (spec.positions == Positions::MarianSinusoids && stored_.contains(positions.theirs + ".weight"))
            spec.positions = Positions::Learned;
        if (spec.positions == Positions::Learned)
            Table(positions, {spec.positionOffset + spec.maxPositions, width_});
        if (spec.hasEmbeddingNorm) Module(stack.Inner("embedding_norm", naming_.embeddingNorm), {width_});

        for (std::int64_t i = 0; i < spec.layers; ++i) {
            const Names layer = stack.Inner(std::to_string(i), MakeMessage(naming_.layers, '.', i));
            Attention(layer, "self_attention", naming_.selfAttention, spec.selfAttention);
            if (i == 0 && spec.positions == Positions::RelativeBuckets) {
                Table(layer.Inner("self_attention.relative_bias", naming_.relativeBias),
                      {spec.relativeBuckets, spec.selfAttention.heads});
            }
            if (spec.sourceAttention.heads > 0)
                Attention(layer, "source_attention", naming_.sourceAttention, spec.sourceAttention);
            FeedForward(layer, feedForward, spec);
        }
        if (spec.hasFinalNorm) Module(stack.Inner("final_norm", naming_.finalNorm), {width_});
    }

    // Where it is not stored, it is all zeros.
    void LogitBias() {
        constexpr std::string_view kName = "final_logits_bias";
        if (!family_.hasLogitBias || !stored_.contains(kName)) return;
        const std::int64_t words = matched_.spec.decoder.vocabulary;
        StoredTensor bias = Take(kName, {1, words});
        bias.shape = {words};
        matched_.tensors.emplace("output.bias", bias);
    }

    bool IsTied(std::string_view name) const {
        if (name == kOutputWords) return architecture_.isOutputTied;
        return name == kTargetWords || architecture_.sharesVocabulary;
    }

    // A table that is stored under its own name is used, as Transformers unties those that differ.
    const StoredTensor& FindWordTable(std::string_view name, std::int64_t words) {
        if (stored_.contains(name) || !IsTied(name)) return Take(name, {words, width_});
        for (const std::string_view tied : naming_.tiedNames) {
            if (IsTied(tied) && stored_.contains(tied)) return Take(tied, {words, width_});
        }
        return Take(architecture_.sharesVocabulary ? kSharedWords : name, {words, width_});
    }

    WordTables FindWordTables() {
        const ModelSpec& spec = matched_.spec;
        return {FindWordTable(kSourceWords, spec.encoder.vocabulary),
                FindWordTable(kTargetWords, spec.decoder.vocabulary),
                FindWordTable(kOutputWords, spec.decoder.vocabulary)};
    }

    // Many checkpoints store the same table several times, and a Model needs it once.
    void AddWordTables(const WordTables& tables) {
        matched_.tensors.emplace("decoder.embedding", tables.target);
        if (!AreIdentical(tables.source, tables.target))
            matched_.tensors.emplace("encoder.embedding", tables.source);
        if (!AreIdentical(tables.output, tables.target))
            matched_.tensors.emplace("output.weight", tables.output);
    }

    void RefuseLeftovers() const {
        for (const auto& [name, tensor] : stored_) {
            const bool isUnused = std::ranges::find(kUnusedTensors, name) != std::end(kUnusedTensors);
            if (taken_.contains(tensor) || isUnused || name == kSharedWords) continue;
            FailToRead(tensor->file->Name(), "it has tensor ", Quote(tensor->name),
                       ", which the model of config.json has no place for");
        }
    }

    const Family& family_;
    const Naming& naming_;
    const Architecture& architecture_;
    const Checkpoint& checkpoint_;
    MatchedWeights matched_;
    std::int64_t width_;

    std::map<std::string_view, const StoredTensor*> stored_;  // by their names without the prefix
    std::string_view prefixInUse_;
    std::set<const StoredTensor*> taken_;
};

}  // namespace

MatchedWeights MatchWeights(const Family& family, const Architecture& architecture,
                            const Checkpoint& checkpoint) {
    return Matcher(family, architecture, checkpoint).Match();
}

}  // namespace kbest::translate
