// One sentence's part in a step: it turns BeamStep's candidates into hypotheses and new beams, and prepares
// the next step's inputs.
#pragma once

#include "core/fault_sink.h"
#include "core/numbers.h"
#include "decode/beam_search/caches/tracker.h"
#include "decode/beam_search/constraints/bans.h"
#include "decode/beam_search/constraints/beam_allocator.h"
#include "decode/beam_search/results/n_best_list.h"

namespace kbest::search {

template <class Team>
class Bookkeeper : Sentence {
public:
    KBEST_HOST_DEVICE Bookkeeper(const State& state, std::int64_t slot) : Sentence(state, slot) {}
    KBEST_HOST_DEVICE explicit Bookkeeper(const Sentence& sentence) : Sentence(sentence) {}

    // Puts the sentence before its first step.
    KBEST_HOST_DEVICE void Start() const {
        const int live = limits.maxLength > 0 ? 1 : 0;
        Team::ForEach(s.beams, [&](int beam) {
            Publish(beam, limits.startWord, beam, beam < live ? 0.0F : kDead);
            s.queries[firstRow + beam] = {};
        });
        CacheTracker<Team>(*this).Start();
        const Bans<Team> bans(*this);
        bans.StartHistory();
        bans.ResetLists();
        bans.FillMasks(0);
        Team::Sync();
        Constrain(0, live);
        Record(0, 0, live == 0);
        if (Team::IsLeader())
            s.status[number] = s.unreported[number] = s.stepStatus[number] = s.sawPositive[number] = 0;
    }

    // Before BeamStep: ends the flagged beams, and gives the others their additions. Either may be absent.
    KBEST_HOST_DEVICE void Adjust(const core::Row& ended, const core::Row& additions) const {
        if (s.done[number] != 0) return;
        if (ended.data != nullptr) EndBeams(ended);
        Team::ForEach(s.beams, [&](int beam) {
            const std::int64_t row = firstRow + beam;
            if (s.scores[row] == kDead) return;
            const bool goesOn = ended.data == nullptr || ended.Get(beam) == 0;
            const float addition = goesOn && additions.data != nullptr ? core::NumberAt(additions, beam) : 0;
            const bool isGood = addition <= s.maxAddition && addition < INFINITY;
            if (!isGood) core::RaiseTo<int>(s.stepStatus + number, kFaultSetting);
            s.stepScores[row] = goesOn && isGood ? s.stepScores[row] + addition : kDead;
            if (s.stepScores[row] == kDead) s.ignored[row] = 1;
        });
    }

    // After BeamStep. `place` is as in State::places, and `caller` has the step's status, if any.
    KBEST_HOST_DEVICE void Advance(int place, bool wasAdjusted, const FirstBeamInputs& inputs,
                                   const core::FaultSink& caller) const {
        const int fault = Team::IsLeader() ? s.stepStatus[number] : 0;
        // Loaded before the flag is looked at, so that the loads' latencies overlap.
        const int length = s.steps[number] + 1;
        const int listed = s.bestCounts[number];
        const ReorderRecord reorders = CacheTracker<Team>(*this).Record();
        const bool takesStep = s.done[number] == 0 && place >= 0;
        if (place < 0) Team::ForEach(s.beams, [&](int beam) { PublishParent(beam, beam); });
        if (takesStep) TakeStep(length, listed, wasAdjusted, inputs);
        if (!Team::IsLeader()) return;
        CacheTracker<Team>(*this).EndCalls(reorders, length - 1, takesStep);
        ReportFault(place == kBadSlots ? kFaultIndex : fault, caller);
    }

private:
    // BeamStep's continuations, with the interface of a BeamAllocator.
    struct ByScore {
        const Sentence& sentence;
        bool isLastStep;

        [[nodiscard]] KBEST_HOST_DEVICE int EndingCount() const { return sentence.s.beams; }
        [[nodiscard]] KBEST_HOST_DEVICE int SurvivorCount() const {
            return isLastStep ? 0 : sentence.s.candidates - sentence.s.firstSurvivor;
        }
        [[nodiscard]] KBEST_HOST_DEVICE Backpointer EndingAt(int i) const { return sentence.Candidate(i); }
        [[nodiscard]] KBEST_HOST_DEVICE Backpointer SurvivorAt(int i) const {
            return sentence.Candidate(sentence.s.firstSurvivor + i);
        }
        [[nodiscard]] KBEST_HOST_DEVICE bool Ends(int i) const {
            const Backpointer link = EndingAt(i);
            return link.logProb > kDead && (isLastStep || sentence.s.IsEndWord(link.word));
        }
        [[nodiscard]] KBEST_HOST_DEVICE bool GoesOn(int i) const {
            const Backpointer link = SurvivorAt(i);
            return link.logProb > kDead && !sentence.s.IsEndWord(link.word);
        }
    };

    struct Counts {
        int ended;
        int survivors;
    };

    // The Sync after Collect separates every read of the last step's state from this step's writes to it.
    KBEST_HOST_DEVICE void TakeStep(int length, int listed, bool wasAdjusted,
                                    const FirstBeamInputs& inputs) const {
        const Bans<Team> bans(*this);
        const NBestList<Team> best(*this);
        const CacheTracker<Team> caches(*this);
        if (const int word = UnscoredWord(length - 1); word != kNoWord) ListUnscored(word, wasAdjusted);
        const Counts counts = limits.terms > 0 ? Collect(BeamAllocator<Team>(*this, length, inputs), length)
                                               : Collect(ByScore{*this, length == limits.maxLength}, length);
        bans.ClearLists();
        if (length + 1 == limits.minLength) bans.FillMasks(length);
        Team::Sync();

        const int nowListed = best.Merge(listed, counts.ended);
        const Backpointer* const backpointers = Backpointers(length);
        const bool isDone = counts.survivors == 0 ||
                            (nowListed == s.nBest && !best.MayEnter(backpointers[0].logProb, length));
        const int live = isDone ? 0 : counts.survivors;
        Team::ForEach(s.beams, [&](int beam) {
            const Backpointer link = beam < live ? backpointers[beam] : Backpointer{kNoWord, beam, kDead};
            Publish(beam, beam < live ? s.FullWord(link.word) : s.padWord, link.parent, link.logProb);
            caches.RecordParent(length, beam, link.parent);
        });
        caches.UpdateSharedSteps(length, live);
        bans.ExtendHistory(length, live);
        Constrain(length, live);
        Record(length, nowListed, isDone);
        if (isDone && Team::IsLeader() && Team::Add(&s.flags->unfinished, -1) == 1) s.flags->allDone = 1;
    }

    // Adds the continuations that end to the new hypotheses, and stores those that go on as the new beams.
    template <class Continuations>
    [[nodiscard]] KBEST_HOST_DEVICE Counts Collect(const Continuations& all, int length) const {
        const int ended = Team::Enumerate(
            all.EndingCount(), [&](int i) { return all.Ends(i); },
            [&](int i, int place) { NBestList<Team>(*this).Note(place, all.EndingAt(i), length); });
        const int survivors = Team::Enumerate(
            all.SurvivorCount(), [&](int i) { return all.GoesOn(i); },
            [&](int i, int beam) {
                if (beam < s.beams) Backpointers(length)[beam] = all.SurvivorAt(i);
            });
        return {ended, survivors < s.beams ? survivors : s.beams};
    }

    // Replaces BeamStep's continuations by an unscored forced word. Only additions reorder the beams.
    KBEST_HOST_DEVICE void ListUnscored(int word, bool wasAdjusted) const {
        const float* const scores = s.stepScores + firstRow;
        Team::ForEach(s.candidates, [&](int i) {
            const int beam = i < s.firstSurvivor ? i : i - s.firstSurvivor;
            const float score = beam < s.beams ? scores[beam] : kDead;
            int rank = beam;
            for (int other = 0; wasAdjusted && beam < s.beams && other < s.beams; ++other)
                rank += other < beam ? (scores[other] < score ? -1 : 0) : (scores[other] > score ? 1 : 0);
            const std::int64_t at = number * s.candidates + (i - beam) + rank;
            s.candidateWords[at] = word;
            s.candidateParents[at] = beam;
            s.candidateScores[at] = score;
        });
        Team::Sync();
    }

    KBEST_HOST_DEVICE void EndBeams(const core::Row& ended) const {
        const NBestList<Team> best(*this);
        const int length = s.steps[number];
        const int listed = s.bestCounts[number];
        const auto isHypothesis = [&](int beam) {
            if (ended.Get(beam) == 0 || s.scores[firstRow + beam] == kDead) return false;
            if (length < limits.prefixLength) return false;
            return limits.terms == 0 || Terms<Team>(*this).ProgressWith(length, beam, kNoWord) == kComplete;
        };
        const int count = Team::Enumerate(s.beams, isHypothesis, [&](int beam, int place) {
            best.Note(place, length > 0 ? Backpointers(length)[beam] : Backpointer{kNoWord, 0, 0}, length);
        });
        Team::Sync();
        const int nowListed = best.Merge(listed, count);
        if (Team::IsLeader()) s.bestCounts[number] = nowListed;
    }

    // Hands a fault to the caller: in the step's status, or else by way of the flags.
    KBEST_HOST_DEVICE void ReportFault(int fault, const core::FaultSink& caller) const {
        using core::Cause;
        const Cause cause = fault == kFaultNone    ? Cause::kNone
                            : fault == kFaultIndex ? Cause::kSearchSlot
                            : fault == kFaultScore ? Cause::kSearchLogit
                                                   : Cause::kSearchAddition;
        if (caller.status != nullptr) caller.Settle(number, cause);
        if (fault == kFaultNone) return;
        if (cause != Cause::kSearchSlot) s.status[number] = fault;  // bad slots did the sentence no harm
        s.stepStatus[number] = 0;
        if (caller.status != nullptr) return;
        // Status() also shows this fault, but nothing else would tell of wrong caches.
        if (s.unreported[number] < static_cast<int>(Cause::kReorderSkipped))
            s.unreported[number] = static_cast<int>(cause);
        core::RaiseTo(&s.flags->mayHaveUnreported, 1);
    }

    // The forced word that every beam takes with no score after `length` words, if there is one.
    [[nodiscard]] KBEST_HOST_DEVICE int UnscoredWord(int length) const {
        return s.scoreForcedWords ? kNoWord : ForcedWord(length);
    }

    [[nodiscard]] KBEST_HOST_DEVICE int ForcedWord(int length) const {
        if (length < limits.prefixLength) return rules.prefix[length];
        return length + 1 == limits.maxLength ? s.forcedLastWord : kNoWord;
    }

    KBEST_HOST_DEVICE void Publish(int beam, int word, int parent, float logProb) const {
        s.scores[firstRow + beam] = logProb;
        s.stepScores[firstRow + beam] = logProb + s.wordReward;
        s.words.SetIndex(firstRow + beam, word);
        PublishParent(beam, parent);
    }

    KBEST_HOST_DEVICE void PublishParent(int beam, int parent) const {
        s.parents.SetIndex(firstRow + beam, parent);
        s.parentRows.SetIndex(firstRow + beam, firstRow + parent);
    }

    // Writes what BeamStep must obey when it chooses the word after `length` words.
    KBEST_HOST_DEVICE void Constrain(int length, int live) const {
        const int reading = UnscoredWord(length) == kNoWord ? live : 0;
        if (Team::IsLeader()) s.forced[number] = reading > 0 ? ForcedWord(length) : kNoWord;
        Team::ForEach(s.beams, [&](int beam) { s.ignored[firstRow + beam] = beam >= reading; });
        Bans<Team>(*this).List(length, live);
        if (limits.terms > 0) Terms<Team>(*this).Follow(length, live, reading);
    }

    KBEST_HOST_DEVICE void Record(int length, int listed, bool isDone) const {
        if (!Team::IsLeader()) return;
        s.steps[number] = length;
        s.bestCounts[number] = listed;
        s.done[number] = isDone;
    }
};

}  // namespace kbest::search
