// UTF-8 text, and what ICU knows of its characters. A position is a byte offset.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kbest::translate {

// U+FFFD, which marks a place where text was lost.
inline constexpr std::string_view kLossMark = "\uFFFD";

struct Span {
    std::size_t begin = 0;
    std::size_t end = 0;

    std::size_t Size() const { return end - begin; }
    std::string_view Of(std::string_view text) const { return text.substr(begin, end - begin); }
};

// These two return the character, and move the position over it. At the text's end they return 0.
char32_t ReadForward(std::string_view text, std::size_t& position);
char32_t ReadBackward(std::string_view text, std::size_t& position);
inline char32_t CharacterAt(std::string_view text, std::size_t position) {
    return ReadForward(text, position);
}
inline char32_t CharacterBefore(std::string_view text, std::size_t position) {
    return ReadBackward(text, position);
}

template <class Predicate>
bool AnyCharacter(std::string_view text, const Predicate& holds) {
    for (std::size_t position = 0; position < text.size();) {
        if (holds(ReadForward(text, position))) return true;
    }
    return false;
}

bool IsSpace(char32_t character);
// A space, or a character that shows as nothing, such as U+200B.
bool IsBlank(char32_t character);
bool IsLetter(char32_t character);
bool IsLowercase(char32_t character);
bool IsUppercase(char32_t character);
bool IsLetterOrDigit(char32_t character);
// Whether it belongs to a script that puts no spaces between words, such as Chinese, Japanese or Thai.
bool IsUnspaced(char32_t character);

// Without the blanks at both ends.
Span Trimmed(std::string_view text, Span span);
inline std::string_view Trimmed(std::string_view text) { return Trimmed(text, {0, text.size()}).Of(text); }
// The parts between separators, empty ones too.
std::vector<std::string_view> Split(std::string_view text, std::string_view separator);

// Whether it is UTF-8 with no zero byte. UTF-16 of Latin letters would pass for UTF-8 but for those.
bool IsText(std::string_view bytes);
// Nothing if it is, and otherwise the end of a sentence, such as "is not UTF-8 text".
std::optional<std::string> WhyNotText(std::string_view bytes);
// With U+FFFD for each run of bytes that is not UTF-8.
std::string AsUtf8(std::string_view bytes);

// In NFC, the form in which models are trained.
std::string Composed(std::string_view text);
// In NFKC and with no letter case, for comparisons.
std::string CaseFolded(std::string_view text);
// With its first character in upper case.
std::string Capitalised(std::string_view text);

// Throws if `status`, a UErrorCode, is a failure.
void CheckIcu(int status);

}  // namespace kbest::translate
