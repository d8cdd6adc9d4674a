#include "document/drafts.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <utility>

#include "document/splitting.h"
#include "unicode/scanning.h"

namespace kbest::translate {
namespace {

// A sentence with more of these is split, since a model loses track of them.
constexpr std::size_t kMostStandIns = 12;
constexpr std::size_t kMostTerms = 16;
// A sentence this long is split with no count of its tokens, which keeps the time for a long line linear.
constexpr std::size_t kMostBytes = 2048;

// A tokeniser would flatten m² to m2 and ™ to TM.
bool IsFlattened(char32_t character) {
    const int form = u_getIntPropertyValue(static_cast<UChar32>(character), UCHAR_DECOMPOSITION_TYPE);
    return form == U_DT_SUPER || form == U_DT_SUB || form == U_DT_FRACTION || form == U_DT_CIRCLE ||
           form == U_DT_SQUARE;
}

bool Overlap(Span one, Span other) { return one.begin < other.end && other.begin < one.end; }

// The line as it is to be split: each term reads as one word there, so that no cut falls inside it.
MarkedLine WithWholeTerms(MarkedLine line, const std::vector<Glossary::Match>& matches) {
    for (const Glossary::Match& match : matches) {
        std::string_view term = Span{match.begin, match.end}.Of(line.plain);
        term = term.substr(0, term.find_last_not_of(".!?") + 1);  // which may also end the sentence
        if (term.find('\t') != std::string_view::npos || UnitsOf(term, Unit::Word).size() < 2) continue;
        const char first = IsLowercase(CharacterAt(term, 0)) ? 'x' : 'X';
        std::fill_n(&line.plain[match.begin], term.size(), 'x');
        line.plain[match.begin] = first;
    }
    return line;
}

class Drafter {
public:
    Drafter(const Plan& plan, const MarkedLine& line)
        : plan_(plan),
          line_(line),
          plain_(line_.plain),
          matches_(plan.GetGlossary().Find(line)),
          toSplit_(WithWholeTerms(line_, matches_)) {}

    std::vector<LinePart> Run() && {
        for (const Span sentence :
             SentencesOf(toSplit_, plan_.GetDirection().source, plan_.SplitsSentences()))
            Add(sentence);
        return std::move(parts_);
    }

private:
    void Add(Span sentence) {
        if (!AnyCharacter(sentence.Of(plain_), IsLetter)) return;
        if (sentence.Size() <= kMostBytes && TryToAdd(sentence)) return;
        // A model takes a clause after a semicolon for a further sentence, and may drop it.
        if (const std::vector<Span> clauses = ClausesOf(toSplit_, sentence); clauses.size() > 1) {
            for (const Span clause : clauses) Add(clause);
        } else if (const auto halves = Halve(toSplit_, sentence)) {
            Add(halves->first);
            Add(halves->second);
        } else if (line_.MarkupIn(sentence).empty()) {
            parts_.push_back(
                {.span = sentence, .text = std::string(sentence.Of(line_.text)), .hasUnspeltWords = true});
        }
    }

    // Returns false if it is too much for one request.
    bool TryToAdd(Span sentence) {
        // Most sentences hide nothing, and then one call to the tokeniser both shows that and gives the
        // source.
        const std::string_view plain = sentence.Of(plain_);
        Phrase source = plan_.EncodeSource(plain);
        const bool isKnown = plan_.IsKnown(source) && !AnyCharacter(plain, IsFlattened);
        std::vector<Span> unspelt = isKnown ? std::vector<Span>() : UnspeltWordsIn(sentence);
        PeelSymbols(sentence, unspelt);
        std::vector<Hidden> hidden;
        const std::vector<const GlossaryEntry*> terms = FindTerms(sentence, unspelt, hidden);
        for (const Span word : unspelt) hidden.push_back({word, std::string(word.Of(line_.text))});
        const std::vector<Hidden> hiddenWords = hidden;
        for (const Markup& markup : line_.MarkupIn(sentence)) {
            const auto holdsIt = [&](const Hidden& word) { return Overlap(word.span, markup.span); };
            if (std::ranges::none_of(hiddenWords, holdsIt))
                hidden.push_back({markup.span, std::string(markup.span.Of(line_.text)), &markup});
        }
        std::ranges::sort(hidden, {}, [](const Hidden& part) { return part.span.begin; });

        if (std::optional<std::string> text = WithNothingToTranslate(sentence, hidden)) {
            const bool hasWords = std::ranges::any_of(
                unspelt, [&](Span word) { return AnyCharacter(word.Of(plain_), IsLetter); });
            parts_.push_back({.span = sentence, .text = std::move(*text), .hasUnspeltWords = hasWords});
            return true;
        }
        std::optional<Wording> wording =
            Wording::Make(line_.text, sentence, hidden,
                          hidden.empty() ? std::vector<std::string_view>() : NamesFor(sentence, terms));
        if (!wording || terms.size() > kMostTerms) return false;
        if (wording->text != plain) source = plan_.EncodeSource(wording->text);
        if (!plan_.Fits(source)) return false;
        parts_.push_back({.span = sentence, .draft = Draft{std::move(*wording), std::move(source), terms}});
        return true;
    }

    bool IsSpelt(std::string_view text) const {
        return !AnyCharacter(text, IsFlattened) && plan_.SpellsSource(text);
    }

    std::vector<Span> UnspeltWordsIn(Span sentence) const {
        std::string text(sentence.Of(plain_));
        for (const Markup& markup : line_.MarkupIn(sentence))
            std::fill_n(&text[markup.span.begin - sentence.begin], markup.span.Size(), ' ');
        std::vector<Span> words;
        for (const Span word : UnitsOf(text, Unit::Word)) {
            if (!IsSpace(CharacterAt(text, word.begin)) && !IsSpelt(word.Of(text)))
                words.push_back({sentence.begin + word.begin, sentence.begin + word.end});
        }
        return words;
    }

    // An emoji at either end needs no stand-in to keep its place.
    void PeelSymbols(Span& sentence, std::vector<Span>& unspelt) const {
        const auto isSymbol = [&](Span word) {
            return !AnyCharacter(word.Of(plain_), IsLetter) &&
                   !IsLetterOrDigit(CharacterAt(plain_, word.begin));
        };
        for (; !unspelt.empty() && unspelt.back().end == sentence.end && isSymbol(unspelt.back());
             unspelt.pop_back()) {
            // One that touches its word, as in m², belongs to that word wherever it goes.
            if (IsLetterOrDigit(CharacterBefore(plain_, unspelt.back().begin))) break;
            sentence = Trimmed(plain_, {sentence.begin, unspelt.back().begin});
        }
        for (; !unspelt.empty() && unspelt[0].begin == sentence.begin && isSymbol(unspelt[0]);
             unspelt.erase(unspelt.begin()))
            sentence = Trimmed(plain_, {unspelt[0].end, sentence.end});
    }

    // Returns the terms that a search can meet. One that the model cannot read or cannot write is hidden, and
    // takes the place of its words in `unspelt`.
    std::vector<const GlossaryEntry*> FindTerms(Span sentence, std::vector<Span>& unspelt,
                                                std::vector<Hidden>& hidden) const {
        std::vector<const GlossaryEntry*> terms;
        const auto first = std::ranges::lower_bound(matches_, sentence.begin, {}, &Glossary::Match::begin);
        for (const Glossary::Match& match : std::span(first, matches_.end())) {
            if (match.end > sentence.end) break;
            const Span span{match.begin, match.end};
            const std::span<const Markup> markup = line_.MarkupIn(span);
            const std::vector<std::string>& translations = match.entry->translations;
            const auto isInTerm = [&](Span word) { return Overlap(word, span); };
            const bool isSpelt =
                std::ranges::none_of(unspelt, isInTerm) && !AnyCharacter(translations[0], IsFlattened) &&
                std::ranges::any_of(translations,
                                    [&](const std::string& one) { return plan_.SpellsTarget(one); });
            // A term that holds markup itself is replaced whole. Other markup inside a term must stay.
            if (markup.empty() ? isSpelt : MarkedLine(match.entry->term).markup.empty()) {
                if (std::ranges::count(terms, match.entry) == 0) terms.push_back(match.entry);
                continue;
            }
            hidden.push_back({span, translations[0]});
            CutOut(span, unspelt);
        }
        return terms;
    }

    // A word may reach beyond a term, as "Łódź's" does.
    void CutOut(Span term, std::vector<Span>& words) const {
        std::vector<Span> rest;
        for (const Span word : words) {
            if (word.begin < term.begin) rest.push_back({word.begin, std::min(word.end, term.begin)});
            if (word.end > term.end) rest.push_back({std::max(word.begin, term.end), word.end});
        }
        std::erase_if(rest, [&](Span word) { return IsSpelt(word.Of(plain_)); });
        words = std::move(rest);
    }

    // The sentence with its hidden parts' texts, if it has no letter outside them.
    std::optional<std::string> WithNothingToTranslate(Span sentence,
                                                      const std::vector<Hidden>& hidden) const {
        std::string text;
        for (std::size_t i = 0; i <= hidden.size(); ++i) {
            const Span shown{i == 0 ? sentence.begin : hidden[i - 1].span.end,
                             i == hidden.size() ? sentence.end : hidden[i].span.begin};
            if (AnyCharacter(shown.Of(plain_), IsLetter)) return std::nullopt;
            text.append(shown.Of(line_.text)).append(i == hidden.size() ? "" : hidden[i].text);
        }
        return text;
    }

    // Those that the translation would not have for another reason.
    std::vector<std::string_view> NamesFor(Span sentence,
                                           const std::vector<const GlossaryEntry*>& terms) const {
        std::string taken = CaseFolded(sentence.Of(plain_));
        for (const GlossaryEntry* term : terms) {
            for (const std::string& translation : term->translations) taken += CaseFolded(translation);
        }
        std::vector<std::string_view> names;
        for (const std::string& name : plan_.Text().standInNames) {
            if (names.size() == kMostStandIns) break;
            if (taken.find(CaseFolded(name)) == std::string::npos) names.push_back(name);
        }
        return names;
    }

    const Plan& plan_;
    const MarkedLine& line_;
    const std::string_view plain_;
    const std::vector<Glossary::Match> matches_;
    const MarkedLine toSplit_;
    std::vector<LinePart> parts_;
};

}  // namespace

std::optional<std::string> ProblemOf(std::string_view line) {
    if (line.size() > kMaxLineBytes)
        return MakeMessage("is longer than the limit of ", kMaxLineBytes, " bytes");
    return WhyNotText(line);
}

std::vector<LinePart> PartsOf(const Plan& plan, const MarkedLine& line) {
    if (!AnyCharacter(line.text, IsLetter)) return {};
    return Drafter(plan, line).Run();
}

}  // namespace kbest::translate
