#include "family/weights.h"

#include <algorithm>
#include <set>
#include <utility>

#include "family/tensors.h"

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
        PreferStoredPositions("encoder.", matched_.spec.encoder);
        PreferStoredPositions("decoder.", matched_.spec.decoder);
        // No family that translates joins or transposes its tensors.
        for (const TensorPlace& place : ListTensors(naming_, matched_.spec)) {
            if (!place.isBias || naming_.hasBiases)
                matched_.tensors.emplace(place.ours, Take(place.theirs, place.shape));
        }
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

    // Transformers takes stored sinusoids as they are, even if they were rounded or trained.
    void PreferStoredPositions(std::string_view stack, StackSpec& spec) const {
        if (spec.positions == Positions::MarianSinusoids &&
            stored_.contains(MakeMessage(stack, naming_.positions, ".weight")))
            spec.positions = Positions::Learned;
    }

    // Where it is not stored, it is all zeros.
    void LogitBias() {
        if (!family_.hasLogitBias || !stored_.contains(kLogitBias)) return;
        const std::int64_t words = matched_.spec.decoder.vocabulary;
        StoredTensor bias = Take(kLogitBias, {1, words});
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
