// Reads a search from its device. Each function waits for the stream.
#pragma once

#include <optional>
#include <vector>

#include "decode/beam_search/options/setup.h"
#include "decode/beam_search/state/state.h"

namespace kbest::search {

// Throws BadData, once, for bad data that has not been reported: in any sentence, or in that of `slot`.
Flags ReadFlags(const Setup& setup, const State& state, std::optional<std::int64_t> slot = {});

// The hypotheses of `count` sentences from `first` on.
std::vector<std::vector<Hypothesis>> ReadResults(const Setup& setup, const State& state, std::int64_t first,
                                                 std::int64_t count);

}  // namespace kbest::search
