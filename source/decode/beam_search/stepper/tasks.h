// What a Stepper's step runs on the device before and after BeamStep, by core::ForEachTeam.
#pragma once

#include "decode/beam_search/step/bookkeeping.h"
#include "decode/beam_search/stepper/report.h"
#include "decode/sample/penalties.h"

namespace kbest::search {

// A task for each row. It writes the repetition penalty into the logits, so that BeamStep normalises after
// it.
struct PenaliseRepeats {
    core::Table logits;
    const int* slots;
    int beams;
    const int* ignored;  // these two are the state's
    const WordSpan* historySpans;
    float penalty;
    // [places, beams], for a penalty on log-probabilities, and else null. A log-probability is a logit less a
    // number that the whole row shares, so that number is taken off before the penalty and put back after it.
    const beam::Normaliser* normalisers;
    core::Table penalised;  // a row of scratch for each task, as long as the longest history

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t task) const {
        const std::int64_t place = task / beams;
        const std::int64_t beam = task % beams;
        const std::int64_t slot = slots[place];
        if (slot < 0 || ignored[slot * beams + beam] != 0) return;
        const beam::Normaliser shift = normalisers != nullptr ? normalisers[task] : beam::Normaliser{};
        if (!sampling::IsFinite(shift.maximum)) return;  // the row is bad data or all -inf, and stays so

        // A word may occur twice, so all are read before any is written.
        const WordSpan history = historySpans[slot * beams + beam];
        const core::Row row = logits(place, beam);
        Team::ForEach(history.count, [&](int i) {
            if (history.words[i] < 0) return;  // a prompt's word outside the shortlist
            const float before = (core::FloatAt(row, history.words[i]) - shift.maximum) - shift.logSum;
            const float after = sampling::WithRepetitionPenalty(before, penalty);
            penalised(task).At<float>(i) = (after + shift.logSum) + shift.maximum;
        });
        Team::Sync();
        Team::ForEach(history.count, [&](int i) {
            if (history.words[i] >= 0) core::SetFloat(row, history.words[i], penalised(task).At<float>(i));
        });
    }
};

// A task for each place: its sentence's bookkeeping, and then its report.
struct AdvanceAndReport {
    State state;
    const int* slots;
    core::Table logits;
    ReportRing reports;
    // With sampling, for each place: the word that was drawn, and the normaliser of its row. Else null.
    const int* drawn;
    const beam::Normaliser* normalisers;

    template <class Team>
    KBEST_HOST_DEVICE void Run(std::int64_t place) const {
        const int slot = slots[place];
        if (slot < 0) return;
        // Loaded before the flag is looked at, so that the loads' latencies overlap.
        const Sentence sentence(state, slot);
        const int length = state.steps[slot] + 1;
        if (state.done[slot] != 0) return;
        if (drawn != nullptr) TakeDrawnWord<Team>(sentence, place);
        Bookkeeper<Team>(sentence).Advance(static_cast<int>(place), false, {logits(place), {}, {}}, {});
        Team::Sync();
        reports.Write<Team>(sentence, length);
    }

private:
    // Makes the drawn word the only candidate. A row that BeamStep found dead or did not read has no draw.
    template <class Team>
    KBEST_HOST_DEVICE void TakeDrawnWord(const Sentence& sentence, std::int64_t place) const {
        const std::int64_t slot = sentence.number;
        const std::int64_t first = slot * state.candidates;
        Team::ForEach(state.candidates, [&](int i) {
            float& score = state.candidateScores[first + i];
            if (i > 0 || score == kDead || state.ignored[slot] != 0) {
                score = kDead;
                return;
            }
            state.candidateWords[first] = drawn[place];
            score = beam::ScoreOf(core::FloatAt(logits(place), drawn[place]), normalisers[place], 1, 1,
                                  state.stepScores[slot]);
        });
        Team::Sync();
    }
};

}  // namespace kbest::search
