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
    [[nodiscard]] StepEntry EntryOf(Sentence& sentence, int steps) const;

    // Enqueues a copy to the device, unless it has these already.
    void Set(Round& round, std::vector<StepEntry> entries);
    [[nodiscard]] int Count() const { return static_cast<int>(entries_.size()); }

    struct Output {
        Hidden hidden;
        const int* slots;  // of the entries, in scratch
    };
    // Runs the decoder on each beam's last word. On a GPU, the work suits any entries of the same count, so
    // that it can be recorded.
    Output Run(core::Stages& stages, const search::Beams& search) const;

private:
    const Site& site_;
    int beams_;
    std::vector<StepEntry> entries_;
    XTensor deviceEntries_;
};

}  // namespace kbest::transformer
