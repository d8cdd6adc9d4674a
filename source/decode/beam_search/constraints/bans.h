// Tells BeamStep which words a sentence bans: by its own masks, repeated n-grams and banned sequences.
#pragma once

#include "decode/beam_search/state/state.h"

namespace kbest::search {

template <class Team>
class Bans : Sentence {
public:
    KBEST_HOST_DEVICE explicit Bans(const Sentence& sentence) : Sentence(sentence) {}

    // Fills the sentence's masks for the word after `length` words. It syncs the team, unless there are no
    // such masks.
    KBEST_HOST_DEVICE void FillMasks(int length) const {
        if (s.ownBans == nullptr) return;
        FillMask(s.ownBans, length + 1 < limits.minLength ? s.bannedOrEndWords : s.bannedWords);
        if (s.ownBansOrEndWords != nullptr) FillMask(s.ownBansOrEndWords, s.bannedOrEndWords);
    }

    // A Sync must come between this and List.
    KBEST_HOST_DEVICE void ClearLists() const {
        if (limits.banCapacity > 0) ResetLists();
    }
    KBEST_HOST_DEVICE void ResetLists() const {
        Team::ForEach(s.beams, [&](int beam) { s.banSpans[firstRow + beam] = {BansOf(beam), 0}; });
    }

    KBEST_HOST_DEVICE void StartHistory() const {
        if (s.historyWidth == 0) return;
        Team::ForEach(limits.promptLength,
                      [&](int place) { History(s.history, 0)[place] = rules.prompt[place]; });
    }

    // Gives each live beam its parent's history and its own word, in both copies. Only `nextHistory` may be
    // read before another Sync.
    KBEST_HOST_DEVICE void ExtendHistory(int length, int live) const {
        if (s.historyWidth == 0) return;
        const int width = limits.promptLength + length;
        Team::ForEach(live, width, [&](int beam, int place) {
            const Backpointer link = Backpointers(length)[beam];
            History(s.nextHistory, beam)[place] =
                place == width - 1 ? link.word : History(s.history, link.parent)[place];
        });
        Team::Sync();
        Team::ForEach(live, width, [&](int beam, int place) {
            History(s.history, beam)[place] = History(s.nextHistory, beam)[place];
        });
    }

    // Lists each beam's words so far, and the words that may not follow its `length` words.
    KBEST_HOST_DEVICE void List(int length, int live) const {
        const int width = limits.promptLength + length;
        if (s.historyWidth > 0)
            Team::ForEach(s.beams, [&](int beam) {
                s.historySpans[firstRow + beam] = {History(s.history, beam), width};
            });
        if (limits.banCapacity == 0) return;
        Team::ForEach(live, s.ngramSize > 0 ? width : 0, [&](int beam, int place) {
            Ban(beam, WordThatRepeats(History(length > 0 ? s.nextHistory : s.history, beam), width, place));
        });
        const int shared = s.bannedSequences.count;
        Team::ForEach(live, shared + rules.bannedSequences.count, [&](int beam, int i) {
            Ban(beam, WordThatCompletes(i < shared ? s.bannedSequences[i] : rules.bannedSequences[i - shared],
                                        beam, length));
        });
    }

private:
    // A null `base` bans nothing.
    KBEST_HOST_DEVICE void FillMask(MaskGroup* masks, const MaskGroup* base) const {
        MaskGroup* const own = masks + number * s.MaskGroups();
        Team::ForEach(s.MaskGroups(), [&](int group) { own[group] = base != nullptr ? base[group] : 0; });
        Team::Sync();
        // The words are sorted, so one thread can take all that share a group.
        const WordSpan banned = rules.bannedWords;
        Team::ForEach(banned.count, [&](int first) {
            const int group = banned.words[first] / 32;
            if (first > 0 && banned.words[first - 1] / 32 == group) return;
            for (int i = first; i < banned.count && banned.words[i] / 32 == group; ++i)
                own[group] |= decode::BitOf(banned.words[i]);
        });
    }

    KBEST_HOST_DEVICE void Ban(int beam, int word) const {
        if (word >= 0) BansOf(beam)[Team::Add(&s.banSpans[firstRow + beam].count, 1)] = word;
    }

    // The word at `place`, if it follows the same n - 1 words that the history ends with.
    [[nodiscard]] KBEST_HOST_DEVICE int WordThatRepeats(const int* history, int width, int place) const {
        if (place < s.ngramSize - 1) return kNoWord;
        for (int back = 1; back < s.ngramSize; ++back) {
            if (history[place - back] != history[width - back]) return kNoWord;
        }
        return history[place];
    }

    // The sequence's last word, if the beam and its prompt end with all the others.
    [[nodiscard]] KBEST_HOST_DEVICE int WordThatCompletes(WordSpan sequence, int beam, int length) const {
        if (sequence.count - 1 > limits.promptLength + length) return kNoWord;
        for (int i = sequence.count - 2; i >= 0; --i, --length) {
            const Backpointer link = length > 0
                                         ? Backpointers(length)[beam]
                                         : Backpointer{rules.prompt[limits.promptLength + length - 1], 0, 0};
            if (link.word != sequence.words[i]) return kNoWord;
            beam = link.parent;
        }
        return sequence.words[sequence.count - 1];
    }

    [[nodiscard]] KBEST_HOST_DEVICE int* BansOf(int beam) const {
        return rules.bans + std::int64_t{beam} * limits.banCapacity;
    }
    [[nodiscard]] KBEST_HOST_DEVICE int* History(int* copy, int beam) const {
        return copy + (firstRow + beam) * s.historyWidth;
    }
};

}  // namespace kbest::search
