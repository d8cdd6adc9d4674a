// The options, results and jobs of a Translator's calls on text.
#pragma once

#include <kbest/export.h>
#include <kbest/generator.h>
#include <kbest/glossary.h>
#include <kbest/translate_options.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// Declared outside the exported namespace, so that a shared library hides its members.
namespace kbest::translate {
class Document;
}

namespace KBEST_EXPORT kbest {

inline constexpr std::size_t kMaxLineBytes = std::size_t{1} << 20;

struct TextOptions {
    // Codes such as "de", "deu", "pt-BR" or "zh-Hant", for every family. A model's own codes work too.
    std::string sourceLanguage = {};
    std::string targetLanguage = {};
    // Text before each sentence, in place of the task that the languages choose for T5.
    std::optional<std::string> taskPrefix = {};
    Glossary glossary = {};
    // Empty, or for each text the words that its translation begins with.
    std::vector<std::string> targetPrefixes = {};
    // False for text that has one sentence on each line.
    bool splitsSentences = true;
    // For each sentence. Its lists with an entry for each sentence must be empty.
    TranslateOptions search = {};
};

struct TextWarning {
    enum class Kind {
        Untranslated,  // U+FFFD stands in place of a line or a sentence
        Unknown,       // U+FFFD stands where the model wrote what its vocabulary cannot spell
        Cut,           // a translation reached its maximum length
        Copied,        // the model can spell no word of a sentence, which is left as it was
        Misplaced,     // a tag, a placeholder or a name was left out, and is put at its sentence's end
        UnmetTerm,     // no translation was found that holds a term
    };

    Kind kind;
    std::int64_t line;  // from 1
    std::string message;
};

// "untranslated" or "unmet_term", as Python and the command write it.
const char* TextWarningName(TextWarning::Kind kind);

// Of a text with several sentences, hypothesis n joins their own hypotheses n.
struct TextHypothesis {
    std::string text;
    float score = 0;    // the mean of the sentences' scores
    float logProb = 0;  // and the sum of their log-probabilities
    Phrase words = {};  // their tokens in a row, as the model wrote them
};

struct TextResult {
    std::string text;                        // the best hypothesis's
    std::vector<TextHypothesis> hypotheses;  // best first. There are none after a cancellation
    std::vector<TextWarning> warnings;       // about `text`
    bool isCancelled = false;
};

// A submitted text. Copies name the same one, and any thread may use them. When the last goes, it is
// cancelled.
//
// It has no thread of its own: a thread that waits for it checks its sentences, and starts a second search
// for one that lacks a term. So even a wait with no patience can take a moment, or wait for room in the
// queue.
class TextJob {
public:
    // Waits for the end. It throws what stopped the loop or the tokeniser.
    [[nodiscard]] const TextResult& Get(const Generator::Interrupt& interrupt = {}) const;
    // Returns whether it has ended.
    [[nodiscard]] bool WaitFor(std::chrono::nanoseconds patience) const;

    // Waits until more than `known` bytes are sure to begin the result's text, and returns the new ones. It
    // returns none once the job has ended with no more. A sentence with terms or stand-ins comes in one
    // piece.
    [[nodiscard]] std::string SettledText(std::size_t known,
                                          const Generator::Interrupt& interrupt = {}) const;

    // Ends it at once, unless it has ended.
    void Cancel() const;

private:
    friend class Translator;
    friend class TextJobSet;
    explicit TextJob(std::shared_ptr<translate::Document> document);

    std::shared_ptr<translate::Document> document_;
};

// Lets one thread wait for many jobs, while any thread adds more. A job may be in only one set.
class TextJobSet {
public:
    TextJobSet();
    ~TextJobSet();
    TextJobSet(const TextJobSet&) = delete;
    TextJobSet& operator=(const TextJobSet&) = delete;

    // The set holds the job until it has returned its key, which no other job in it may have.
    void Add(std::uint64_t key, const TextJob& job);
    // Waits until some jobs have ended, and returns their keys. It returns none if the set is empty.
    [[nodiscard]] std::vector<std::uint64_t> TakeEnded(const Generator::Interrupt& interrupt = {});

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace kbest
