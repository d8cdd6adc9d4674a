#include "document/sentence.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

namespace kbest::translate {
namespace {

// How many tokens only one of the two has. A clause that is left out counts, and so does one that is made up.
std::size_t ChangedTokens(Phrase one, Phrase other) {
    std::ranges::sort(one);
    std::ranges::sort(other);
    Phrase changed;
    std::ranges::set_symmetric_difference(one, other, std::back_inserter(changed));
    return changed.size();
}

// Whether `other` only adds to `one`. A term is then likely to stand beside the word that it should replace.
bool OnlyAdds(const Phrase& one, const Phrase& other) {
    return one.size() + ChangedTokens(one, other) == other.size();
}

// For a message. Unlike a damaged file's text, this is known to be UTF-8.
std::string Excerpt(std::string_view text) {
    std::size_t end = 0;
    for (int i = 0; i < 60; ++i) ReadForward(text, end);
    return MakeMessage('"', text.substr(0, end), end < text.size() ? "...\"" : "\"");
}

// Line n must stay line n, whatever the model writes.
std::string OnOneLine(std::string text) {
    std::ranges::replace_if(
        text, [](char byte) { return byte >= 0 && byte < ' '; }, ' ');
    return std::string(Trimmed(text));
}

}  // namespace

Sentence::Sentence(const Plan& plan, Draft draft, const std::string& prefix, std::uint64_t number,
                   std::function<void()> notify)
    : plan_(plan), draft_(std::move(draft)), number_(number), notify_(std::move(notify)) {
    if (prefix.empty()) return;
    // A tag that has no stand-in lies outside the sentence, and is copied from the source.
    const std::string disguised = draft_.wording.Disguise(prefix);
    prefixText_ = Trimmed(MarkedLine(disguised).plain, {0, disguised.size()}).Of(disguised);
    prefix_ = plan_.EncodeTarget(prefixText_);
    if (!plan_.IsKnownTarget(prefix_))
        throw InvalidArgument(
            MakeMessage("Translator: the model's vocabulary cannot spell the prefix ", Excerpt(prefix)));
}

void Sentence::Start(const Generator::Interrupt& interrupt) {
    Request request = plan_.MakeRequest(draft_.source, prefix_, number_);
    request.notify = notify_;
    const std::int64_t maxLength = request.maxLength;
    searches_.push_back({plan_.Submit(std::move(request), interrupt), maxLength});
}

void Sentence::Advance() {
    while (!HasEnded() &&
           std::ranges::all_of(searches_, [](const Search& one) { return one.job.WaitFor({}); })) {
        bool hasFault = false;
        for (const Search& search : std::exchange(searches_, {})) {
            hasFault |= search.job.Get().fault != kFaultNone;
            if (std::vector<Candidate> candidates = CandidatesOf(search); !candidates.empty())
                found_.push_back(std::move(candidates));
        }
        if (found_.empty()) {
            translations_.push_back({.text = settled_ + std::string(kLossMark)});
            Warn(TextWarning::Kind::Untranslated,
                 MakeMessage(hasFault ? "the model gave a NaN or infinite logit for "
                                      : "no translation keeps the search's rules for ",
                             Excerpt(draft_.wording.Restore(draft_.wording.text))));
        } else if (!StartNextRound()) {
            Finish();
        }
    }
}

const std::string& Sentence::SettledText() {
    // A further search could change every word.
    if (HasEnded() || !draft_.terms.empty() || !draft_.wording.standIns.empty()) return settled_;
    const Job& job = searches_.front().job;
    const std::string text =
        OnOneLine(plan_.Text().tokenizer.decode(job.SettledWords(0, std::chrono::nanoseconds(0))));
    // The mark at the end may be the first bytes of a character.
    std::string_view sure = text;
    while (sure.ends_with(kLossMark)) sure = Trimmed(sure.substr(0, sure.size() - kLossMark.size()));
    if (sure.size() > settled_.size()) settled_ = sure;
    return settled_;
}

std::vector<const GlossaryEntry*> Sentence::TermsMissingFrom(std::string_view text) const {
    std::vector<const GlossaryEntry*> missing = draft_.terms;
    std::erase_if(missing, [&](const GlossaryEntry* term) { return term->IsMetBy(text); });
    return missing;
}

std::vector<Sentence::Candidate> Sentence::CandidatesOf(const Search& search) const {
    std::vector<Candidate> candidates;
    for (const Hypothesis& hypothesis : search.job.Get().hypotheses) {
        std::string text = OnOneLine(plan_.Text().tokenizer.decode(hypothesis.words));
        const std::size_t lacks = TermsMissingFrom(text).size() + draft_.wording.MissingFrom(text).size();
        candidates.push_back({hypothesis, std::move(text), lacks, plan_.IsCut(hypothesis, search.maxLength)});
    }
    return candidates;
}

Phrase Sentence::SourceWith(const std::vector<const GlossaryEntry*>& terms) const {
    std::string text = draft_.wording.text;
    const std::vector<Glossary::Match> matches = plan_.GetGlossary().Find(text);
    for (auto match = matches.rbegin(); match != matches.rend(); ++match) {
        const std::string& translation = match->entry->translations[0];
        if (std::ranges::count(terms, match->entry) > 0 && plan_.SpellsSource(translation))
            text.replace(match->begin, match->end - match->begin, translation);
    }
    Phrase source = plan_.EncodeSource(text);
    return plan_.Fits(source) ? source : draft_.source;
}

void Sentence::StartSearch(const Phrase& source, const std::vector<const GlossaryEntry*>& terms,
                           bool staysNear) {
    Request request = plan_.MakeRequest(source, prefix_, number_);
    request.notify = notify_;
    const Tokenizer::Side& target = plan_.Text().tokenizer.target;
    const auto require = [&](const GlossaryEntry& entry) {
        if (Term term = entry.Spell(target, /*inAnyPlace=*/true); !term.empty())
            request.requiredPhrases.push_back(std::move(term));
    };
    for (const GlossaryEntry* term : terms) {
        if (!term->IsMetBy(prefixText_)) require(*term);
    }
    for (const StandIn* standIn : draft_.wording.MissingFrom(prefixText_))
        require({.term = {}, .translations = {standIn->name}});
    if (request.requiredPhrases.empty()) return;

    // A length penalty rewards a beam that puts a term off and runs on, so the length is held near the free
    // one.
    std::int64_t near = std::ssize(found_[0][0].hypothesis.words) * 9 / 8 + 4;
    for (const Term& term : request.requiredPhrases) near += std::ssize(term[0]);
    request.maxLength = std::min(request.maxLength, staysNear ? near : 2 * near);
    const std::int64_t maxLength = request.maxLength;
    try {
        searches_.push_back({plan_.Submit(std::move(request), {}), maxLength});
    } catch (const InvalidArgument&) {
        // The free search took the same options, so it is the terms that they rule out. Finish reports those.
    }
}

bool Sentence::StartNextRound() {
    const std::vector<Candidate>& free = found_[0];
    if (round_ == Round::Free) {
        if (std::ranges::all_of(free, [](const Candidate& one) { return one.lacks == 0; })) return false;
        round_ = Round::Near;
        // A term that is already met is not required, since its tokens may not be those of the word that
        // meets it.
        const std::vector<const GlossaryEntry*> missing = TermsMissingFrom(free[0].text);
        StartSearch(draft_.source, free[0].lacks == 0 ? draft_.terms : missing, /*staysNear=*/true);
        if (const Phrase source = SourceWith(missing); source != draft_.source)
            StartSearch(source, missing, /*staysNear=*/true);
        return true;
    }
    if (round_ == Round::Last || free[0].lacks == 0 || (Best().lacks == 0 && !Best().isCut)) return false;
    round_ = Round::Last;
    StartSearch(draft_.source, draft_.terms, /*staysNear=*/false);
    if (const Phrase source = SourceWith(draft_.terms); source != draft_.source)
        StartSearch(source, draft_.terms, /*staysNear=*/false);
    return true;
}

const Sentence::Candidate& Sentence::Best() const {
    const Candidate& free = found_[0][0];
    if (free.lacks == 0) return free;
    const bool lacksTerms = !TermsMissingFrom(free.text).empty();
    const auto harm = [&](const std::vector<Candidate>& some) {
        return std::tuple(some[0].lacks, some[0].isCut, some[0].text.find(kLossMark) != std::string::npos,
                          lacksTerms && OnlyAdds(free.hypothesis.words, some[0].hypothesis.words),
                          ChangedTokens(free.hypothesis.words, some[0].hypothesis.words));
    };
    return std::ranges::min_element(found_, {}, harm)->front();
}

void Sentence::Finish() {
    const Candidate& best = Best();
    std::vector<const Candidate*> others;
    for (const std::vector<Candidate>& some : found_) {
        for (const Candidate& one : some) {
            // Draws may repeat themselves, but two searches must not list one translation twice.
            const auto isSame = [&](const Candidate* listed) { return listed->text == one.text; };
            const bool isRepeat = found_.size() > 1 && (isSame(&best) || std::ranges::any_of(others, isSame));
            if (&one != &best && one.lacks <= best.lacks && !isRepeat) others.push_back(&one);
        }
    }
    std::ranges::stable_sort(others, std::greater(),
                             [](const Candidate* one) { return one->hypothesis.score; });
    others.insert(others.begin(), &best);
    others.resize(std::min(others.size(), found_[0].size()));

    std::vector<TextHypothesis> translations;
    for (const Candidate* one : others) {
        std::string text = draft_.wording.Restore(one->text);
        // A caller who sets a maximum length asks for the cut.
        if (one->text.empty() || (one->isCut && !plan_.HasOwnMaxLength())) text += kLossMark;
        translations.push_back(
            {std::move(text), one->hypothesis.score, one->hypothesis.logProb, one->hypothesis.words});
    }

    using enum TextWarning::Kind;
    const auto source = [&] { return Excerpt(draft_.wording.Restore(draft_.wording.text)); };
    if (best.text.empty()) Warn(Untranslated, "the model wrote nothing for " + source());
    if (best.text.find(kLossMark) != std::string::npos)
        Warn(Unknown,
             "the model wrote a letter that its vocabulary lacks, in " + Excerpt(translations[0].text));
    if (best.isCut)
        Warn(Cut, MakeMessage("the translation of ", source(), " stops at its maximum of ",
                              best.hypothesis.words.size(), " tokens"));
    for (const StandIn* standIn : draft_.wording.MissingFrom(best.text))
        Warn(Misplaced, MakeMessage("the model left out ", Excerpt(standIn->text),
                                    ", which is put at its sentence's end"));
    for (const GlossaryEntry* term : TermsMissingFrom(best.text))
        Warn(UnmetTerm, MakeMessage("no translation was found with ", Excerpt(term->translations[0]), " for ",
                                    Excerpt(term->term)));
    translations_ = std::move(translations);
    found_ = {};
}

void Sentence::Warn(TextWarning::Kind kind, std::string message) {
    warnings_.push_back({kind, 0, std::move(message)});
}

}  // namespace kbest::translate
