// A Stepper's checked settings, as the options of the search behind it.
#pragma once

#include <optional>

#include "decode/beam_search/options/setup.h"
#include "decode/beam_search/state/state.h"
#include "decode/beam_search/stepper/stepper.h"
#include "decode/sample/problem.h"

namespace kbest::search {

// Each check throws InvalidArgument, whose message names no operator. None touches a device.
struct StepperPlan {
    static StepperPlan Of(const SearchSettings& settings, std::int64_t vocabulary, const Capacity& capacity);

    void Check(const BeamSearchSentence& sentence) const;

    Setup setup;                            // for the CPU
    State sizes;                            // with no memory
    int nBest;                              // how many hypotheses the caller gets. The search may keep more
    std::optional<sampling::Problem> draw;  // with sampling: its filters
};

}  // namespace kbest::search
