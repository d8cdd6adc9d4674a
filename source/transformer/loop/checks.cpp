#include "transformer/loop/checks.h"

#include <kbest/devices.h>

#include <algorithm>
#include <optional>

#include "core/check.h"
#include "core/math/integer.h"
#include "transformer/loop/caches.h"
#include "transformer/model/spec.h"

namespace kbest::transformer {
namespace {

constexpr std::int64_t kMaxBatchRows = 1 << 16;

template <class... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
    throw InvalidArgument(MakeMessage(parts...));
}

// Calls check(), and puts context() before the message of what it refuses.
template <class Prefix, class Check>
void Within(const Prefix& context, const Check& check) {
    try {
        check();
    } catch (const InvalidArgument& error) {
        Refuse(context(), error.what());
    }
}

void CheckTokens(const char* name, const Phrase& tokens, const StackSpec& stack, std::int64_t room) {
    if (std::ssize(tokens) > room)
        Refuse("the ", name, " has ", tokens.size(), " tokens but the model has positions for ", room);
    for (const std::int64_t token : tokens) {
        if (token < 0 || token >= stack.vocabulary)
            Refuse("the ", name, " holds ", token, " but a token must be in [0, ", stack.vocabulary - 1, "]");
    }
}

// What the search's own Checker does not know of.
void CheckSettings(const Weights& model, const SearchSettings& settings) {
    core::CheckRange(kGenerator, "beams", settings.beams, 1, kMaxGeneratorBeams);
    if (settings.sampling) core::CheckRange(kGenerator, "nBest", settings.nBest, 1, kMaxGeneratorBeams);
    core::CheckRange(kGenerator, "startWord", settings.startWord, 0, model.spec.decoder.vocabulary - 1);
}

void CheckAndComplete(const Weights& model, const GeneratorOptions& limits, const SearchSettings& settings,
                      Request& request) {
    const StackSpec& encoder = model.spec.encoder;
    const StackSpec& decoder = model.spec.decoder;
    if (encoder.layers > 0 && request.source.empty()) Refuse("the source has 0 tokens but needs at least 1");
    if (encoder.layers == 0 && !request.source.empty())
        Refuse("the source has ", request.source.size(), " tokens but the model has no encoder");
    CheckTokens("source", request.source, encoder, MostPositions(encoder));
    if (request.prompt.empty()) request.prompt = {settings.startWord};
    CheckTokens("prompt", request.prompt, decoder, MostPositions(decoder));

    // The last word of a hypothesis is never read, so it takes no position.
    const std::int64_t room = MostPositions(decoder) - std::ssize(request.prompt) + 1;
    CheckTokens("target", request.target, decoder, room);
    if (request.target.empty()) {
        if (request.maxLength < 1) Refuse("maxLength is ", request.maxLength, " but must be at least 1");
        if (request.minLength < 0) Refuse("minLength is ", request.minLength, " but must be at least 0");
        request.maxLength = std::min(request.maxLength, room);
        request.minLength = std::min(request.minLength, request.maxLength + 1);
    }
    if (const std::size_t bytes = MostCacheBytes(model, request, settings.beams);
        bytes > limits.maxCacheBytes) {
        Refuse("with ", request.source.size(), " source tokens, beams = ", settings.beams,
               " and maxLength = ", request.maxLength, ", its keys and values could need ", bytes,
               " bytes, but maxCacheBytes is ", limits.maxCacheBytes);
    }
}

}  // namespace

GeneratorOptions CheckedLimits(const Weights& model, GeneratorOptions limits) {
    const int devID = model.options.devID;
    core::CheckRange(kGenerator, "maxBatchRows", limits.maxBatchRows, 0, kMaxBatchRows);
    core::CheckAtLeast(kGenerator, "maxQueuedRequests", limits.maxQueuedRequests, 0);
    if (limits.maxBatchRows == 0) limits.maxBatchRows = devID < 0 ? 128 : 1024;
    if (limits.maxCacheBytes == 0)
        limits.maxCacheBytes = devID < 0 ? std::size_t{4} << 30 : GDevs.GetGPU(devID).memSize / 4;
    if (limits.maxQueuedRequests == 0) limits.maxQueuedRequests = 4096;
    return limits;
}

void CheckRequests(const Weights& model, const GeneratorOptions& limits, const SearchSettings& settings,
                   std::span<Request> requests, bool areNumbered) {
    const auto inCall = [] { return MakeMessage(kGenerator, ": "); };
    CheckSettings(model, settings);
    std::optional<search::Checker> checker;
    search::Capacity checked{0, 0, 0};
    const auto checkSettingsFor = [&](const Request& request) {
        const search::Capacity capacity = CapacityFor(model, limits, settings, request);
        if (capacity.maxLength == checked.maxLength && capacity.maxPromptLength == checked.maxPromptLength)
            return;
        Within(inCall, [&] { checker.emplace(settings, model.spec.decoder.vocabulary, capacity); });
        checked = capacity;
    };
    for (std::size_t i = 0; i < requests.size(); ++i) {
        Request& request = requests[i];
        const auto inSentence = [&] {
            return areNumbered ? MakeMessage(inCall(), "sentence ", i, ": ") : inCall();
        };
        Within(inSentence, [&] { CheckAndComplete(model, limits, settings, request); });
        if (!request.target.empty()) continue;
        checkSettingsFor(request);
        Within(inSentence, [&] { checker->Check(RulesOf(request)); });
    }
    // Scoring searches nothing, but it uses the length penalty and the end words.
    if (!checker) checkSettingsFor({});
}

search::Capacity CapacityFor(const Weights& model, const GeneratorOptions& limits,
                             const SearchSettings& settings, const Request& request) {
    constexpr std::int64_t kUsualLength = 1024;
    // At about 28 bytes for each word of each beam, this keeps a search well under kMaxBeamSearchBytes.
    constexpr std::int64_t kMostWords = 1 << 23;
    const StackSpec& decoder = model.spec.decoder;
    const auto roomFor = [&](std::int64_t length) {
        return std::min(math::CeilPowerOfTwo(std::max(length, kUsualLength)), MostPositions(decoder));
    };
    const std::int64_t length = roomFor(request.maxLength);
    const std::int64_t prompt = request.prompt.size() > 1 ? roomFor(std::ssize(request.prompt)) : 1;
    const std::int64_t rows = std::min(limits.maxBatchRows, kMostWords / (length + prompt));
    return {std::max<std::int64_t>(rows / settings.beams, 1), length, prompt};
}

BeamSearchSentence RulesOf(const Request& request) {
    return {.prompt = request.prompt,
            .prefix = request.prefix,
            .maxLength = request.maxLength,
            .minLength = request.minLength,
            .requiredPhrases = request.requiredPhrases,
            .bannedWords = request.bannedWords,
            .bannedSequences = request.bannedSequences};
}

}  // namespace kbest::transformer
