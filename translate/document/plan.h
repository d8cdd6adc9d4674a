// A call's options, checked once, and how they turn a sentence into a request.
#pragma once

#include <kbest/text.h>

#include <memory>
#include <string_view>

#include "engine.h"

namespace kbest::translate {

class Plan {
public:
    // Throws InvalidArgument for a wrong option.
    Plan(std::shared_ptr<const Engine> engine, const TextOptions& options);

    const TextModel& Text() const { return text_; }
    const Direction& GetDirection() const { return direction_; }
    const Glossary& GetGlossary() const { return glossary_; }
    bool SplitsSentences() const { return splitsSentences_; }
    bool HasOwnMaxLength() const { return options_.maxLength.has_value(); }

    // With the task and the special tokens.
    Phrase EncodeSource(std::string_view text) const;
    Phrase EncodeTarget(std::string_view text) const;
    // Whether the model has each of the tokens, and none is the unknown one.
    bool IsKnown(const Phrase& source) const;
    bool IsKnownTarget(const Phrase& target) const;
    // Whether the vocabulary has all its letters.
    bool SpellsSource(std::string_view text) const;
    bool SpellsTarget(std::string_view text) const;
    // Whether a source is short enough to be translated in one piece.
    bool Fits(const Phrase& source) const { return std::ssize(source) <= mostSourceTokens_; }

    // `prefix` follows the language's tag. `number` tells the sentence from the call's others, for its seed.
    Request MakeRequest(const Phrase& source, const Phrase& prefix, std::uint64_t number) const;
    // One with required phrases is always a beam search.
    Job Submit(Request request, const Generator::Interrupt& interrupt) const;
    // Whether a request's maximum length stopped the hypothesis.
    bool IsCut(const Hypothesis& hypothesis, std::int64_t maxLength) const;

private:
    std::shared_ptr<const Engine> engine_;
    const TextModel& text_;
    const ModelSpec& spec_;
    Direction direction_;
    Glossary glossary_;
    bool splitsSentences_;
    TranslateOptions options_;
    SearchSettings settings_, termSettings_;
    std::int64_t mostSourceTokens_;
};

}  // namespace kbest::translate
