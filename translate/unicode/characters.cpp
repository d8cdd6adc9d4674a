#include "unicode/characters.h"

#include <kbest/error.h>
#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <cstdint>
#include <new>

namespace kbest::translate {
namespace {

UChar32 ForIcu(char32_t character) { return static_cast<UChar32>(character); }

const std::uint8_t* BytesOf(std::string_view text) {
    return reinterpret_cast<const std::uint8_t*>(text.data());
}

std::string Normalised(std::string_view text, const icu::Normalizer2* (*form)(UErrorCode&)) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::Normalizer2* normalizer = form(status);
    CheckIcu(status);
    std::string result;
    icu::StringByteSink<std::string> sink(&result);
    normalizer->normalizeUTF8(0, text, sink, nullptr, status);
    CheckIcu(status);
    return result;
}

}  // namespace

char32_t ReadForward(std::string_view text, std::size_t& position) {
    if (position >= text.size()) return 0;
    UChar32 character = 0;
    U8_NEXT_OR_FFFD(BytesOf(text), position, text.size(), character);
    return static_cast<char32_t>(character);
}

char32_t ReadBackward(std::string_view text, std::size_t& position) {
    if (position == 0) return 0;
    --position;
    while (position > 0 && U8_IS_TRAIL(text[position])) --position;
    return CharacterAt(text, position);
}

bool IsSpace(char32_t character) { return u_isUWhiteSpace(ForIcu(character)); }

bool IsBlank(char32_t character) {
    // A variation selector shows as nothing too, but it is part of the emoji before it.
    const int category = u_charType(ForIcu(character));
    return IsSpace(character) || category == U_CONTROL_CHAR ||
           (category == U_FORMAT_CHAR &&
            u_hasBinaryProperty(ForIcu(character), UCHAR_DEFAULT_IGNORABLE_CODE_POINT));
}

bool IsLetter(char32_t character) { return u_isalpha(ForIcu(character)); }
bool IsLowercase(char32_t character) { return u_islower(ForIcu(character)); }
bool IsUppercase(char32_t character) { return u_isupper(ForIcu(character)); }

bool IsLetterOrDigit(char32_t character) {
    return (U_GET_GC_MASK(ForIcu(character)) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_ND_MASK)) != 0;
}

bool IsUnspaced(char32_t character) {
    const int lineBreak = u_getIntPropertyValue(ForIcu(character), UCHAR_LINE_BREAK);
    return lineBreak == U_LB_COMPLEX_CONTEXT ||
           (IsLetter(character) && (lineBreak == U_LB_IDEOGRAPHIC || lineBreak == U_LB_NONSTARTER ||
                                    lineBreak == U_LB_CONDITIONAL_JAPANESE_STARTER));
}

Span Trimmed(std::string_view text, Span span) {
    for (std::size_t next = span.begin; span.begin < span.end && IsBlank(ReadForward(text, next));)
        span.begin = next;
    for (std::size_t next = span.end; span.begin < span.end && IsBlank(ReadBackward(text, next));)
        span.end = next;
    return span;
}

std::vector<std::string_view> Split(std::string_view text, std::string_view separator) {
    std::vector<std::string_view> parts;
    for (std::size_t found = 0; (found = text.find(separator)) != std::string_view::npos;) {
        parts.push_back(text.substr(0, found));
        text.remove_prefix(found + separator.size());
    }
    parts.push_back(text);
    return parts;
}

bool IsText(std::string_view bytes) {
    for (std::size_t position = 0; position < bytes.size();) {
        UChar32 character = 0;
        U8_NEXT(BytesOf(bytes), position, bytes.size(), character);
        if (character <= 0) return false;
    }
    return true;
}

std::optional<std::string> WhyNotText(std::string_view bytes) {
    if (IsText(bytes)) return std::nullopt;
    return bytes.find('\0') == std::string_view::npos ? "is not UTF-8 text"
                                                      : "has a zero byte, as UTF-16 does";
}

std::string AsUtf8(std::string_view bytes) {
    std::string text;
    return icu::UnicodeString::fromUTF8(bytes).toUTF8String(text);
}

std::string Composed(std::string_view text) { return Normalised(text, icu::Normalizer2::getNFCInstance); }

std::string CaseFolded(std::string_view text) {
    return Normalised(text, icu::Normalizer2::getNFKCCasefoldInstance);
}

std::string Capitalised(std::string_view text) {
    if (text.empty()) return {};
    std::size_t rest = 0;
    const UChar32 first = ForIcu(ReadForward(text, rest));
    std::string result;
    icu::UnicodeString(u_totitle(first)).toUTF8String(result);
    return result.append(text.substr(rest));
}

void CheckIcu(int status) {
    const auto code = static_cast<UErrorCode>(status);
    if (code == U_MEMORY_ALLOCATION_ERROR) throw std::bad_alloc();
    if (U_FAILURE(code)) throw Error(MakeMessage("Translator: ICU failed with ", u_errorName(code)));
}

}  // namespace kbest::translate
