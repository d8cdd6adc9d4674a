// The keyword options of BeamSearch's calls.
#pragma once

#include <kbest/beam_search.h>

#include <optional>
#include <vector>

#include "search_kinds.h"

namespace kbest::python {

inline constexpr const char* kSearch = "BeamSearch";

struct BatchOptions : BeamSearchBatch {
    AllOrEach<Words> tokenBans;
    AllOrEach<std::vector<Phrase>> sequenceBans;

    // Gives each of so many sentences its bans.
    [[nodiscard]] BeamSearchBatch ForReset(std::int64_t sentences) const;
};

// The constructor takes a batch's options among the search's own.
struct SearchOptions : BeamSearchOptions, BatchOptions {
    std::optional<std::int64_t> promptRoom;

    // Bans for all sentences become the search's, and so outlast a reset.
    void Settle();
};

// Fills the tables of Fields for these two, BeamSearchSentence, BeamSearchStep and ReorderOptions.
void DescribeSearch(nb::module_& module);

}  // namespace kbest::python
