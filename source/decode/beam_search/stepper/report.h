// What a step tells the host about a sentence, and the ring in host memory that holds the last few reports.
#pragma once

#include <kbest/scratch_layout.h>

#include "decode/beam_search/state/state.h"
#include "decode/beam_search/stepper/stepper.h"

namespace kbest::search {

struct alignas(16) StepSummary {
    int length;
    int listed;  // hypotheses in the report
    int isDone;
    int fault;
};

struct Report {
    StepSummary* summary;
    Backpointer* beams;  // of this length; a dead one's log-probability is kDead
    NBestEntry* best;
};

// Each slot has a report for each of its last steps. A sentence that takes over a slot starts at its own
// first report. The steps of the sentence before it come earlier in the stream, so they cannot overwrite one.
class ReportRing {
public:
    // A layout with no memory measures it.
    ReportRing(const State& state, int nBest, detail::ScratchLayout& layout)
        : beams_(state.beams),
          nBest_(nBest),
          first_{layout.Take<StepSummary>(state.sentences * kSize),
                 layout.Take<Backpointer>(state.sentences * kSize * beams_),
                 layout.Take<NBestEntry>(state.sentences * kSize * nBest_)} {}

    // Of the step to `length` words.
    [[nodiscard]] KBEST_HOST_DEVICE Report At(std::int64_t slot, int length) const {
        const std::int64_t number = slot * kSize + length % static_cast<int>(kSize);
        return {first_.summary + number, first_.beams + number * beams_, first_.best + number * nBest_};
    }

    // Reports the step that the team has just taken. A Sync must come first.
    template <class Team>
    KBEST_HOST_DEVICE void Write(const Sentence& sentence, int length) const {
        const State& s = sentence.s;
        const std::int64_t slot = sentence.number;
        const Report report = At(slot, length);
        const int listed = s.bestCounts[slot] < nBest_ ? s.bestCounts[slot] : nBest_;
        if (Team::IsLeader()) *report.summary = {length, listed, s.done[slot], s.status[slot]};
        Team::ForEach(beams_, [&](int beam) {
            const bool isLive = s.scores[sentence.firstRow + beam] > kDead;
            report.beams[beam] =
                isLive ? sentence.Backpointers(length)[beam] : Backpointer{kNoWord, beam, kDead};
        });
        Team::ForEach(listed, [&](int rank) { report.best[rank] = s.best[slot * s.nBest + rank]; });
    }

private:
    static constexpr std::int64_t kSize = kMostUnreadSteps + 1;

    int beams_;
    int nBest_;
    Report first_;
};

}  // namespace kbest::search
