// ICU's boundaries and regular expressions, on UTF-8 text.
#pragma once

#include <string_view>
#include <vector>

#include "unicode/characters.h"

namespace kbest::translate {

enum class Unit { Grapheme, Word, Sentence };

// They cover the text. What lies between two words is a unit too.
std::vector<Span> UnitsOf(std::string_view text, Unit unit);

// A run with no bound must be written (?>[set]*). With *+, ICU keeps a state for each character, and fails on
// a long line.
//
// For static constants. One is never freed, since another thread may be using it when the process exits.
class Pattern {
public:
    explicit Pattern(std::string_view expression);

    std::vector<Span> FindAll(std::string_view text) const;
    // The same for a pattern that matches no empty text. ICU would try the whole pattern at every character,
    // so `mayBegin` first rules out the positions where no match can begin.
    std::vector<Span> FindAll(std::string_view text, bool (*mayBegin)(std::string_view, std::size_t)) const;
    // The length of a match at the text's start, or 0.
    std::size_t LengthAtStart(std::string_view text) const;
    bool Matches(std::string_view text) const { return !text.empty() && LengthAtStart(text) == text.size(); }

private:
    struct Compiled;
    const Compiled* compiled_;
};

}  // namespace kbest::translate
