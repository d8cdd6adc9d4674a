// The checks of a Generator's limits and requests. Each throws InvalidArgument, and none touches the device.
#pragma once

#include <kbest/generator.h>

#include <span>

#include "decode/beam_search/stepper/stepper.h"
#include "transformer/model/weights.h"

namespace kbest::transformer {

inline constexpr const char* kGenerator = "Generator";

// With the defaults filled in.
GeneratorOptions CheckedLimits(const Weights& model, GeneratorOptions limits);

// Also gives each request a prompt, and a maximum length that fits the decoder's positions. Messages name a
// sentence by its index if they `areNumbered`.
void CheckRequests(const Weights& model, const GeneratorOptions& limits, const SearchSettings& settings,
                   std::span<Request> requests, bool areNumbered);

// The size of a batch that has room for this request, and for most others.
search::Capacity CapacityFor(const Weights& model, const GeneratorOptions& limits,
                             const SearchSettings& settings, const Request& request);

// The request as the search sees it.
BeamSearchSentence RulesOf(const Request& request);

}  // namespace kbest::transformer
