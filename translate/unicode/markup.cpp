#include "unicode/markup.h"

#include <unicode/unistr.h>

#include <algorithm>
#include <utility>

#include "unicode/scanning.h"

namespace kbest::translate {
namespace {

// No repeat gives back what it took, and those that can fail are bounded, so a line takes linear time.
constexpr std::string_view kMarkup = R"re((?x)
    <!-- (?: (?>[^-<]+) | -(?!->) | <(?!!--) ){0,999}+ -->
  | < (?: [!?][A-Za-z] | % ) (?>[^<>]*)>
  | </? [0-9]{1,9}+ /?>
  | </? [A-Za-z](?>[\w:.-]*)
    (?: (?>[\s]+) (?>[^\s=<>"'/]+)
        (?: (?>[\s]*)=(?>[\s]*)
            (?: "(?>[^"<]*)" | '(?>[^'<]*)' | \{ (?: (?>[^{}<]+) | \{(?>[^{}<]*)\} ){0,20}+ \} | (?>[^\s<>]+) ) )?
    ){0,99}+ (?>[\s]*)/?>
  | \e \[ [0-9;]{0,30}+ m
  | & (?: [A-Za-z][A-Za-z0-9]{1,31}+ | \#[0-9]{1,7}+ | \#[xX][0-9A-Fa-f]{1,6}+ ) ;
  | [$%\#]? \{ (?: [^{}]{1,200}+ | \{ [^{}]{0,200}+ \} ){0,20}+ \}
  | (?<![\w$]) \$ [A-Za-z_](?>[A-Za-z0-9_]*)
  | \# [A-Z][A-Z0-9_]{1,99}+ \# | % [A-Z][A-Z0-9_]{1,99}+ %
  | (?<![0-9]) % (?: [0-9]{1,2}+\$ | \(\w{1,99}+\) )? [-+0]? [0-9]{0,3}+ (?:\.[0-9]{1,2}+)? l{0,2}+ [sdifux@] (?![A-Za-z])
  | (?<!\w) `[^`]{1,999}+`
  | (?<![A-Za-z0-9]) (?: (?:https?|ftps?|file):// | www\. ) (?>[^\s<>"\u2018-\u201F\u3000-\u303F\uFF00-\uFF65]+)
  | (?<![A-Za-z0-9._%+-]) [A-Za-z0-9._%+-]{1,64}+ @ [A-Za-z0-9-]{1,63}+ (?: \.[A-Za-z0-9-]{1,63}+ ){1,9}+
  | \.{6,9999}+ | -{6,9999}+ | _{6,9999}+ | ={6,9999}+ | \*{6,9999}+
  | (?<![A-Za-z0-9+/=_]) (?= [A-Za-z0-9+/=_]{64} ) (?>[A-Za-z0-9+/=_]+)
)re";

bool IsAsciiLetterOrDigit(char byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || (byte >= '0' && byte <= '9');
}

// It holds wherever kMarkup could match, and at few other places.
bool MayBeginMarkup(std::string_view line, std::size_t at) {
    constexpr std::size_t kLongWord = 64;  // of a key, and the most before an address's @
    const std::string_view rest = line.substr(at, kLongWord + 1);
    if (!IsAsciiLetterOrDigit(rest[0])) {
        if (std::string_view("<&{$%#`\033").find(rest[0]) != std::string_view::npos) return true;
        if (std::string_view(".-_=*+/").find(rest[0]) == std::string_view::npos) return false;
        if (rest.size() > 1 && rest[1] == rest[0]) return true;
    }
    // What is left is a URL, an address or a key, and those begin only where a word does.
    if (at > 0 && IsAsciiLetterOrDigit(line[at - 1])) return false;
    const auto end =
        std::ranges::find_if(rest, [](char byte) { return byte == ' ' || byte == ':' || byte == '@'; });
    return end - rest.begin() >= std::ptrdiff_t{kLongWord} || (end != rest.end() && *end != ' ') ||
           rest.starts_with("www.");
}

// As in "<the rest is missing>". A tag seldom has so many attributes with no value.
bool IsProse(std::string_view text) {
    static const Pattern words(R"(<\p{L}(?>[^\s=]*)(?:(?>[\s]+)(?>[^\s=]+)){3,}+)");
    return words.Matches(text);
}

bool EndsBlock(const std::string& name) {
    static const Pattern names(
        "address|article|aside|blockquote|body|br|button|caption|dd|div|dl|dt|figcaption|footer|h[1-6]|head|"
        "header|hr|html|li|nav|ol|option|p|pre|section|table|tbody|td|tfoot|th|thead|title|tr|ul");
    return names.Matches(name);
}

// The sentence's own punctuation follows a URL with no space. A bracket that the URL opened is its own.
std::size_t LengthOfUrl(std::string_view url) {
    auto unopened = std::ranges::count(url, ')') - std::ranges::count(url, '(');
    while (std::string_view(".,;:!?']").find(url.back()) != std::string_view::npos ||
           (url.back() == ')' && unopened-- > 0))
        url.remove_suffix(1);
    return url.size();
}

Markup Classify(std::string_view line, Span span) {
    const std::string_view text = span.Of(line);
    if (text[0] == '\033') return {span, Markup::Kind::EmptyTag};
    if (text[0] == '&') return {span, Markup::Kind::Entity};
    if (text.find_first_not_of(".-=*") == std::string_view::npos) return {span, Markup::Kind::EmptyTag, "hr"};
    if (text[0] != '<' || text[1] == '%') {
        if (IsLetter(text[0])) span.end = span.begin + LengthOfUrl(text);
        return {span, Markup::Kind::Placeholder};
    }
    const bool closes = text[1] == '/';
    const bool isEmpty = text[1] == '!' || text[1] == '?' || text.ends_with("/>");
    const std::string_view name = text.substr(closes ? 2 : 1);
    return {span,
            closes    ? Markup::Kind::ClosingTag
            : isEmpty ? Markup::Kind::EmptyTag
                      : Markup::Kind::OpeningTag,
            CaseFolded(name.substr(0, name.find_first_of(" \t/>")))};
}

// The character of an entity that can be part of a word or is a space, and nothing for any other.
std::string Decoded(std::string_view entity) {
    using Row = std::pair<std::string_view, std::string_view>;
    constexpr Row kNames[] = {{"apos", "'"}, {"rsquo", "\u2019"}, {"nbsp", "\u00A0"}, {"szlig", "\u00DF"}};
    constexpr Row kAccents[] = {{"grave", "\u0300"}, {"acute", "\u0301"}, {"circ", "\u0302"},
                                {"tilde", "\u0303"}, {"uml", "\u0308"},   {"ring", "\u030A"},
                                {"cedil", "\u0327"}};
    const std::string_view name = entity.substr(1, entity.size() - 2);
    if (name[0] == '#') {
        const bool isHex = name[1] == 'x' || name[1] == 'X';
        std::string text;
        return icu::UnicodeString(
                   std::stoi(std::string(name.substr(isHex ? 2 : 1)), nullptr, isHex ? 16 : 10))
            .toUTF8String(text);
    }
    if (const auto* row = std::ranges::find(kNames, name, &Row::first); row != std::end(kNames))
        return std::string(row->second);
    const auto* accent = std::ranges::find(kAccents, name.substr(1), &Row::first);
    return accent == std::end(kAccents) ? "" : Composed(name[0] + std::string(accent->second));
}

char FillOf(const Markup& markup, std::string_view line) {
    if (markup.kind == Markup::Kind::Placeholder) return 'X';
    if (markup.kind == Markup::Kind::Entity)
        return IsSpace(CharacterAt(Decoded(markup.span.Of(line)), 0)) ? ' ' : '"';
    return EndsBlock(markup.name) ? '\t' : ' ';
}

}  // namespace

std::string WithWordsDecoded(const MarkedLine& marked) {
    const std::string_view line = marked.text;
    std::string text;
    std::size_t done = 0;
    for (const Markup& one : marked.markup) {
        if (one.kind != Markup::Kind::Entity) continue;
        text += Span{std::exchange(done, one.span.end), one.span.begin}.Of(line);
        const std::string decoded = Decoded(one.span.Of(line));
        const bool isApostrophe = (decoded == "'" || decoded == "\u2019") &&
                                  IsLetter(CharacterBefore(text, text.size())) &&
                                  IsLetter(CharacterAt(line, done));
        text += isApostrophe || IsLetter(CharacterAt(decoded, 0)) ? decoded : one.span.Of(line);
    }
    return text.append(line.substr(done));
}

MarkedLine::MarkedLine(std::string_view line) : text(line), plain(line) {
    static const Pattern pattern(kMarkup);
    for (const Span span : pattern.FindAll(line, MayBeginMarkup)) {
        if (IsProse(span.Of(line))) continue;
        const Markup& one = markup.emplace_back(Classify(line, span));
        std::fill_n(&plain[one.span.begin], one.span.Size(), FillOf(one, line));
    }
}

std::span<const Markup> MarkedLine::MarkupIn(Span span) const {
    const auto first =
        std::ranges::partition_point(markup, [&](const Markup& one) { return one.span.end <= span.begin; });
    return {first, std::partition_point(first, markup.end(),
                                        [&](const Markup& one) { return one.span.begin < span.end; })};
}

}  // namespace kbest::translate
