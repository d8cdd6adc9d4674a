#include "document/markup.h"

#include <algorithm>

#include "unicode/scanning.h"

namespace kbest::translate {
namespace {

// No repeat gives back what it took, and those that can fail are bounded, so a line takes linear time.
constexpr std::string_view kMarkup = R"((?x)
    <!-- (?: [^-<]++ | -(?!->) ){0,999}+ -->
  | <[!?][A-Za-z][^<>]*+>
  | </? [A-Za-z0-9][\w:.-]*+ (?: \s++ [\w:.@-]++ (?: \s*+=\s*+ (?: "[^"<]*+" | '[^'<]*+' | [^\s<>]++ ) )? ){0,99}+ \s*+/?>
  | \e \[ [0-9;]{0,30}+ m
  | & (?: [A-Za-z][A-Za-z0-9]{1,31}+ | \#[0-9]{1,7}+ | \#[xX][0-9A-Fa-f]{1,6}+ ) ;
  | \{\{ [^{}]{0,200}+ \}\}
  | [$%\#]? \{ [^{}\s]{0,200}+ \}
  | \# [A-Z][A-Z0-9_]{1,99}+ \# | % [A-Z][A-Z0-9_]{1,99}+ %
  | (?<![0-9]) % (?: [0-9]{1,2}+\$ | \(\w{1,99}+\) )? [-+0]? [0-9]{0,3}+ (?:\.[0-9]{1,2}+)? l{0,2}+ [sdifux@] (?![A-Za-z])
  | `[^`]{1,999}+`
  | (?<![A-Za-z0-9]) (?: (?:https?|ftps?|file):// | www\. ) [^\s<>"\u2018-\u201F\u3000-\u303F\uFF00-\uFF65]++
  | (?<![A-Za-z0-9._%+-]) [A-Za-z0-9._%+-]{1,64}+ @ [A-Za-z0-9-]{1,63}+ (?: \.[A-Za-z0-9-]{1,63}+ ){1,9}+
)";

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
    if (text[0] != '<') {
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

}  // namespace

MarkedLine::MarkedLine(std::string_view line) : text(line), plain(line) {
    // Most lines have none, and this finds that out far sooner than the pattern does.
    if (line.find_first_of("<&{%#`/@\033") == std::string_view::npos &&
        line.find("www.") == std::string_view::npos)
        return;
    static const Pattern pattern(kMarkup);
    for (const Span span : pattern.FindAll(line)) {
        const Markup& one = markup.emplace_back(Classify(line, span));
        const char shown = one.kind == Markup::Kind::Placeholder ? 'X' : EndsBlock(one.name) ? '\t' : ' ';
        std::fill_n(&plain[one.span.begin], one.span.Size(), shown);
    }
}

std::span<const Markup> MarkedLine::MarkupIn(Span span) const {
    const auto first =
        std::ranges::partition_point(markup, [&](const Markup& one) { return one.span.end <= span.begin; });
    return {first, std::partition_point(first, markup.end(),
                                        [&](const Markup& one) { return one.span.begin < span.end; })};
}

}  // namespace kbest::translate
