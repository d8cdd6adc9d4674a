// Translator: a Hugging Face model folder, opened as it is, behind a Generator.
//
//     const Translator translator("t5-small", {.device = "cpu", .computeType = "int8"});
//     const auto results = translator.TranslateTokens(sources, {.beams = 4, .maxLength = 200});
//     const auto& best = results[0].hypotheses[0].words;
#pragma once

#include <kbest/export.h>
#include <kbest/generator.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace KBEST_EXPORT kbest {

struct TranslatorOptions {
    // "cpu", "cuda", "cuda:1", or "auto" for the first GPU if there is one. With int8, "auto" is the CPU.
    std::string device = "auto";
    // "float32", "bfloat16", "int8" on the CPU or "float16" on a GPU. "auto" is float32 on the CPU, and on a
    // GPU float16, or bfloat16 for T5 and mT5.
    std::string computeType = "auto";
    int threads = 0;  // as in ModelOptions
    GeneratorOptions limits = {};
};

// What is not set comes from the folder's generation settings. Lengths are counted as BeamSearch counts them:
// with the prefix and the end token, and without the decoder's start token.
struct TranslateOptions {
    std::optional<std::int64_t> beams = {};  // 4 if the folder names none, and 1 with sampling
    std::optional<std::int64_t> nBest = {};
    std::optional<std::int64_t> maxLength = {};  // if the folder names none, 256 or twice the source's
    std::optional<std::int64_t> minLength = {};
    std::optional<float> lengthExponent = {};  // Transformers' length_penalty
    std::optional<StopRule> stopRule = {};     // its early_stopping
    std::optional<float> repetitionPenalty = {};
    std::optional<std::int64_t> noRepeatNgramSize = {};
    std::vector<std::int64_t> shortlist = {};

    std::optional<bool> sample = {};  // the next five are an error without it
    std::optional<float> temperature = {};
    std::optional<std::int64_t> topK = {};
    std::optional<float> topP = {};
    std::optional<float> minP = {};
    std::optional<float> epsilon = {};
    std::optional<std::uint64_t> seed = {};  // sentence i draws as it would alone with seed + i

    // Each list is empty, or has one entry for each sentence.
    std::vector<Phrase> prefixes = {};  // one that is not empty takes the place of the folder's first token
    std::vector<std::int64_t> maxLengths = {};
    std::vector<std::int64_t> minLengths = {};
    std::vector<std::vector<Term>> requiredPhrases = {};
    std::vector<std::vector<std::int64_t>> bannedWords = {};  // these two add to the folder's
    std::vector<std::vector<Phrase>> bannedSequences = {};

    Generator::Interrupt interrupt = {};
};

// Copies share the model and its loop. All members may be called from many threads at once.
class Translator {
public:
    // Throws IOError for a file that is missing or damaged, and InvalidArgument for a wrong option or for a
    // model or setting that kbest lacks.
    explicit Translator(const std::filesystem::path& folder, const TranslatorOptions& options = {});

    // Each source has all its tokens, as the model's tokeniser gives them. A wrong one throws InvalidArgument
    // before any work.
    [[nodiscard]] std::vector<Generated> TranslateTokens(const std::vector<Phrase>& sources,
                                                         const TranslateOptions& options = {}) const;
    // The same for one sentence, with no wait for its result.
    [[nodiscard]] Job SubmitTokens(const Phrase& source, const TranslateOptions& options = {}) const;
    // Each result has one hypothesis: the target, with the model's log-probabilities. Of the options, only
    // the length exponent and the interrupt count.
    [[nodiscard]] std::vector<Generated> ScoreTokens(const std::vector<Phrase>& sources,
                                                     const std::vector<Phrase>& targets,
                                                     const TranslateOptions& options = {}) const;

    [[nodiscard]] const Model& GetModel() const;
    // What "auto" came to: "cpu" or "cuda:0", and "float32".
    [[nodiscard]] std::string Device() const;
    [[nodiscard]] std::string ComputeType() const;

private:
    struct Impl;
    std::shared_ptr<const Impl> impl_;
};

}  // namespace kbest
