// The checks of limits and requests. Each throws InvalidArgument, and none touches the device.
#pragma once

#include <kbest/generator.h>

#include <span>

#include "decode/beam_search/stepper/stepper.h"
#include "transformer/model/weights.h"

namespace kbest::transformer {

inline constexpr const char* kGenerator = "Generator";
inline constexpr const char* kDecoder = "Decoder";

inline std::int64_t SourceLength(const Request& request) {
    return request.encodedSource != nullptr ? request.encodedSource->dimSize[0] : std::ssize(request.source);
}

// The part of a checked request's prompt that the decoder reads.
inline std::span<const std::int64_t> UnpaddedPrompt(const Request& request) {
    return std::span(request.prompt).subspan(request.promptPadding);
}

// With the defaults filled in.
GeneratorOptions CheckedLimits(const Weights& model, GeneratorOptions limits);

// Also gives each request a prompt, and a maximum length that fits the decoder's positions. Messages name a
// sentence by its index if they `areNumbered`.
void CheckRequests(const Weights& model, const GeneratorOptions& limits, const SearchSettings& settings,
                   std::span<Request> requests, bool areNumbered);

// The same for a Decoder, whose requests must have prompts.
void CheckDecoderRequests(const Weights& model, std::span<Request> requests);

// The size of a batch that has room for this request, and for most others.
search::Capacity CapacityFor(const Weights& model, const GeneratorOptions& limits,
                             const SearchSettings& settings, const Request& request);

// The request as the search sees it.
BeamSearchSentence RulesOf(const Request& request);

}  // namespace kbest::transformer
