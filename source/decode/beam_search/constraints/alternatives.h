// Drops the alternatives of a term that a search's options rule out. credits.h deals with what the host
// cannot know.
#pragma once

#include <vector>

#include "decode/beam_search/options/setup.h"

namespace kbest::search {

// Appends the alternatives that a hypothesis may hold, or if there is none, all that are in the shortlist.
void AddPossibleAlternatives(const Setup& setup, const BeamSearchSentence& sentence, const Term& term,
                             std::vector<const Phrase*>& phrases);

}  // namespace kbest::search
