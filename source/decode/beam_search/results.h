// Reads a search from its device. Each function waits for the stream.
#pragma once

#include <optional>
#include <vector>

#include "decode/beam_search/setup.h"
#include "decode/beam_search/state.h"

namespace kbest::search {

// Throws BadData, once, if the caller is yet to hear of some: in any sentence, or in that of `slot`.
Flags ReadFlags(const Setup& setup, const State& state, std::optional<std::int64_t> slot = {});

// Of `count` sentences from `first` on.
std::vector<std::vector<Hypothesis>> ReadResults(const Setup& setup, const State& state, std::int64_t first,
                                                 std::int64_t count);

}  // namespace kbest::search
