// Where a line's sentences lie. What lies between them is copied to the translation.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "unicode/markup.h"

namespace kbest::translate {

// Tabs and the tags of blocks always part sentences, and punctuation does if `atPunctuation`. `language` is a
// shortest code, or empty.
std::vector<Span> SentencesOf(const MarkedLine& line, const std::string& language, bool atPunctuation);

// The parts of a sentence that end with a semicolon, and the rest.
std::vector<Span> ClausesOf(const MarkedLine& line, Span sentence);

// Cuts a sentence near its middle, at the strongest pause there. Nothing if it is one character or one piece
// of markup.
std::optional<std::pair<Span, Span>> Halve(const MarkedLine& line, Span sentence);

}  // namespace kbest::translate
