// Which of a term's alternatives a search follows.
#pragma once

#include <vector>

#include "decode/beam_search/options/setup.h"

namespace kbest::search {

// Appends those that the sentence's rules let a hypothesis hold, or all if there is none. A beam earns credit
// for starting a phrase, so one that can never be finished would draw the beams away from the others.
void AddPossibleAlternatives(const Setup& setup, const BeamSearchSentence& sentence, const Term& term,
                             std::vector<const Phrase*>& phrases);

}  // namespace kbest::search
