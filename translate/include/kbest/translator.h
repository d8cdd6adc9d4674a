// Translator: a Hugging Face model folder, opened as it is, behind a Generator.
//
//     const Translator translator("t5-small", {.device = "cpu", .computeType = "int8"});
//     const auto results = translator.Translate({"Good morning."}, {.targetLanguage = "de"});
//     const std::string& best = results[0].text;
#pragma once

#include <kbest/export.h>
#include <kbest/generator.h>
#include <kbest/text.h>
#include <kbest/tokenizer.h>
#include <kbest/translate_options.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Declared outside the exported namespace, so that a shared library hides its members.
namespace kbest::translate {
struct Engine;
}

namespace KBEST_EXPORT kbest {

struct TranslatorOptions {
    // "cpu", "cuda", "cuda:1", or "auto" for the first GPU if there is one. With int8, "auto" is the CPU.
    std::string device = "auto";
    // "float32", "bfloat16", "int8" on the CPU or "float16" on a GPU. "auto" is float32 on the CPU, and on a
    // GPU float16, or bfloat16 for T5 and mT5.
    std::string computeType = "auto";
    int threads = 0;  // as in ModelOptions
    GeneratorOptions limits = {};
    std::optional<Tokenizer> tokenizer = {};  // in place of the folder's
};

// Copies share the model and its loop. All members may be called from many threads at once.
class Translator {
public:
    // Throws IOError for a file that is missing or damaged, and InvalidArgument for a wrong option or for a
    // model or setting that kbest lacks.
    explicit Translator(const std::filesystem::path& folder, const TranslatorOptions& options = {});

    // A text is UTF-8, and may have any number of lines. Line n of its result translates its line n. A wrong
    // option or a missing tokeniser throws, but what is wrong with a line only gives the result a warning.
    [[nodiscard]] std::vector<TextResult> Translate(const std::vector<std::string>& texts,
                                                    const TextOptions& options = {}) const;
    // The same for one text. It waits only while the queue is full.
    [[nodiscard]] TextJob Submit(std::string_view text, const TextOptions& options = {}) const;
    // Returns Submit with these options, which are then checked and prepared only once. Any thread may call
    // it, and it keeps the model.
    [[nodiscard]] std::function<TextJob(std::string_view)> Submitter(const TextOptions& options = {}) const;
    // Each result has one hypothesis: the target, with the model's scores. A pair is scored whole, as one
    // sentence. Of the options, only the languages, the task, the length exponent and the interrupt count.
    [[nodiscard]] std::vector<TextResult> Score(const std::vector<std::string>& sources,
                                                const std::vector<std::string>& targets,
                                                const TextOptions& options = {}) const;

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
    // Throws what kept the folder's tokeniser from opening.
    [[nodiscard]] const Tokenizer& GetTokenizer() const;
    // A text's tokens as the model takes them, with its task, its tags and its end token.
    [[nodiscard]] Phrase Tokenize(std::string_view text, const TextOptions& options = {}) const;
    // What "auto" came to: "cpu" or "cuda:0", and "float32".
    [[nodiscard]] std::string Device() const;
    [[nodiscard]] std::string ComputeType() const;

private:
    std::shared_ptr<const translate::Engine> engine_;
};

}  // namespace kbest
