// A sentence's list of its best hypotheses, and whether a live beam may still enter it.
#pragma once

#include "decode/beam_search/state/state.h"

namespace kbest::search {

template <class Team>
class NBestList : Sentence {
public:
    KBEST_HOST_DEVICE explicit NBestList(const Sentence& sentence) : Sentence(sentence) {}

    // Notes a new hypothesis for Merge. Those of one step have one length, and come best first.
    KBEST_HOST_DEVICE void Note(int place, const Backpointer& last, int length) const {
        s.newEntries[firstRow + place] = {last, length, last.logProb / Divisor(length)};
    }

    // Merges those that were noted before a Sync into the list, and returns the list's new size.
    [[nodiscard]] KBEST_HOST_DEVICE int Merge(int listed, int ended) const {
        if (ended == 0) return listed;
        NBestEntry* const best = s.best + number * s.nBest;
        NBestEntry* const merged = s.merged + number * s.nBest;
        const NBestEntry* const newEntries = s.newEntries + firstRow;
        Team::ForEach(listed + ended, [&](int i) {
            const bool isOld = i < listed;
            const NBestEntry entry = isOld ? best[i] : newEntries[i - listed];
            const int place = isOld ? i + CountAhead(newEntries, ended, entry.score, false)
                                    : i - listed + CountAhead(best, listed, entry.score, true);
            if (place < s.nBest) merged[place] = entry;
        });
        Team::Sync();
        const int size = listed + ended < s.nBest ? listed + ended : s.nBest;
        Team::ForEach(size, [&](int i) { best[i] = merged[i]; });
        Team::Sync();
        return size;
    }

    // Whether a beam with this log-probability could displace the last of a full list.
    [[nodiscard]] KBEST_HOST_DEVICE bool MayEnter(float logProb, int length) const {
        const float worst = s.best[(number + 1) * s.nBest - 1].score;
        if (s.scoreBound == ScoreBound::CurrentLength) return logProb / Divisor(length) > worst;
        if (s.scoreBound != ScoreBound::AnyLength) return s.scoreBound == ScoreBound::Unbounded;
        return s.sawPositive[number] != 0 || MayBeatAtSomeLength(logProb, length, worst);
    }

private:
    // How many entries of a sorted list come before one with this score.
    KBEST_HOST_DEVICE static int CountAhead(const NBestEntry* list, int size, float score,
                                            bool listWinsTies) {
        int low = 0;
        while (low < size) {
            const int middle = low + (size - low) / 2;
            if (list[middle].score > score || (listWinsTies && list[middle].score == score)) {
                low = middle + 1;
            } else {
                size = middle;
            }
        }
        return low;
    }

    // A word raises a log-probability by at most `gain`, and the divisors are monotone. So over a range of
    // lengths, no score is above the highest log-probability over the divisor at one end or the other. With a
    // gain, ranges that double keep this bound close. The caller may end a beam at its present length.
    [[nodiscard]] KBEST_HOST_DEVICE bool MayBeatAtSomeLength(float logProb, int length, float worst) const {
        const float gain = fmaxf(s.wordReward, 0) + s.maxAddition;
        if (gain == 0) return logProb / Divisor(length) > worst || logProb / limits.lastDivisor > worst;
        for (int from = length, more = 1; from < limits.maxLength; more *= 2) {
            const int to = limits.maxLength - length > more ? length + more : limits.maxLength;
            const auto words = static_cast<float>(to - length);
            const float rounding = (fabsf(logProb) + gain * words) * words * 0x1p-21F;
            const float highest = logProb + gain * words + rounding;
            if (highest / Divisor(from) > worst || highest / Divisor(to) > worst) return true;
            from = to;
        }
        return false;
    }
};

}  // namespace kbest::search
