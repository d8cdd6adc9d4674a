// The smallest parts of a text at whose edges a term may begin and end.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "unicode/characters.h"

namespace kbest::translate {

// A word of a script that has spaces, a run of white space, or any other character with its marks. ICU's own
// words would hide "driver" in "driver's", and a Chinese term in whatever longer word its dictionary has.
struct Atom {
    Span span;
    std::string folded;  // with no letter case, and with one form for look-alike spaces, hyphens and quotes
    bool isWord = false;
    // Korean joins particles to its nouns. So each syllable is an atom, and this marks all but a word's
    // first.
    bool continuesWord = false;
};

std::vector<Atom> AtomsOf(std::string_view text);

// Whether it has a capital, and no small letter.
bool IsInCapitals(std::string_view text);

// Folding makes one letter of i, ı, I and İ, since I is the capital of i in English and of ı in Turkish. This
// tells whether two texts that fold alike also agree on each dot that both show.
bool AgreeOnDots(std::string_view one, std::string_view other);

}  // namespace kbest::translate
