// A search for a loop that owns its logits and never waits for a step: the Generator's.
//
// Each step also leaves a report of every sentence in host memory. So the host can enqueue the next steps
// first, and read what this one found once it has run.
#pragma once

#include <kbest/beam_search.h>
#include <kbest/search_settings.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/stages.h"

namespace kbest::search {

// A sentence may take this many steps past the last one whose report was read.
inline constexpr int kMostUnreadSteps = 3;

// What a model needs for the next step, on the device.
struct Beams {
    const int* words;    // [slots, beams], as ids of the full vocabulary
    const int* parents;  // [slots, beams]
    const int* steps;    // [slots]
};

// How large a Stepper is.
struct Capacity {
    std::int64_t slots = 1;
    std::int64_t maxLength = 1;
    std::int64_t maxPromptLength = 1;
};

// The checks that a Stepper would make, with no device. `vocabulary` is the model's, and every word must be
// in it. Each check throws InvalidArgument, whose message names no operator, so the caller adds its own.
class Checker {
public:
    Checker(const SearchSettings& settings, std::int64_t vocabulary, const Capacity& capacity);
    ~Checker();

    void Check(const BeamSearchSentence& sentence) const;

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

class Stepper {
public:
    // It waits for the stream, and every slot starts as done. All of its work goes to the context's stream.
    // With sampling, each sentence is one draw, so settings.nBest is not looked at.
    Stepper(const SearchSettings& settings, std::int64_t vocabulary, const Capacity& capacity, int devID,
            const Context& context);
    ~Stepper();  // The caller has waited for the stream.

    [[nodiscard]] Beams GetBeams() const;

    // Gives a slot a new sentence, once before each StartAdmitted. Returns whether that changed the work that
    // Step enqueues, so that a prepared or recorded step is out of date.
    bool Admit(int slot, const BeamSearchSentence& sentence, std::uint64_t seed);
    // Starts those sentences with one launch, and does not wait. Keep what it returns until that has run.
    [[nodiscard]] std::shared_ptr<void> StartAdmitted();

    // A stage, which can be recorded and allocates only scratch. `slots` is on the device, and names a
    // different sentence or -1 for each of `count` groups. Its time depends on `count`, not on the capacity.
    // `logits` has count x beams `outer` rows of dense items, one for each word of the shortlist or else of
    // the vocabulary. The step may overwrite them, in their own type. A sentence that is done stays as it is.
    void Step(core::Stages& stages, const core::Table& logits, const int* slots, int count);

    // Reads the report of the sentence's next step, which must have run. Returns whether it is now done.
    // Bad data ends it too, and leaves it no hypothesis. Once it is done, this reads nothing.
    bool ReadStep(int slot);
    // These three tell what the reports so far say.
    [[nodiscard]] FaultKind Fault(int slot) const;
    [[nodiscard]] std::vector<Hypothesis> Hypotheses(int slot) const;
    // The words that the best hypothesis is sure to begin with, from the one at `first` on.
    [[nodiscard]] Phrase SettledWords(int slot, std::int64_t first) const;

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace kbest::search
