// Decides which of a term's alternatives a search pursues. A beam earns credit for each word of such an
// alternative, so one that cannot be finished would draw the beams away from the others for ever.
//
// The host has dropped the alternatives that the options rule out. A bias, a mask and the logits lie on the
// device, and what they allow can depend on the words so far. So the search counts each alternative's
// failures, and pursues those with the fewest. Any alternative still meets its term, should a beam come to
// hold it.
#pragma once

#include "core/numbers.h"
#include "decode/beam_search/constraints/terms.h"

namespace kbest::search {

// What a step's BeamStep read for beam 0 of one sentence. The bias and the mask may be absent.
struct FirstBeamInputs {
    core::Row logits;
    core::Row bias;
    core::Row allowed;
};

template <class Team>
class Credits : Sentence {
public:
    KBEST_HOST_DEVICE explicit Credits(const Sentence& sentence)
        : Sentence(sentence), terms_(sentence), glossary_(rules.glossary) {}

    // Looks ahead when only beam 0 is alive, with `length` words. An alternative starts with one failure if
    // this step rules out a word that it still needs. A bias never changes, so its verdict is final.
    KBEST_HOST_DEVICE void LookAhead(int length, int term, const FirstBeamInputs& inputs) const {
        Assign(length, term, [&](int i) {
            const WordSpan phrase = glossary_.phrases[i];
            int failures = 0;
            for (int at = terms_.Matched(length, 0)[i]; at < phrase.count; ++at) {
                const int word = phrase.words[at];
                if (inputs.bias.data != nullptr && core::FloatAt(inputs.bias, word) == kDead)
                    return kNeverPossible;
                const bool isMasked = inputs.allowed.data != nullptr &&
                                      (inputs.allowed.At<MaskGroup>(word / 32) & decode::BitOf(word)) == 0;
                if (isMasked || core::FloatAt(inputs.logits, word) == kDead) failures = 1;
            }
            return failures;
        });
    }

    // Counts the failures of the step from `length` words, and sets the credits of the step after it.
    KBEST_HOST_DEVICE void Update(int length, int term) const {
        Assign(length + 1, term, [&](int i) {
            const bool isPursued = terms_.WordCredits(length)[i] != kNotPursued;
            return glossary_.failures[i] + (isPursued && IsBlocked(length, i) ? 1 : 0);
        });
    }

private:
    static constexpr int kNeverPossible = 2 * kMaxBeamSearchLength;

    // Whether none of the beams that have come furthest with this alternative can take its next word.
    [[nodiscard]] KBEST_HOST_DEVICE bool IsBlocked(int length, int phrase) const {
        int furthest = -1;  // twice the words matched, plus 1 if the beam can take the next
        for (int beam = 0; beam < s.beams; ++beam) {
            if (s.queries[firstRow + beam].count == 0) break;
            const beam::ScoreQuery best = terms_.QueriesOf(beam)[0];
            const beam::ScoreQuery next = terms_.QueriesOf(beam)[1 + phrase];
            const int own = 2 * terms_.Matched(length, beam)[phrase] + (next.score > kDead ? 1 : 0);
            if (best.score > kDead && next.word != kNoWord && own > furthest) furthest = own;
        }
        return furthest >= 0 && furthest % 2 == 0;
    }

    // Stores failuresOf(i) for each alternative, and sets the term's credits for beams of `length` words. A
    // term is worth the length of the shortest pursued alternative, so a word of a longer one earns less.
    template <class FailuresOf>
    KBEST_HOST_DEVICE void Assign(int length, int term, const FailuresOf& failuresOf) const {
        const int first = glossary_.termStarts[term];
        const int end = glossary_.termStarts[term + 1];
        int fewest = INT_MAX;
        int shortest = 0;
        for (int i = first; i < end; ++i) {
            const int failures = glossary_.failures[i] = failuresOf(i);
            const int words = glossary_.phrases[i].count;
            if (failures > fewest || (failures == fewest && words >= shortest)) continue;
            fewest = failures;
            shortest = words;
        }
        const int worth = terms_.TermCredits(length)[term] = shortest * kCreditPerWord;
        for (int i = first; i < end; ++i)
            terms_.WordCredits(length)[i] =
                glossary_.failures[i] == fewest ? worth / glossary_.phrases[i].count : kNotPursued;
    }

    Terms<Team> terms_;
    const Glossary& glossary_;
};

}  // namespace kbest::search
