// CopyLiveWords: writes the live beams' words so far, on the search's device.
#pragma once

#include "decode/beam_search/results/trail.h"

namespace kbest::search {

// A task for each sentence, in which one thread follows each beam's backpointers.
struct WriteLiveWords {
    State s;
    core::Table words;  // may be absent
    core::Table stableLengths;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t number) const {
        const Sentence sentence(s, number);
        const Trail trail{sentence.Backpointers(1), s.BackpointersAt(2, 0)};
        const bool hasBest = s.bestCounts[number] > 0;
        const NBestEntry best = hasBest ? s.best[number * s.nBest] : NBestEntry{};
        const bool isDone = s.done[number] != 0;
        const int length = isDone ? best.length : s.steps[number];
        int* const stable = s.counters + number;
        if (Team::IsLeader()) *stable = length;
        Team::ForEach(s.beams, static_cast<int>(words.length),
                      [&](int beam, int place) { words(number, beam).SetIndex(place, s.padWord); });
        Team::Sync();

        const auto write = [&](int beam, const Backpointer& last) {
            trail.Follow(last, length, 0, [&](int place, const Backpointer& link) {
                if (place < words.length) words(number, beam).SetIndex(place, s.FullWord(link.word));
            });
        };
        Team::ForEach(length > 0 ? s.beams + 1 : 0, [&](int beam) {
            if (beam == s.beams) {
                if (isDone) write(0, best.last);
                if (!isDone && hasBest) Team::Lower(stable, trail.SharedWithEnding(best, length));
            } else if (s.scores[sentence.firstRow + beam] > kDead) {
                write(beam, trail.At(length, beam));
                Team::Lower(stable, trail.SharedWithBeam(beam, length));
            }
        });
        Team::Sync();
        if (Team::IsLeader()) stableLengths(number).SetIndex(0, *stable);
    }
};

}  // namespace kbest::search
