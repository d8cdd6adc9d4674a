// The parts of a line that are not language, and must come out as they went in.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "unicode/characters.h"

namespace kbest::translate {

struct Markup {
    enum class Kind {
        OpeningTag,
        ClosingTag,
        EmptyTag,  // such as <img/>, a comment, a terminal's code for a colour or a row of dots
        Entity,
        Placeholder,  // or a URL, an address or code: something that takes the place of a word
    };

    Span span;
    Kind kind;
    std::string name = {};  // of a tag, in lower case
};

struct MarkedLine {
    explicit MarkedLine(std::string_view line);

    // The markup that overlaps a span.
    std::span<const Markup> MarkupIn(Span span) const;

    std::string_view text;
    std::vector<Markup> markup;  // in order
    // The text with the same length, as a reader sees it. A tag is spaces, or tabs if it ends a block. An
    // entity is spaces or quotation marks, and a placeholder is a word in capitals.
    std::string plain;
};

// With the characters in place of the entities for letters, and for apostrophes inside words. A model must
// see "don&#39;t" as one word.
std::string WithWordsDecoded(const MarkedLine& marked);

}  // namespace kbest::translate
