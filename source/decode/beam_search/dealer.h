// Deals a sentence's beams among continuations that have come unequally far with its required phrases:
// dynamic beam allocation, after Post and Vilar (NAACL 2018) and Hu et al. (NAACL 2019). Team is one of
// core/team.h.
//
// By score alone, a continuation that takes an unlikely required word would never be kept. So each waits only
// for those that are better and have come at least as far, and its turn is their number. Within a turn, the
// group that has come furthest is first, and the rest follow by score. So one beam always makes progress, and
// the others put the terms where the model likes them. With one group, this is the order of the scores.
#pragma once

#include "decode/beam_search/terms.h"

namespace kbest::search {

template <class Team>
class Dealer : Sentence {
public:
    // For the step to `length` words. It syncs the team.
    KBEST_HOST_DEVICE Dealer(const Sentence& sentence, int length)
        : Sentence(sentence), glossary_(brief.glossary), length_(length) {
        const int gathered = Gather();
        Team::Sync();
        Sort(gathered);
        Team::Sync();
        count_ = *glossary_.sortedCount;
        FindTurns();
        Team::Sync();
        Deal();
        Team::Sync();
    }

    // The continuations by score, and what becomes of each.
    [[nodiscard]] KBEST_HOST_DEVICE int EndingCount() const { return count_; }
    [[nodiscard]] KBEST_HOST_DEVICE int SurvivorCount() const { return count_; }
    [[nodiscard]] KBEST_HOST_DEVICE bool Ends(int i) const { return glossary_.roles[i] == kEnds; }
    [[nodiscard]] KBEST_HOST_DEVICE bool GoesOn(int i) const { return glossary_.roles[i] == kGoesOn; }
    [[nodiscard]] KBEST_HOST_DEVICE Link EndingAt(int i) const { return SurvivorAt(i); }
    [[nodiscard]] KBEST_HOST_DEVICE Link SurvivorAt(int i) const {
        const Contender own = glossary_.sorted[i];
        return {own.word, own.parent, own.logProb};
    }

private:
    enum Role : int { kDropped, kEnds, kGoesOn };
    static constexpr int kNoTurn = INT_MAX;

    [[nodiscard]] KBEST_HOST_DEVICE bool IsLast(int word) const {
        return length_ == limits.maxLength || s.IsEndWord(word);
    }

    // BeamStep's best, each beam's best word, and the words that extend a phrase. None may end too early.
    [[nodiscard]] KBEST_HOST_DEVICE int Gather() const {
        const Terms<Team> terms(*this);
        const int perBeam = 1 + glossary_.phrases.count;
        const int count = s.candidates + s.beams * perBeam;
        if (Team::IsLeader()) *glossary_.sortedCount = 0;
        Team::ForEach(count, [&](int i) {
            Link link{kNoWord, 0, kDead};
            if (i < s.candidates) {
                link = Candidate(i);
            } else if (const int beam = (i - s.candidates) / perBeam; s.probes[firstRow + beam].count > 0) {
                const beam::Probe probe = glossary_.probes[i - s.candidates];
                link = {probe.word, beam, probe.score};
            }
            const int progress =
                link.logProb > kDead ? terms.ProgressWith(length_ - 1, link.parent, link.word) : 0;
            const bool mayStay = link.logProb > kDead && (progress == kComplete || !IsLast(link.word));
            glossary_.gathered[i] = {mayStay ? link.logProb : kDead, link.parent, link.word, progress};
        });
        return count;
    }

    // By counting. A continuation that was gathered twice comes next to its twin.
    KBEST_HOST_DEVICE void Sort(int gathered) const {
        const Contender* const all = glossary_.gathered;
        Team::ForEach(gathered, [&](int i) {
            const Contender own = all[i];
            if (own.logProb == kDead) return;
            int place = 0;
            int count = 0;
            for (int j = 0; j < gathered; ++j) {
                const Contender other = all[j];
                const bool winsTie = other.parent != own.parent ? other.parent < own.parent
                                     : other.word != own.word   ? other.word < own.word
                                                                : j < i;
                place += other.logProb > own.logProb || (other.logProb == own.logProb && winsTie) ? 1 : 0;
                count += other.logProb > kDead ? 1 : 0;
            }
            glossary_.sorted[place] = own;
            if (place == 0) *glossary_.sortedCount = count;
        });
    }

    // Stores 4 x the turn, plus 2 outside the group that has come furthest, plus 1 for one that ends.
    KBEST_HOST_DEVICE void FindTurns() const {
        const Contender* const sorted = glossary_.sorted;
        Team::ForEach(count_, [&](int i) {
            const Contender own = sorted[i];
            Contender before{kDead, -1, kNoWord, 0};
            int turn = 0;
            bool isFurthest = true;
            bool isTwin = false;
            for (int j = 0; j < count_; ++j) {
                const Contender other = sorted[j];
                const bool repeats = other.parent == before.parent && other.word == before.word;
                turn += j < i && !repeats && other.progress >= own.progress ? 1 : 0;
                isFurthest &= other.progress <= own.progress;
                isTwin |= j == i && repeats;
                before = other;
            }
            glossary_.turns[i] =
                isTwin ? kNoTurn : 4 * turn + (isFurthest ? 0 : 2) + (IsLast(own.word) ? 1 : 0);
        });
    }

    // Of the first `beams` to be dealt, those that end become hypotheses. The first `beams` others go on.
    KBEST_HOST_DEVICE void Deal() const {
        const int* const turns = glossary_.turns;
        Team::ForEach(count_, [&](int i) {
            const int own = turns[i];
            const bool ends = own % 2 != 0;
            int ahead = 0;
            for (int j = 0; j < count_; ++j) {
                const int other = turns[j];
                const bool isAhead = other / 2 < own / 2 || (other / 2 == own / 2 && j < i);
                ahead += isAhead && (ends || other % 2 == 0) ? 1 : 0;
            }
            glossary_.roles[i] = own == kNoTurn || ahead >= s.beams ? kDropped : ends ? kEnds : kGoesOn;
        });
    }

    const Glossary& glossary_;
    int length_;
    int count_ = 0;
};

}  // namespace kbest::search
