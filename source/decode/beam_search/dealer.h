// Deals a sentence's beams among continuations that have come unequally far with its required phrases:
// dynamic beam allocation, after Post and Vilar (NAACL 2018) and Hu et al. (NAACL 2019). Team is one of
// core/team.h.
//
// By score alone, a continuation that takes an unlikely required word would never be kept. So each waits only
// for those that are better and have come at least as far, and its turn is their number. Within a turn, the
// group that has come furthest is first, and the rest follow by score. So one beam always makes progress, and
// the others put the terms where the model likes them. With one group, this is the order of the scores.
#pragma once

#include "core/math/convert.h"
#include "decode/beam_search/terms.h"
#include "select/order.h"

namespace kbest::search {

template <class Team>
class Dealer : Sentence {
public:
    // For the step to `length` words. It syncs the team.
    KBEST_HOST_DEVICE Dealer(const Sentence& sentence, int length)
        : Sentence(sentence),
          glossary_(brief.glossary),
          length_(length),
          count_(s.candidates + s.beams * (1 + glossary_.phrases.count)),
          room_(ChooseRoom()) {
        Gather();
        Team::Sync();
        Sort();
        Team::Sync();
        FindTurns();
        Team::Sync();
        Deal();
        Team::Sync();
    }

    // The continuations by score, and what becomes of each.
    [[nodiscard]] KBEST_HOST_DEVICE int EndingCount() const { return count_; }
    [[nodiscard]] KBEST_HOST_DEVICE int SurvivorCount() const { return count_; }
    [[nodiscard]] KBEST_HOST_DEVICE bool Ends(int i) const { return room_.roles[i] == kEnds; }
    [[nodiscard]] KBEST_HOST_DEVICE bool GoesOn(int i) const { return room_.roles[i] == kGoesOn; }
    [[nodiscard]] KBEST_HOST_DEVICE Link EndingAt(int i) const { return SurvivorAt(i); }
    [[nodiscard]] KBEST_HOST_DEVICE Link SurvivorAt(int i) const {
        const Contender own = room_.sorted[i];
        return {own.word, own.parent, own.logProb};
    }

private:
    enum Role : int { kDropped, kEnds, kGoesOn };
    static constexpr int kNoTurn = INT_MAX;

    [[nodiscard]] KBEST_HOST_DEVICE bool IsLast(int word) const {
        return length_ == limits.maxLength || s.IsEndWord(word);
    }

    // Each phase reads all that the one before it wrote, which through a GPU's global memory takes
    // microseconds.
    struct SmallRoom {
        static constexpr int kSize = 256;

        Contender gathered[kSize];
        std::uint64_t keys[kSize];
        Contender sorted[kSize];
        int turns[kSize];
        int roles[kSize];
        int leastLag;
    };

    [[nodiscard]] KBEST_HOST_DEVICE DealingRoom ChooseRoom() const {
        SmallRoom* const near = Team::template Near<SmallRoom>();
        if (near == nullptr || count_ > SmallRoom::kSize) return glossary_.room;
        return {near->gathered, near->keys, near->sorted, near->turns, near->roles, &near->leastLag};
    }

    // BeamStep's best, each beam's best word, and the words that extend a phrase. None may end too early.
    KBEST_HOST_DEVICE void Gather() const {
        const Terms<Team> terms(*this);
        const int perBeam = 1 + glossary_.phrases.count;
        terms.Warm(length_ - 1);
        if (Team::IsLeader()) *room_.leastLag = 0;
        Team::ForEach(count_, [&](int i) {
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
            room_.gathered[i] = {mayStay ? link.logProb : kDead, link.parent, link.word,
                                 mayStay ? progress : -1};
            room_.keys[i] = mayStay ? KeyOf(link) : 0;
        });
    }

    // The higher score, then the lower beam, then the lower word.
    [[nodiscard]] KBEST_HOST_DEVICE std::uint64_t KeyOf(const Link& link) const {
        const auto score =
            select::ToKey<float>(math::BitCast<std::uint32_t>(link.logProb), {.largest = true});
        return std::uint64_t{score} << 32 |
               ~static_cast<std::uint32_t>(link.parent * s.vocabulary + link.word);
    }

    // By counting, with no branch. The upper half of each sum counts the earlier copies of a continuation.
    KBEST_HOST_DEVICE void Sort() const {
        const std::uint64_t* const keys = room_.keys;
        const auto ahead = [keys](int i, int j) {
            const std::uint64_t isTwin = keys[j] == keys[i] && j < i ? 1 : 0;
            return isTwin << 32 | (keys[j] > keys[i] ? 1 : isTwin);
        };
        Team::Sum(count_, ahead, [&](int i, std::uint64_t sum) {
            Contender own = room_.gathered[i];
            if (sum >> 32 != 0) own.progress = -1;
            room_.sorted[static_cast<std::uint32_t>(sum)] = own;
            if (own.progress > 0) Team::Lower(room_.leastLag, -own.progress);
        });
    }

    // Stores 4 x the turn, plus 2 outside the group that has come furthest, plus 1 for one that ends.
    KBEST_HOST_DEVICE void FindTurns() const {
        const Contender* const sorted = room_.sorted;
        const auto waitsFor = [sorted](int i, int j) {
            const bool isAsFar = sorted[j].progress >= sorted[i].progress;
            return isAsFar && j < i ? 1 : 0;
        };
        Team::Sum(count_, waitsFor, [&](int i, int turn) {
            const Contender own = sorted[i];
            const int lags = own.progress == -*room_.leastLag ? 0 : 2;
            room_.turns[i] = own.progress < 0 ? kNoTurn : 4 * turn + lags + (IsLast(own.word) ? 1 : 0);
        });
    }

    // Of the first `beams` to be dealt, those that end become hypotheses. The first `beams` others go on.
    KBEST_HOST_DEVICE void Deal() const {
        const int* const turns = room_.turns;
        const auto comesAfter = [turns](int i, int j) {
            const int isAhead = turns[j] >> 1 < (turns[i] >> 1) + (j < i ? 1 : 0) ? 1 : 0;
            return isAhead & (turns[i] | ~turns[j]);
        };
        Team::Sum(count_, comesAfter, [&](int i, int ahead) {
            const bool ends = (turns[i] & 1) != 0;
            room_.roles[i] = turns[i] == kNoTurn || ahead >= s.beams ? kDropped : ends ? kEnds : kGoesOn;
        });
    }

    const Glossary& glossary_;
    int length_;
    int count_;
    DealingRoom room_;
};

}  // namespace kbest::search
