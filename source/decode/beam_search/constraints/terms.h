// Tracks each beam's progress on a sentence's required phrases.
//
// For each phrase a beam keeps how many of its first words the beam now ends with. A word that breaks the
// match falls back to the longest start that still matches, as in Knuth, Morris and Pratt's search. A phrase
// that was once complete stays so. Phrases are followed apart, so they may overlap in any way.
#pragma once

#include <climits>

#include "decode/beam_search/state/state.h"

namespace kbest::search {

// The progress of a beam that holds every term.
inline constexpr int kComplete = INT_MAX;
// Otherwise progress is a sum of the credits that credits.h assigns, in these units.
inline constexpr int kCreditPerWord = 256;
// In place of the credit for a word of an alternative that the search does not pursue.
inline constexpr int kNotPursued = -1;

template <class Team>
class Terms : Sentence {
public:
    KBEST_HOST_DEVICE explicit Terms(const Sentence& sentence)
        : Sentence(sentence), glossary_(rules.glossary) {}

    // Before calls of ProgressWith for beams of this length.
    KBEST_HOST_DEVICE void Prefetch(int length) const {
        Team::Prefetch(glossary_.termStarts, glossary_.tableLength);
        Team::Prefetch(Matched(length, 0), glossary_.stepLength);
    }

    // The progress of `beam`, which has `length` words, if it takes one more. With kNoWord it tells only
    // whether the beam is complete as it is. Of the unfinished phrases only the best counts, as one word
    // extends just one.
    [[nodiscard]] KBEST_HOST_DEVICE int ProgressWith(int length, int beam, int word) const {
        const int* const matched = Matched(length, beam);
        int met = 0;
        int started = 0;
        bool isComplete = true;
        for (int term = 0; term < limits.terms; ++term) {
            int best = 0;
            bool isMet = false;
            for (int i = glossary_.termStarts[term]; i < glossary_.termStarts[term + 1]; ++i) {
                const int now = Extended(i, matched[i], word);
                const int credit = now * WordCredits(length)[i];
                isMet |= now == glossary_.phrases[i].count;
                best = credit > best ? credit : best;
            }
            if (isMet) met += TermCredits(length)[term];
            if (!isMet && best > started) started = best;
            isComplete &= isMet;
        }
        return isComplete ? kComplete : met + started;
    }

    // Whether a phrase's next word is a candidate: if the phrase is pursued, or the word completes it.
    [[nodiscard]] KBEST_HOST_DEVICE bool IsWorthExtending(int length, int beam, int phrase) const {
        return WordCredits(length)[phrase] != kNotPursued ||
               Matched(length, beam)[phrase] + 1 == glossary_.phrases[phrase].count;
    }

    // Follows the live beams to their `length` words, and asks BeamStep to score the word that would extend
    // each phrase of a term that is not met. Beams from `scored` on get no queries.
    KBEST_HOST_DEVICE void Follow(int length, int live, int scored) const {
        const int room = 1 + glossary_.phrases.count;
        Team::ForEach(s.beams, [&](int beam) {
            s.queries[firstRow + beam] = {QueriesOf(beam), beam < scored ? room : 0};
        });
        Team::ForEach(live, limits.terms, [&](int beam, int term) {
            const Backpointer link = length > 0 ? Backpointers(length)[beam] : Backpointer{};
            int* const matched = Matched(length, beam);
            const int first = glossary_.termStarts[term];
            const int end = glossary_.termStarts[term + 1];
            bool isMet = false;
            for (int i = first; i < end; ++i) {
                const int now = length > 0 ? Extended(i, Matched(length - 1, link.parent)[i], link.word) : 0;
                const WordSpan phrase = glossary_.phrases[i];
                matched[i] = now;
                isMet |= now == phrase.count;
                QueriesOf(beam)[1 + i].word = now < phrase.count ? phrase.words[now] : kNoWord;
            }
            for (int i = first; isMet && i < end; ++i) QueriesOf(beam)[1 + i].word = kNoWord;
        });
    }

    [[nodiscard]] KBEST_HOST_DEVICE beam::ScoreQuery* QueriesOf(int beam) const {
        return glossary_.queries + std::int64_t{beam} * (1 + glossary_.phrases.count);
    }

    // The three arrays of one step. They lie in the half of Glossary::progress for this length's parity.
    [[nodiscard]] KBEST_HOST_DEVICE int* Matched(int length, int beam) const {
        return glossary_.progress + (length % 2 * glossary_.stepLength + beam * glossary_.phrases.count);
    }
    [[nodiscard]] KBEST_HOST_DEVICE int* WordCredits(int length) const { return Matched(length, s.beams); }
    [[nodiscard]] KBEST_HOST_DEVICE int* TermCredits(int length) const {
        return Matched(length, s.beams + 1);
    }

private:
    [[nodiscard]] KBEST_HOST_DEVICE int Extended(int phrase, int matched, int word) const {
        const int start = glossary_.phrases.starts[phrase];
        if (matched == glossary_.phrases.starts[phrase + 1] - start) return matched;
        const int* const words = glossary_.phrases.words + start;
        while (matched > 0 && words[matched] != word) matched = glossary_.fallbacks[start + matched - 1];
        return words[matched] == word ? matched + 1 : 0;
    }

    const Glossary& glossary_;
};

}  // namespace kbest::search
