// The work of a search on its device. The device is current, and the calls are checked.
#pragma once

#include "core/stages.h"
#include "decode/beam_search/setup.h"
#include "decode/beam_search/storage.h"

namespace kbest::search {

// Puts every sentence before its first step.
void Start(const Setup& setup, const State& state);

// BeamStep, then the bookkeeping that also prepares the next one.
void Step(core::Stages& stages, const Setup& setup, const Storage& storage, const XTensor& logits);

}  // namespace kbest::search
