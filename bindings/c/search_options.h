// BeamSearch's C structs as C++ values. Null gives the defaults.
#pragma once

#include <kbest/beam_search.h>
#include <kbest/c_beam_search.h>

#include "arguments.h"

namespace kbest::capi {

BeamSearchOptions Convert(Arguments& arguments, const kbest_search_options* given, const Context& context);
BeamSearchSentence Convert(Arguments& arguments, const kbest_search_sentence* given);
BeamSearchBatch Convert(Arguments& arguments, const kbest_search_batch* given, std::int64_t sentences);
BeamSearchStep Convert(Arguments& arguments, const kbest_search_step_options* given);
ReorderOptions Convert(Arguments& arguments, const kbest_reorder_options* given);

}  // namespace kbest::capi
