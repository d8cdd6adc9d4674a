// CopyLiveWords: writes the live beams' words so far, on the search's device.
#pragma once

#include "decode/beam_search/state/state.h"

namespace kbest::search {

// A task for each sentence, in which one thread follows each beam's backpointers.
//
// The best hypothesis at the end is the best so far, or continues a live beam. So what all of those begin
// with is stable. Two beams have the same words up to where their backpointers meet, and no further.
struct WriteLiveWords {
    State s;
    core::Table words;  // may be absent
    core::Table stableLengths;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t number) const {
        const Sentence sentence(s, number);
        const bool hasBest = s.bestCounts[number] > 0;
        const NBestEntry best = hasBest ? s.best[number * s.nBest] : NBestEntry{};
        const bool isDone = s.done[number] != 0;
        const int length = isDone ? best.length : s.steps[number];
        int* const stable = s.counters + number;
        if (Team::IsLeader()) *stable = length;
        Team::ForEach(s.beams, static_cast<int>(words.length),
                      [&](int beam, int place) { words(number, beam).SetIndex(place, s.padWord); });
        Team::Sync();

        Team::ForEach(length > 0 ? s.beams + 1 : 0, [&](int beam) {
            if (beam == s.beams) {
                if (isDone) Write(sentence, 0, best.last, length);
                if (!isDone && hasBest)
                    Team::Lower(stable,
                                SharedPrefixWithBest(sentence, best.last.parent, best.length - 1, length));
            } else if (s.scores[sentence.firstRow + beam] > kDead) {
                Write(sentence, beam, sentence.Backpointers(length)[beam], length);
                Team::Lower(stable, SharedPrefixWithBest(sentence, beam, length, length));
            }
        });
        Team::Sync();
        if (Team::IsLeader()) stableLengths(number).SetIndex(0, *stable);
    }

private:
    KBEST_HOST_DEVICE void Write(const Sentence& sentence, int beam, Backpointer link, int length) const {
        for (int place = length - 1; place >= 0; --place) {
            if (place < words.length) words(sentence.number, beam).SetIndex(place, s.FullWord(link.word));
            if (place > 0) link = sentence.Backpointers(place)[link.parent];
        }
    }

    // The length of the prefix that beam `beam` of step `length` shares with the best beam of step
    // `bestLength`.
    KBEST_HOST_DEVICE static int SharedPrefixWithBest(const Sentence& sentence, int beam, int length,
                                                      int bestLength) {
        if (length <= 0) return 0;
        int best = 0;
        for (; bestLength > length; --bestLength) best = sentence.Backpointers(bestLength)[best].parent;
        for (; beam != best; --length) {
            beam = sentence.Backpointers(length)[beam].parent;
            best = sentence.Backpointers(length)[best].parent;
        }
        return length;
    }
};

}  // namespace kbest::search
