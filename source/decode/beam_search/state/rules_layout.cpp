// Builds the tables of prompts, prefixes, bans and required phrases.
#include "decode/beam_search/state/rules_layout.h"

#include <algorithm>

namespace kbest::search {

std::vector<int> IndicesToBan(const Vocabulary& vocabulary, const Phrase& words,
                              const std::vector<Phrase>& sequences) {
    std::vector<int> indices;
    for (const std::int64_t word : words) indices.push_back(vocabulary.IndexOf(word));
    for (const Phrase& sequence : sequences) {
        if (sequence.size() == 1) indices.push_back(vocabulary.IndexOf(sequence[0]));
    }
    std::erase_if(indices, [](int index) { return index < 0; });
    std::ranges::sort(indices);
    return indices;
}

RulesLayout::RulesLayout(const RulesLayout& measured, void* memory)
    : setup_(measured.setup_),
      state_(measured.state_),
      base_(static_cast<const int*>(memory)),
      work_(memory != nullptr ? static_cast<std::byte*>(memory) + measured.TableBytes() : nullptr) {
    tables_.reserve(measured.tables_.size());
}

SentenceRules RulesLayout::Add(const BeamSearchSentence& sentence) {
    SentenceRules rules;
    rules.prompt = AddWords(sentence.prompt);
    rules.prefix = AddWords(sentence.prefix);
    const std::vector<int> banned =
        IndicesToBan(setup_.vocabulary, sentence.bannedWords, sentence.bannedSequences);
    rules.bannedWords = {Next(), static_cast<int>(banned.size())};
    tables_.insert(tables_.end(), banned.begin(), banned.end());
    rules.bannedSequences = AddSequences(sentence.bannedSequences);
    if (!sentence.requiredPhrases.empty()) rules.glossary = AddTerms(sentence);

    const auto maxLength = static_cast<int>(MaxLengthOf(setup_, sentence));
    const auto promptLength = static_cast<int>(sentence.prompt.size());
    const int ngrams = state_.ngramSize > 0 ? promptLength + maxLength : 0;
    const bool hasPenalty = sentence.requiredPhrases.empty() || setup_.options.lengthPenaltyWithPhrases;
    rules.limits = {
        .maxLength = maxLength,
        .minLength = static_cast<int>(MinLengthOf(setup_, sentence)),
        .prefixLength = static_cast<int>(sentence.prefix.size()),
        .promptLength = promptLength,
        .lastDivisor = hasPenalty ? state_.ComputedDivisor(std::max(maxLength, 1)) : 1,
        .hasPenalty = hasPenalty,
        .startWord = static_cast<int>(promptLength > 0 ? sentence.prompt.back() : setup_.options.startWord),
        .terms = static_cast<int>(sentence.requiredPhrases.size()),
        .banCapacity = ngrams + state_.bannedSequences.count + rules.bannedSequences.count};
    rules.bans = work_.Take<int>(std::int64_t{state_.beams} * rules.limits.banCapacity);
    return rules;
}

Phrases RulesLayout::AddSequences(const std::vector<Phrase>& sequences) {
    std::vector<const Phrase*> longer;
    for (const Phrase& sequence : sequences) {
        if (sequence.size() > 1) longer.push_back(&sequence);
    }
    return longer.empty() ? Phrases{} : AddPhrases(longer);
}

const int* RulesLayout::AddWords(const Phrase& words) {
    const int* const start = Next();
    for (const std::int64_t word : words) tables_.push_back(setup_.vocabulary.IndexOf(word));
    return start;
}

Phrases RulesLayout::AddPhrases(std::span<const Phrase* const> phrases) {
    const int* const starts = Next();
    tables_.push_back(0);
    for (const Phrase* phrase : phrases) tables_.push_back(tables_.back() + static_cast<int>(phrase->size()));
    const int* const words = Next();
    for (const Phrase* phrase : phrases) AddWords(*phrase);
    return {starts, words, static_cast<int>(phrases.size())};
}

Glossary RulesLayout::AddTerms(const BeamSearchSentence& sentence) {
    const std::vector<Term>& terms = sentence.requiredPhrases;
    Glossary glossary;
    std::vector<const Phrase*> phrases;
    phrases.reserve(terms.size());
    const std::size_t first = tables_.size();
    glossary.termStarts = Next();
    tables_.push_back(0);
    for (const Term& term : terms) {
        AddPossibleAlternatives(setup_, sentence, term, phrases);
        tables_.push_back(static_cast<int>(phrases.size()));
    }
    glossary.phrases = AddPhrases(phrases);
    glossary.fallbacks = Next();
    for (const Phrase* phrase : phrases) AddFallbacks(*phrase);
    glossary.tableLength = static_cast<int>(tables_.size() - first);

    const std::int64_t queries = state_.beams * (1 + std::ssize(phrases));
    const std::int64_t candidates = state_.candidates + queries;
    const std::int64_t stepLength = (state_.beams + 1) * std::ssize(phrases) + std::ssize(terms);
    glossary.stepLength = static_cast<int>(stepLength);
    glossary.progress = work_.Take<int>(2 * stepLength);
    glossary.failures = work_.Take<int>(std::ssize(phrases));
    glossary.queries = work_.Take<beam::ScoreQuery>(queries);
    glossary.allocator.gathered = work_.Take<RankedCandidate>(candidates);
    glossary.allocator.keys = work_.Take<std::uint64_t>(candidates);
    glossary.allocator.sorted = work_.Take<RankedCandidate>(candidates);
    glossary.allocator.ranks = work_.Take<int>(candidates);
    glossary.allocator.roles = work_.Take<int>(candidates);
    glossary.allocator.minusBestProgress = work_.Take<int>(1);
    return glossary;
}

// The failure function of Knuth, Morris and Pratt's search.
void RulesLayout::AddFallbacks(const Phrase& phrase) {
    const std::size_t start = tables_.size();
    tables_.push_back(0);
    for (std::size_t i = 1; i < phrase.size(); ++i) {
        int matched = tables_.back();
        while (matched > 0 && phrase[matched] != phrase[i]) matched = tables_[start + matched - 1];
        tables_.push_back(phrase[matched] == phrase[i] ? matched + 1 : 0);
    }
}

}  // namespace kbest::search
