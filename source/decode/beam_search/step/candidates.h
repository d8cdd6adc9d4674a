// The stages of a step that BeamSearch and the Stepper share: BeamStep, on the search's state.
#pragma once

#include "decode/beam_search/search.h"

namespace kbest::search {

// Rows that follow one another, as sentences of `beams` rows each.
inline core::Table InGroupsOf(std::int64_t beams, core::Table rows) {
    rows.strides.inner = rows.strides.outer;
    rows.strides.outer *= beams;
    return rows;
}

// The BeamStep for the logits of `count` sentences. Unless those are all the search's in order, the caller
// adds their slots.
beam::Problem ProblemOf(const Search& search, const core::Table& logits, std::int64_t count);

// Writes those sentences' candidates to the state.
void FindCandidates(core::Stages& stages, const State& state, const beam::Problem& problem);

// The threads that one sentence's bookkeeping keeps busy.
std::int64_t BookkeepingWork(const Search& search);

}  // namespace kbest::search
