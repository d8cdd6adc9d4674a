#include "glossary/atoms.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <utility>

namespace kbest::translate {
namespace {

enum class Kind { Space, Word, Syllable, Mark, Other };

Kind KindOf(char32_t character) {
    if (character >= 'a' && character <= 'z') return Kind::Word;  // which spares most text five look-ups
    const auto code = static_cast<UChar32>(character);
    if (IsSpace(character)) return Kind::Space;
    const int syllable = u_getIntPropertyValue(code, UCHAR_HANGUL_SYLLABLE_TYPE);
    if (syllable == U_HST_VOWEL_JAMO || syllable == U_HST_TRAILING_JAMO ||
        (U_GET_GC_MASK(code) & (U_GC_M_MASK | U_GC_CF_MASK)) != 0)
        return Kind::Mark;
    if (syllable != U_HST_NOT_APPLICABLE) return Kind::Syllable;
    return (IsLetterOrDigit(character) || character == '_') && !IsUnspaced(character) ? Kind::Word
                                                                                      : Kind::Other;
}

std::string Folded(std::string_view text) {
    const auto isFolded = [](unsigned char byte) { return byte < 0x80 && (byte < 'A' || byte > 'Z'); };
    if (std::ranges::all_of(text, isFolded)) return std::string(text);
    std::string folded = CaseFolded(text);
    using Pair = std::pair<std::string_view, std::string_view>;
    for (const auto& [form, plain] :
         {Pair{"\u2019", "'"}, {"\u2010", "-"}, {"i\u0307", "i"}, {"\u0131", "i"}}) {
        for (std::size_t found = 0; (found = folded.find(form, found)) != std::string::npos;)
            folded.replace(found, form.size(), plain);
    }
    return folded;
}

// For each such letter, whether it has a dot, has none, or could stand for either.
std::string DotsOf(std::string_view text) {
    const std::string composed = Composed(text);
    std::string dots;
    for (std::size_t position = 0; position < composed.size();) {
        const char32_t character = ReadForward(composed, position);
        if (character == 'i' || character == U'\u0130') dots += '.';
        if (character == U'\u0131') dots += '-';
        if (character == 'I') dots += '?';
    }
    return dots;
}

}  // namespace

std::vector<Atom> AtomsOf(std::string_view text) {
    std::vector<Atom> atoms;
    Kind last = Kind::Other;
    for (Span one; (one.begin = one.end) < text.size();) {
        const Kind kind = KindOf(ReadForward(text, one.end));
        const bool extends =
            kind == Kind::Mark || (kind == last && (kind == Kind::Word || kind == Kind::Space));
        if (extends && !atoms.empty()) {
            atoms.back().span.end = one.end;
            continue;
        }
        atoms.push_back({.span = one,
                         .folded = kind == Kind::Space ? " " : "",
                         .isWord = kind == Kind::Word,
                         .continuesWord = kind == Kind::Syllable && last == Kind::Syllable});
        last = kind;
    }
    for (Atom& atom : atoms) {
        if (atom.folded.empty()) atom.folded = Folded(atom.span.Of(text));
    }
    return atoms;
}

bool IsInCapitals(std::string_view text) {
    return !AnyCharacter(text, IsLowercase) && AnyCharacter(text, IsUppercase);
}

bool AgreeOnDots(std::string_view one, std::string_view other) {
    if (one.find("\u0131") == std::string_view::npos && other.find("\u0131") == std::string_view::npos)
        return true;
    return std::ranges::equal(DotsOf(one), DotsOf(other),
                              [](char a, char b) { return a == b || a == '?' || b == '?'; });
}

}  // namespace kbest::translate
