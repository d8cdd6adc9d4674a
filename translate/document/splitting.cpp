#include "document/splitting.h"

#include <algorithm>
#include <cstdlib>

#include "unicode/language.h"
#include "unicode/scanning.h"

namespace kbest::translate {
namespace {

// The parts between tabs, and between the characters other than \n that end a line. One of those before a
// small letter has only strayed into a sentence.
std::vector<Span> BlocksOf(std::string_view text) {
    constexpr std::u32string_view kLineEnds = U"\r\v\f\u0085\u2028\u2029";
    std::vector<Span> blocks(1);
    for (std::size_t position = 0; position < text.size();) {
        const char32_t character = ReadForward(text, position);
        blocks.back().end = position;
        const bool endsLine = kLineEnds.find(character) != std::u32string_view::npos &&
                              !IsLowercase(CharacterAt(text, position));
        if (character == '\t' || endsLine) blocks.push_back({position, position});
    }
    return blocks;
}

// A model would drop or change the marks of a list, a heading or a quotation.
Span WithoutBullet(std::string_view text, Span block) {
    static const Pattern bullet(
        R"((?:(?:[-*+>\u2022\u2023\u25E6\u2013]|\#{1,6}|[0-9]{1,2}[.)](?=(?>[\s]+)\P{Ll})|\[[ xX]\])(?>[\s]+)){1,9})");
    block = Trimmed(text, block);
    if (!IsLetter(CharacterAt(text, block.begin))) block.begin += bullet.LengthAtStart(block.Of(text));
    return block;
}

std::string_view LastWord(std::string_view text) {
    const std::size_t space = text.find_last_of(" (\"");
    return space == std::string_view::npos ? text : text.substr(space + 1);
}

bool IsAbbreviation(std::string_view word, const std::string& language) {
    // Initials, and common ones that CLDR's lists lack.
    static const Pattern others(
        R"((?:\p{Lu}\.-?)+|(?:\p{L}\.){2,}|(?:Dr|St|Prof|Mme|Mlle|Gen|Gov|Sen|Rev|Sgt|Fig|Vol|approx|cf|vs)\.)");
    static const Pattern ordinal(R"([0-9]{1,2}\.)");
    static const Pattern writesOrdinalsSo("cs|da|de|et|fi|hr|hu|is|lv|no|pl|sk|sl|sr|tr");
    constexpr std::size_t kLongest = 24;
    if (!word.ends_with('.') || word.size() > kLongest) return false;
    return AbbreviationsOf(language.empty() ? "en" : language).contains(word) || others.Matches(word) ||
           (ordinal.Matches(word) && writesOrdinalsSo.Matches(language));
}

// Whether a boundary of ICU's, which knows no words, really ends the sentence `before`.
bool IsEnd(std::string_view before, char32_t next, const std::string& language) {
    const std::string_view sentence = Trimmed(before);
    const char32_t last = CharacterBefore(sentence, sentence.size());
    const bool hasSpace = IsBlank(CharacterBefore(before, before.size()));
    // As in "Yahoo!Mail", or in `"Why?" he asked`.
    if ((last < 0x80 && !hasSpace && !IsUnspaced(next)) || (IsLowercase(next) && last != '?' && last != '!'))
        return false;
    return !IsAbbreviation(LastWord(sentence), language);
}

// Most sentences have none, and this finds that out far sooner than a pattern does.
bool HasStopBeforeSmallLetter(std::string_view sentence) {
    for (std::size_t at = 0; (at = sentence.find('.', at)) != std::string_view::npos;) {
        const std::size_t after = ++at;
        while (at < sentence.size() && IsBlank(CharacterAt(sentence, at))) ReadForward(sentence, at);
        if (at > after && IsLowercase(CharacterAt(sentence, at))) return true;
    }
    return false;
}

// ICU never ends a sentence at a full stop before a small letter, but chat is often written so.
void SplitBeforeSmallLetters(std::string_view text, Span sentence, const std::string& language,
                             std::vector<Span>& into) {
    static const Pattern stop(
        R"((?<![^\s"])(?:[\p{L}\p{N}'\u2019-]{2,30}+|\p{N})?["\u201D)]{0,3}+\.(?>[\s]+)(?=\p{Ll}))");
    // These are abbreviations before a small letter, but often end a sentence before a capital.
    static const Pattern goesOn(
        R"((?i)(?:etc|al|inc|ltd|co|corp|bros|jr|sr|dept|ave|ft|sq|lbs?|oz|min|max|sec|hrs?|mins|incl|excl|esp|resp|ca|)"
        R"(usw|bzw|ggf|evtl|inkl|zzgl|sog|vgl|mio|mrd)\.)");
    const std::string_view own = sentence.Of(text);
    const std::size_t start = sentence.begin;
    for (const Span word : HasStopBeforeSmallLetter(own) ? stop.FindAll(own) : std::vector<Span>()) {
        const Span last = Trimmed(own, word);
        if (IsAbbreviation(last.Of(own), language) || goesOn.Matches(last.Of(own))) continue;
        into.push_back({sentence.begin, start + last.end});
        sentence.begin = start + word.end;
    }
    into.push_back(sentence);
}

// How well the text can be cut between two characters. Higher is better.
int PauseBetween(char32_t before, char32_t beforeThat, char32_t after) {
    const auto isAmong = [&](std::u32string_view spaced, std::u32string_view wide) {
        return wide.find(before) != std::u32string_view::npos ||
               (IsSpace(before) && spaced.find(beforeThat) != std::u32string_view::npos);
    };
    if (isAmong(U".!?;:\u2013\u2014", U"\u3002\uFF01\uFF1F\uFF1B\uFF1A")) return 3;
    if (isAmong(U",)\u060C", U"\u3001\uFF0C")) return 2;
    return IsSpace(before) || IsSpace(after) ? 1 : 0;
}

std::optional<std::size_t> BestCut(const MarkedLine& line, Span sentence, Unit unit) {
    std::optional<std::size_t> best;
    std::pair<int, std::ptrdiff_t> bestRank;
    const std::string_view plain = line.plain;
    for (const Span one : UnitsOf(sentence.Of(plain), unit)) {
        const std::size_t cut = sentence.begin + one.begin;
        const auto inside = line.MarkupIn({cut, cut + 1});
        if (one.begin == 0 || (!inside.empty() && inside[0].span.begin < cut)) continue;
        const auto offCentre = std::abs(static_cast<std::ptrdiff_t>(2 * one.begin - sentence.Size()));
        std::size_t position = cut;
        const char32_t before = ReadBackward(plain, position);
        // Only the middle half counts for its pauses, so that each cut makes the parts much shorter.
        const bool isCentral = 2 * offCentre <= static_cast<std::ptrdiff_t>(sentence.Size());
        const std::pair rank(
            isCentral ? PauseBetween(before, CharacterBefore(plain, position), CharacterAt(plain, cut)) : -1,
            -offCentre);
        if (best && rank <= bestRank) continue;
        best = cut;
        bestRank = rank;
    }
    return best;
}

}  // namespace

std::vector<Span> SentencesOf(const MarkedLine& line, const std::string& language, bool atPunctuation) {
    const std::string_view plain = line.plain;
    std::vector<Span> sentences;
    for (const Span whole : BlocksOf(plain)) {
        const Span block = WithoutBullet(plain, whole);
        if (block.Size() == 0) continue;
        if (!atPunctuation) {
            sentences.push_back(block);
            continue;
        }
        std::size_t start = block.begin;
        for (const Span unit : UnitsOf(block.Of(plain), Unit::Sentence)) {
            const std::size_t end = block.begin + unit.end;
            if (end < block.end && !IsEnd(unit.Of(block.Of(plain)), CharacterAt(plain, end), language))
                continue;
            SplitBeforeSmallLetters(plain, Trimmed(plain, {start, end}), language, sentences);
            start = end;
        }
    }
    return sentences;
}

std::vector<Span> ClausesOf(const MarkedLine& line, Span sentence) {
    static const Pattern semicolon(R"((?:;(?=\s)|[\uFF1B\u061B])(?!\z))");
    std::vector<Span> clauses = {sentence};
    for (const Span found : semicolon.FindAll(sentence.Of(line.plain))) {
        clauses.back().end = sentence.begin + found.end;
        clauses.push_back(Trimmed(line.plain, {clauses.back().end, sentence.end}));
    }
    return clauses;
}

std::optional<std::pair<Span, Span>> Halve(const MarkedLine& line, Span sentence) {
    std::optional<std::size_t> cut = BestCut(line, sentence, Unit::Word);
    if (!cut) cut = BestCut(line, sentence, Unit::Grapheme);
    if (!cut) return std::nullopt;
    return std::pair{Trimmed(line.plain, {sentence.begin, *cut}), Trimmed(line.plain, {*cut, sentence.end})};
}

}  // namespace kbest::translate
