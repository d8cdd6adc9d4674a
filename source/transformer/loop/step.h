// One step of the decoder over the beams of some sentences, whoever chooses their words.
#pragma once

#include "transformer/forward/forward.h"
#include "transformer/loop/device_tasks.h"
#include "transformer/loop/round.h"

namespace kbest::transformer {

// The sentences of the next step, on the host and on the device.
class StepList {
public:
    StepList(const Site& site, std::int64_t slots, int beams);

    // The entry of a sentence that has taken so many steps. Its cache grows if the next one needs that.
    [[nodiscard]] StepEntry EntryOf(Sentence& sentence, int steps);

    // Enqueues a copy to the device, unless it has these already.
    void Set(Round& round, std::vector<StepEntry> entries);
    [[nodiscard]] int Count() const { return static_cast<int>(entries_.size()); }

    // Steps of one size can share a recording.
    struct Size {
        int entries;
        int longestSpan;  // no row attends to more positions

        auto operator<=>(const Size&) const = default;
    };
    [[nodiscard]] Size GetSize() const { return {Count(), longestSpan_}; }

    struct Output {
        Hidden hidden;
        const int* slots;  // of the entries, in scratch
    };
    // Runs the decoder on each beam's last word. On a GPU, the work suits any entries of the same size, so
    // that it can be recorded.
    Output Run(core::Stages& stages, const search::Beams& search) const;

private:
    const Site& site_;
    int beams_;
    std::vector<StepEntry> entries_;
    int longestSpan_ = 0;
    int listedSpan_ = 0;  // the longest since the last Set
    XTensor deviceEntries_;
};

}  // namespace kbest::transformer
