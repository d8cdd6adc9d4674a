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
// Otherwise it counts words, in these units. A term is worth the length of its shortest alternative, so a
// word of a longer alternative is worth less than a whole one.
inline constexpr int kCreditPerWord = 256;
// So that progress fits an int.
inline constexpr int kMostRequiredWords = 1 << 22;

template <class Team>
class Terms : Sentence {
public:
    KBEST_HOST_DEVICE explicit Terms(const Sentence& sentence)
        : Sentence(sentence), glossary_(rules.glossary) {}

    // Before calls of ProgressWith for beams of this length.
    KBEST_HOST_DEVICE void Prefetch(int length) const {
        Team::Warm(glossary_.termStarts, glossary_.tableLength);
        Team::Warm(Matched(length, 0), s.beams * glossary_.phrases.count);
    }

    // That of `beam`, which has `length` words, if it takes one more. With kNoWord it tells only whether the
    // beam is complete as it is. Of the unfinished phrases only the best counts, as one word extends just
    // one.
    [[nodiscard]] KBEST_HOST_DEVICE int ProgressWith(int length, int beam, int word) const {
        const int* const matched = Matched(length, beam);
        int met = 0;
        int started = 0;
        bool isComplete = true;
        for (int term = 0; term < limits.terms; ++term) {
            const int worth = glossary_.shortest[term] * kCreditPerWord;
            int best = 0;
            for (int i = glossary_.termStarts[term]; i < glossary_.termStarts[term + 1]; ++i) {
                const int now = Extended(i, matched[i], word);
                const int whole = glossary_.phrases[i].count;
                const int credit = now == whole ? worth : now * (worth / whole);
                best = credit > best ? credit : best;
            }
            if (best == worth) met += worth;
            if (best < worth && best > started) started = best;
            isComplete &= best == worth;
        }
        return isComplete ? kComplete : met + started;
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

private:
    [[nodiscard]] KBEST_HOST_DEVICE int* Matched(int length, int beam) const {
        return glossary_.matched + (std::int64_t{length % 2} * s.beams + beam) * glossary_.phrases.count;
    }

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
