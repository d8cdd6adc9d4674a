// What the host knows of one sentence from its reports so far.
#pragma once

#include <algorithm>
#include <vector>

#include "decode/beam_search/results/trail.h"
#include "decode/beam_search/stepper/report.h"

namespace kbest::search {

class Progress {
public:
    explicit Progress(int beams) : beams_(beams) {}

    // For a new sentence. The memory is kept.
    void Restart(bool isDone) {
        summary_ = {.length = 0, .listed = 0, .isDone = isDone ? 1 : 0, .fault = kFaultNone};
        backpointers_.clear();
        best_.clear();
    }

    void Add(const Report& report) {
        summary_ = *report.summary;
        backpointers_.insert(backpointers_.end(), report.beams, report.beams + beams_);
        best_.assign(report.best, report.best + (Fault() == kFaultNone ? summary_.listed : 0));
    }

    [[nodiscard]] int Length() const { return summary_.length; }
    [[nodiscard]] FaultKind Fault() const { return static_cast<FaultKind>(summary_.fault); }
    [[nodiscard]] bool IsDone() const { return summary_.isDone != 0 || Fault() != kFaultNone; }

    [[nodiscard]] std::vector<Hypothesis> Hypotheses(const Setup& setup) const {
        std::vector<Hypothesis> hypotheses;
        hypotheses.reserve(best_.size());
        for (const NBestEntry& ending : best_) hypotheses.push_back(Trace(setup, GetTrail(), ending));
        return hypotheses;
    }

    [[nodiscard]] Phrase SettledWords(const Setup& setup, std::int64_t first) const {
        const int settled = SettledLength();
        if (first >= settled) return {};
        Phrase words(settled - first);
        const Trail trail = GetTrail();
        const Backpointer last = IsDone() ? best_[0].last : trail.At(Length(), 0);
        trail.Follow(last, IsDone() ? settled : Length(), static_cast<int>(first),
                     [&](int place, const Backpointer& link) {
                         if (place < settled) words[place - first] = setup.FullWord(link.word);
                     });
        return words;
    }

private:
    [[nodiscard]] Trail GetTrail() const { return {backpointers_.data(), beams_}; }

    [[nodiscard]] int SettledLength() const {
        if (IsDone()) return best_.empty() ? 0 : best_[0].length;
        if (Length() == 0) return 0;
        const Trail trail = GetTrail();
        int settled = best_.empty() ? Length() : trail.SharedWithEnding(best_[0], Length());
        for (int beam = 1; beam < beams_ && trail.At(Length(), beam).logProb > kDead; ++beam)
            settled = std::min(settled, trail.SharedWithBeam(beam, Length()));
        return settled;
    }

    int beams_;
    StepSummary summary_{.length = 0, .listed = 0, .isDone = 1, .fault = kFaultNone};
    std::vector<Backpointer> backpointers_;  // [length, beams]
    std::vector<NBestEntry> best_;           // none after bad data
};

}  // namespace kbest::search
