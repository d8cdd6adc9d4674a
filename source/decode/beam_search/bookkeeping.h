// What a search does for one sentence beside BeamStep, written once for the host and for kernels.
//
// A Team is the threads that share a sentence. All of them make each of these calls:
//   ForEach(n, f)                calls f(i) once for each i in [0, n)
//   ForEach(rows, columns, f)    likewise f(row, column)
//   Enumerate(n, wanted, f)      calls f(i, rank) for each wanted i, ranked in order, and returns their count
//   Sync()                       lets each thread see what the others wrote
// IsLeader() holds for one of them. Any may call Add(counter, n), which is atomic and returns the old count.
#pragma once

#include <kbest/host_device.h>

#include <cstdint>

#include "core/fault_sink.h"
#include "decode/beam_search/state.h"

struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace kbest::search {

enum class Task { Start, Advance };

// For every sentence, on the current device. It exists only in a build with CUDA.
void KeepBooksOnGpu(const State& state, Task task, const core::FaultSink& caller, CUstream_st* stream);

template <class Team>
class Bookkeeper {
public:
    KBEST_HOST_DEVICE Bookkeeper(const State& state, std::int64_t sentence)
        : s_(state), sentence_(sentence), firstRow_(sentence * state.beams), brief_(state.briefs[sentence]) {}

    // `caller` has the status that the step was given, if any.
    KBEST_HOST_DEVICE void Run(Task task, const core::FaultSink& caller) const {
        if (task == Task::Start) return Start();
        const int fault = Team::IsLeader() ? s_.stepStatus[sentence_] : 0;
        // Loaded before the flag is looked at, so that the waits overlap.
        const int length = s_.steps[sentence_] + 1;
        const int listed = s_.bestCounts[sentence_];
        if (s_.done[sentence_] == 0) Advance(length, listed);
        if (Team::IsLeader()) PassOn(fault, caller);
    }

private:
    KBEST_HOST_DEVICE void Start() const {
        const bool isDone = brief_.maxLength == 0;
        const int live = isDone ? 0 : 1;
        Team::ForEach(s_.beams, [&](int beam) {
            Publish(beam, {s_.startWords[sentence_], beam, beam < live ? 0.0F : kDead});
        });
        Team::ForEach(brief_.promptLength, [&](int place) {
            History(s_.history, 0)[place] = s_.prompts[std::int64_t{place} * s_.sentences + sentence_];
        });
        ClearNgramBans();
        if (s_.minLength > 0) SetBans(s_.bannedOrEndWords);
        Team::Sync();
        Constrain(0, live, s_.history);
        Record(0, 0, isDone);
        if (Team::IsLeader()) s_.status[sentence_] = s_.stepStatus[sentence_] = s_.sawPositive[sentence_] = 0;
    }

    // The first Sync separates every read of the last step's state from this step's writes to it.
    KBEST_HOST_DEVICE void Advance(int length, int listed) const {
        const int maxLength = brief_.maxLength;
        const int freeWord = UnscoredWord(length - 1);
        Link* const links = s_.links + s_.LinksAt(length, sentence_);

        const int ended = CollectEndings(freeWord, length, length == maxLength);
        const int survivors = length == maxLength ? 0 : CollectSurvivors(freeWord, links);
        ClearNgramBans();
        if (length + 1 == s_.minLength) SetBans(s_.bannedWords);
        Team::Sync();

        const int nowListed = ended > 0 ? MergeEndings(listed, ended) : listed;
        const bool isDone =
            survivors == 0 || (nowListed == s_.nBest && !MayEnterList(links[0].logProb, length));
        const int live = isDone ? 0 : survivors;
        Team::ForEach(s_.beams, [&](int beam) {
            Publish(beam, beam < live ? links[beam] : Link{s_.padWord, beam, kDead});
        });
        if (s_.historyWidth > 0) ExtendHistory(links, length, live);
        Constrain(length, live, s_.nextHistory);
        Record(length, nowListed, isDone);
        if (isDone && Team::IsLeader() && Team::Add(&s_.flags->unfinished, -1) == 1) s_.flags->allDone = 1;
    }

    // Hands what BeamStep found to the caller: in the step's status, or else by way of the flags.
    KBEST_HOST_DEVICE void PassOn(int fault, const core::FaultSink& caller) const {
        using core::Cause;
        if (caller.status != nullptr)
            caller.Settle(sentence_, fault != 0 ? Cause::kSearchLogit : Cause::kNone);
        if (fault == 0) return;
        s_.status[sentence_] = fault;
        s_.stepStatus[sentence_] = 0;
        if (caller.status == nullptr)
            core::RaiseTo(&s_.flags->unreported, core::FaultCode(sentence_, Cause::kSearchLogit));
    }

    // The word that every beam takes for nothing after `length` words, if there is one.
    [[nodiscard]] KBEST_HOST_DEVICE int UnscoredWord(int length) const {
        return s_.scoreForcedWords ? kNoWord : ForcedWord(length);
    }

    [[nodiscard]] KBEST_HOST_DEVICE int ForcedWord(int length) const {
        if (length < brief_.prefixLength) return s_.prefixes[std::int64_t{length} * s_.sentences + sentence_];
        return length + 1 == brief_.maxLength ? s_.forcedLastWord : kNoWord;
    }

    // The continuation of this rank in the list from `first`. A word that costs nothing keeps the beams in
    // their order.
    [[nodiscard]] KBEST_HOST_DEVICE Link Candidate(int first, int rank, int freeWord) const {
        if (freeWord != kNoWord)
            return {freeWord, rank, rank < s_.beams ? s_.scores[firstRow_ + rank] : kDead};
        const std::int64_t at = sentence_ * s_.candidates + first + rank;
        return {s_.candidateWords[at], s_.candidateParents[at], s_.candidateScores[at]};
    }

    [[nodiscard]] KBEST_HOST_DEVICE bool IsEndWord(int word) const {
        return s_.endWords != nullptr ? decode::HasWord(s_.endWords, word) : word == s_.onlyEndWord;
    }

    // Fills `fresh`. Its entries have one length, so they are in the order of their final scores too.
    [[nodiscard]] KBEST_HOST_DEVICE int CollectEndings(int freeWord, int length, bool isLastStep) const {
        const auto ends = [&](int rank) {
            const Link link = Candidate(0, rank, freeWord);
            return link.logProb > kDead && (isLastStep || IsEndWord(link.word));
        };
        return Team::Enumerate(s_.beams, ends, [&](int rank, int place) {
            const Link link = Candidate(0, rank, freeWord);
            s_.fresh[firstRow_ + place] = {link, length, link.logProb / Divisor(length)};
        });
    }

    [[nodiscard]] KBEST_HOST_DEVICE int CollectSurvivors(int freeWord, Link* links) const {
        const auto goesOn = [&](int rank) {
            const Link link = Candidate(s_.firstSurvivor, rank, freeWord);
            return link.logProb > kDead && !IsEndWord(link.word);
        };
        const int count = Team::Enumerate(s_.candidates - s_.firstSurvivor, goesOn, [&](int rank, int beam) {
            if (beam < s_.beams) links[beam] = Candidate(s_.firstSurvivor, rank, freeWord);
        });
        return count < s_.beams ? count : s_.beams;
    }

    // How many entries of a sorted list come before one with this score.
    KBEST_HOST_DEVICE static int CountAhead(const Ending* list, int size, float score, bool listWinsTies) {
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

    // Merges `fresh` into the n-best list, and returns the list's new size.
    [[nodiscard]] KBEST_HOST_DEVICE int MergeEndings(int listed, int ended) const {
        Ending* const best = s_.best + sentence_ * s_.nBest;
        Ending* const merged = s_.merged + sentence_ * s_.nBest;
        const Ending* const fresh = s_.fresh + firstRow_;
        Team::ForEach(listed + ended, [&](int i) {
            const bool isOld = i < listed;
            const Ending entry = isOld ? best[i] : fresh[i - listed];
            const int place = isOld ? i + CountAhead(fresh, ended, entry.score, false)
                                    : i - listed + CountAhead(best, listed, entry.score, true);
            if (place < s_.nBest) merged[place] = entry;
        });
        Team::Sync();
        const int size = listed + ended < s_.nBest ? listed + ended : s_.nBest;
        Team::ForEach(size, [&](int i) { best[i] = merged[i]; });
        Team::Sync();
        return size;
    }

    // Whether a beam with this log-probability could displace the last of a full list. More words only lower
    // it, and the divisors are monotone, so its best length is the next or the last, in floats as in reals.
    // That fails for a model whose log-probabilities have been seen above 0.
    [[nodiscard]] KBEST_HOST_DEVICE bool MayEnterList(float logProb, int length) const {
        const float worst = s_.best[(sentence_ + 1) * s_.nBest - 1].score;
        if (s_.outlook == Outlook::AnyLength) {
            const bool mayRise = s_.sawPositive[sentence_] != 0;
            return logProb / Divisor(length + 1) > worst || logProb / brief_.lastDivisor > worst || mayRise;
        }
        if (s_.outlook == Outlook::CurrentLength) return logProb / Divisor(length) > worst;
        return s_.outlook == Outlook::Unbounded;
    }

    [[nodiscard]] KBEST_HOST_DEVICE float Divisor(int length) const {
        return length == brief_.maxLength ? brief_.lastDivisor : s_.Divisor(length);
    }

    KBEST_HOST_DEVICE void Publish(int beam, const Link& link) const {
        const std::int64_t row = firstRow_ + beam;
        s_.scores[row] = link.logProb;
        s_.words.SetIndex(row, link.word);
        s_.parents.SetIndex(row, link.parent);
        s_.parentRows.SetIndex(row, static_cast<int>(firstRow_) + link.parent);
    }

    // Gives each live beam its parent's history and its own word, in both copies. Only `nextHistory` may be
    // read before another Sync.
    KBEST_HOST_DEVICE void ExtendHistory(const Link* links, int length, int live) const {
        const int width = brief_.promptLength + length;
        Team::ForEach(live, width, [&](int beam, int place) {
            const Link link = links[beam];
            History(s_.nextHistory, beam)[place] =
                place == width - 1 ? link.word : History(s_.history, link.parent)[place];
        });
        Team::Sync();
        Team::ForEach(live, width, [&](int beam, int place) {
            History(s_.history, beam)[place] = History(s_.nextHistory, beam)[place];
        });
    }

    // Writes what BeamStep must obey when it chooses the word after `length` words.
    KBEST_HOST_DEVICE void Constrain(int length, int live, int* history) const {
        const bool readsLogits = live > 0 && UnscoredWord(length) == kNoWord;
        if (Team::IsLeader()) s_.forced[sentence_] = readsLogits ? ForcedWord(length) : kNoWord;
        const int width = brief_.promptLength + length;
        Team::ForEach(s_.beams, [&](int beam) {
            s_.ignored[firstRow_ + beam] = !readsLogits || beam >= live;
            if (s_.historyWidth > 0) s_.historyCounts[firstRow_ + beam] = width;
        });
        if (s_.ngramSize == 0) return;
        Team::ForEach(live, width, [&](int beam, int place) {
            const int word = WordThatRepeats(History(history, beam), width, place);
            if (word != kNoWord)
                History(s_.ngramBans, beam)[Team::Add(s_.ngramBanCounts + firstRow_ + beam, 1)] = word;
        });
    }

    // A Sync must come between this and Constrain.
    KBEST_HOST_DEVICE void ClearNgramBans() const {
        if (s_.ngramSize > 0)
            Team::ForEach(s_.beams, [&](int beam) { s_.ngramBanCounts[firstRow_ + beam] = 0; });
    }

    // A null mask bans nothing.
    KBEST_HOST_DEVICE void SetBans(const MaskGroup* mask) const {
        MaskGroup* const own = s_.bansByLength + sentence_ * s_.MaskGroups();
        Team::ForEach(s_.MaskGroups(), [&](int group) { own[group] = mask != nullptr ? mask[group] : 0; });
    }

    // The word at `place`, if it follows the same n - 1 words that the history ends with.
    [[nodiscard]] KBEST_HOST_DEVICE int WordThatRepeats(const int* history, int width, int place) const {
        if (place < s_.ngramSize - 1) return kNoWord;
        for (int back = 1; back < s_.ngramSize; ++back) {
            if (history[place - back] != history[width - back]) return kNoWord;
        }
        return history[place];
    }

    KBEST_HOST_DEVICE void Record(int length, int listed, bool isDone) const {
        if (!Team::IsLeader()) return;
        s_.steps[sentence_] = length;
        s_.bestCounts[sentence_] = listed;
        s_.done[sentence_] = isDone;
    }

    [[nodiscard]] KBEST_HOST_DEVICE int* History(int* copy, int beam) const {
        return copy + (firstRow_ + beam) * s_.historyWidth;
    }

    const State& s_;
    std::int64_t sentence_;
    std::int64_t firstRow_;
    Brief brief_;
};

}  // namespace kbest::search
