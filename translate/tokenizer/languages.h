// The languages of a model, and how it is told them.
#pragma once

#include <kbest/tokenizer.h>

#include <optional>
#include <string>
#include <vector>

#include "folder/json.h"
#include "tokenizer/tag.h"
#include "unicode/language.h"

namespace kbest::translate {

// What surrounds each sentence of a call.
struct Direction {
    // A source's tokens, with the task and the special tokens.
    Phrase Frame(const Tokenizer& tokenizer, std::string_view text) const;

    Phrase before, after;    // the source's special tokens
    std::string taskPrefix;  // the text before the source's own
    Phrase targetTag;        // forced first in the target; may be empty
    Phrase decoderStart;     // in place of the folder's start token; may be empty
    // The languages' shortest codes, as far as they are known.
    std::string source, target;
};

class Languages {
public:
    // `config` is the model's, and `settings` the tokeniser's. `firstWord` is the folder's forced first
    // token.
    Languages(const Tokenizer& tokenizer, const JsonObject& config, const JsonObject& settings,
              std::optional<std::int64_t> firstWord);

    // An empty language is missing. If the model needs one that is missing or that it lacks, this throws an
    // InvalidArgument that lists those it has. A task prefix takes the place of T5's own.
    Direction Choose(const std::string& source, const std::string& target,
                     const std::optional<std::string>& taskPrefix) const;

private:
    struct Tagged {
        std::string code;  // as the tag spells it
        Language language;
        Phrase tokens;
    };
    struct Task {
        std::string source, target, prefix;
    };

    const Tagged* Find(const std::string& code) const;
    const Tagged& Require(const std::string& code, const char* side) const;
    const Task& ChooseTask(const Direction& direction, const std::string& source,
                           const std::string& target) const;

    Phrase before_, after_;
    std::optional<Tag> tag_;  // of the form that all have
    std::vector<Tagged> tagged_;
    std::string forcedTarget_;
    std::vector<Task> tasks_;
    std::string onlySource_, onlyTarget_;  // of a Marian model for one language
};

}  // namespace kbest::translate
