// Drops the alternatives of a term that the shortlist, the end words or the bans rule out after any words.
// credits.h deals with what the host cannot know.
#include <algorithm>
#include <span>

#include "decode/beam_search/options/setup.h"

namespace kbest::search {
namespace {

using Words = std::span<const std::int64_t>;

bool Has(const Phrase& words, std::int64_t word) { return std::ranges::find(words, word) != words.end(); }

bool EndsWithAny(Words words, const std::vector<Phrase>& sequences) {
    return std::ranges::any_of(sequences, [&](const Phrase& sequence) {
        return sequence.size() <= words.size() &&
               std::equal(sequence.rbegin(), sequence.rend(), words.rbegin());
    });
}

bool EndsWithRepeat(Words words, std::int64_t ngramSize) {
    if (ngramSize == 0 || std::ssize(words) <= ngramSize) return false;
    const auto last = words.end() - 1;
    return std::search(words.begin(), last, words.end() - ngramSize, words.end()) != last;
}

// Whether the last word is banned, whatever comes before the first.
bool BansLastWord(const Setup& setup, const BeamSearchSentence& sentence, Words words) {
    const BeamSearchOptions& options = setup.options;
    const std::int64_t word = words.back();
    const bool mayBeForced = word == options.forcedLastWord || Has(sentence.prefix, word);
    return !mayBeForced &&
           (std::ranges::binary_search(options.bannedWords, word) || Has(sentence.bannedWords, word) ||
            EndsWithAny(words, options.bannedSequences) || EndsWithAny(words, sentence.bannedSequences) ||
            EndsWithRepeat(words, options.noRepeatNgramSize));
}

bool IsPossible(const Setup& setup, const BeamSearchSentence& sentence, Words phrase) {
    for (std::size_t length = 1; length <= phrase.size(); ++length) {
        const bool endsEarly =
            length < phrase.size() && std::ranges::binary_search(setup.options.endWords, phrase[length - 1]);
        if (endsEarly || BansLastWord(setup, sentence, phrase.first(length))) return false;
    }
    return true;
}

}  // namespace

void AddPossibleAlternatives(const Setup& setup, const BeamSearchSentence& sentence, const Term& term,
                             std::vector<const Phrase*>& phrases) {
    const std::size_t before = phrases.size();
    for (const Phrase& phrase : term) {
        if (setup.vocabulary.HasAll(phrase) && IsPossible(setup, sentence, phrase))
            phrases.push_back(&phrase);
    }
    if (phrases.size() > before) return;
    for (const Phrase& phrase : term) {
        if (setup.vocabulary.HasAll(phrase)) phrases.push_back(&phrase);
    }
}

}  // namespace kbest::search
