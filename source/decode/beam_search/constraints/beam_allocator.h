// Allocates a sentence's beams among candidates that have made unequal progress on its required phrases:
// dynamic beam allocation, after Post and Vilar (NAACL 2018) and Hu et al. (NAACL 2019).
//
// By score alone, a candidate that takes an unlikely required word would never be kept. So a candidate's rank
// counts only the candidates that score higher and have at least its progress. Among equal ranks the greatest
// progress comes first, and the rest follow by score. So one beam always makes progress, and the others put
// the terms where the model likes them. If all have the same progress, this is the order of the scores.
#pragma once

#include "core/math/convert.h"
#include "decode/beam_search/constraints/credits.h"
#include "select/order.h"

namespace kbest::search {

template <class Team>
class BeamAllocator : Sentence {
public:
    // For the step to `length` words. It syncs the team.
    KBEST_HOST_DEVICE BeamAllocator(const Sentence& sentence, int length, const FirstBeamInputs& inputs)
        : Sentence(sentence),
          glossary_(rules.glossary),
          length_(length),
          count_(s.candidates + s.beams * (1 + glossary_.phrases.count)),
          arrays_(ChooseArrays()) {
        // The first step needs credits, and the first after a prefix is the first whose inputs say anything.
        if (length == 1 || length == limits.prefixLength + 1) [[unlikely]] {
            Team::ForEach(limits.terms,
                          [&](int term) { Credits<Team>(*this).LookAhead(length - 1, term, inputs); });
            Team::Sync();
        }
        Gather();
        Team::Sync();
        Sort();
        Team::Sync();
        RankWithinProgress();
        Team::Sync();
        AssignRoles();
        Team::Sync();
    }

    // The continuations by score, and what becomes of each.
    [[nodiscard]] KBEST_HOST_DEVICE int EndingCount() const { return count_; }
    [[nodiscard]] KBEST_HOST_DEVICE int SurvivorCount() const { return count_; }
    [[nodiscard]] KBEST_HOST_DEVICE bool Ends(int i) const { return arrays_.roles[i] == kEnds; }
    [[nodiscard]] KBEST_HOST_DEVICE bool GoesOn(int i) const { return arrays_.roles[i] == kGoesOn; }
    [[nodiscard]] KBEST_HOST_DEVICE Backpointer EndingAt(int i) const { return SurvivorAt(i); }
    [[nodiscard]] KBEST_HOST_DEVICE Backpointer SurvivorAt(int i) const {
        const RankedCandidate own = arrays_.sorted[i];
        return {own.word, own.parent, own.logProb};
    }

private:
    enum Role : int { kDropped, kEnds, kGoesOn };
    static constexpr int kNoRank = INT_MAX;

    [[nodiscard]] KBEST_HOST_DEVICE bool IsLast(int word) const {
        return length_ == limits.maxLength || s.IsEndWord(word);
    }

    // The arrays in a GPU's shared memory. Each phase reads all that the one before it wrote, which through
    // global memory takes microseconds.
    struct SmallArrays {
        static constexpr int kSize = 256;

        RankedCandidate gathered[kSize];
        std::uint64_t keys[kSize];
        RankedCandidate sorted[kSize];
        int ranks[kSize];
        int roles[kSize];
        int minusBestProgress;
    };

    [[nodiscard]] KBEST_HOST_DEVICE AllocatorArrays ChooseArrays() const {
        SmallArrays* const near = Team::template Near<SmallArrays>();
        if (near == nullptr || count_ > SmallArrays::kSize) return glossary_.allocator;
        return {near->gathered, near->keys, near->sorted, near->ranks, near->roles, &near->minusBestProgress};
    }

    // The candidates are BeamStep's best, each beam's best word, and the words that extend a phrase. A
    // candidate that would end its hypothesis before it holds every term is dropped.
    KBEST_HOST_DEVICE void Gather() const {
        const Terms<Team> terms(*this);
        const int perBeam = 1 + glossary_.phrases.count;
        terms.Prefetch(length_ - 1);
        if (Team::IsLeader()) *arrays_.minusBestProgress = 0;
        // The next step's credits are set meanwhile, on a GPU by a warp of their own.
        const int firstTerm = (count_ + 31) / 32 * 32;
        Team::ForEach(firstTerm + limits.terms, [&](int i) {
            if (i >= firstTerm) Credits<Team>(*this).Update(length_ - 1, i - firstTerm);
            if (i >= count_) return;
            Backpointer link{kNoWord, 0, kDead};
            if (i < s.candidates) {
                link = Candidate(i);
            } else if (const int beam = (i - s.candidates) / perBeam; s.queries[firstRow + beam].count > 0) {
                const beam::ScoreQuery query = glossary_.queries[i - s.candidates];
                const int phrase = i - s.candidates - beam * perBeam - 1;
                if (phrase < 0 || terms.IsWorthExtending(length_ - 1, beam, phrase))
                    link = {query.word, beam, query.score};
            }
            const int progress =
                link.logProb > kDead ? terms.ProgressWith(length_ - 1, link.parent, link.word) : 0;
            const bool mayStay = link.logProb > kDead && (progress == kComplete || !IsLast(link.word));
            arrays_.gathered[i] = {mayStay ? link.logProb : kDead, link.parent, link.word,
                                   mayStay ? progress : -1};
            arrays_.keys[i] = mayStay ? KeyOf(link) : 0;
        });
    }

    // The higher score, then the lower beam, then the lower word.
    [[nodiscard]] KBEST_HOST_DEVICE std::uint64_t KeyOf(const Backpointer& link) const {
        const auto score =
            select::ToKey<float>(math::BitCast<std::uint32_t>(link.logProb), {.largest = true});
        return std::uint64_t{score} << 32 |
               ~static_cast<std::uint32_t>(link.parent * s.vocabulary + link.word);
    }

    // Sorts by counting the candidates ahead of each, with no branch. The upper half of each sum counts the
    // earlier copies of a candidate, so that only the first copy is kept.
    KBEST_HOST_DEVICE void Sort() const {
        const std::uint64_t* const keys = arrays_.keys;
        const auto ahead = [keys](int i, int j) {
            const std::uint64_t isDuplicate = keys[j] == keys[i] && j < i ? 1 : 0;
            return isDuplicate << 32 | (keys[j] > keys[i] ? 1 : isDuplicate);
        };
        Team::Sum(count_, ahead, [&](int i, std::uint64_t sum) {
            RankedCandidate own = arrays_.gathered[i];
            if (sum >> 32 != 0) own.progress = -1;
            arrays_.sorted[static_cast<std::uint32_t>(sum)] = own;
            if (own.progress > 0) Team::Lower(arrays_.minusBestProgress, -own.progress);
        });
    }

    // Stores 4 x the rank, plus 2 if the progress is not the greatest, plus 1 if the candidate ends.
    KBEST_HOST_DEVICE void RankWithinProgress() const {
        const RankedCandidate* const sorted = arrays_.sorted;
        const auto isOutrankedBy = [sorted](int i, int j) {
            const bool isAsFar = sorted[j].progress >= sorted[i].progress;
            return isAsFar && j < i ? 1 : 0;
        };
        Team::Sum(count_, isOutrankedBy, [&](int i, int rank) {
            const RankedCandidate own = sorted[i];
            const int lags = own.progress == -*arrays_.minusBestProgress ? 0 : 2;
            arrays_.ranks[i] = own.progress < 0 ? kNoRank : 4 * rank + lags + (IsLast(own.word) ? 1 : 0);
        });
    }

    // Of the first `beams` candidates by rank, those that end become hypotheses. The first `beams` candidates
    // that do not end go on.
    KBEST_HOST_DEVICE void AssignRoles() const {
        const int* const ranks = arrays_.ranks;
        const auto comesAfter = [ranks](int i, int j) {
            const int isAhead = ranks[j] >> 1 < (ranks[i] >> 1) + (j < i ? 1 : 0) ? 1 : 0;
            return isAhead & (ranks[i] | ~ranks[j]);
        };
        Team::Sum(count_, comesAfter, [&](int i, int ahead) {
            const bool ends = (ranks[i] & 1) != 0;
            arrays_.roles[i] = ranks[i] == kNoRank || ahead >= s.beams ? kDropped : ends ? kEnds : kGoesOn;
        });
    }

    const Glossary& glossary_;
    int length_;
    int count_;
    AllocatorArrays arrays_;
};

}  // namespace kbest::search
