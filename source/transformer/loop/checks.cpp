#include "transformer/loop/checks.h"

#include <kbest/device_label.h>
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

void CheckEncodedSource(const Weights& model, const XTensor& encoded) {
    constexpr const char* kName = "encodedSource";
    if (encoded.order != 2 || encoded.dimSize[0] < 1 || encoded.dimSize[0] > kMaxPositions ||
        encoded.dimSize[1] != model.spec.width) {
        Refuse(kName, " has shape ", encoded.GetShape().ToString(), " but must be [1 to ", kMaxPositions,
               ", ", model.spec.width, "]");
    }
    if (std::ranges::find(core::kFloatTypes, encoded.dataType) == std::end(core::kFloatTypes))
        Refuse(kName, " is ", DataTypeName(encoded.dataType), " but must be float32, float16 or bfloat16");
    if (std::max(encoded.devID, -1) != model.options.devID)
        Refuse(kName, " is on ", DeviceLabel(encoded.devID), " but the model is on ",
               DeviceLabel(model.options.devID));
    if (encoded.data == nullptr) Refuse(kName, " has a shape but no data");
}

void CheckSource(const Weights& model, const Request& request) {
    const StackSpec& encoder = model.spec.encoder;
    if (encoder.layers > 0 && request.source.empty()) Refuse("the source has 0 tokens but needs at least 1");
    if (encoder.layers == 0 && !request.source.empty())
        Refuse("the source has ", request.source.size(), " tokens but the model has no encoder");
    CheckTokens("source", request.source, encoder, MostPositions(encoder));

    const bool takesEncoded = encoder.layers == 0 && HasSource(model.spec);
    if (takesEncoded != (request.encodedSource != nullptr)) {
        Refuse("encodedSource is ", takesEncoded ? "null but the model attends to a source and has no encoder"
                                                 : "set but the model has its own encoder, or no source");
    }
    if (takesEncoded) CheckEncodedSource(model, *request.encodedSource);
}

// What the decoder reads and writes. The request has a prompt.
void CheckTargetSide(const StackSpec& decoder, Request& request) {
    const std::int64_t padding = request.promptPadding;
    if (padding < 0 || padding >= std::ssize(request.prompt))
        Refuse("promptPadding is ", padding, " but must be in [0, ", request.prompt.size() - 1, "]");
    CheckTokens("prompt", request.prompt, decoder, MostPositions(decoder) + padding);

    // The last word of a hypothesis is never read, so it takes no position.
    const std::int64_t room = MostPositions(decoder) - std::ssize(UnpaddedPrompt(request)) + 1;
    CheckTokens("target", request.target, decoder, room);
    if (!request.target.empty()) return;
    if (request.maxLength < 1) Refuse("maxLength is ", request.maxLength, " but must be at least 1");
    if (request.minLength < 0) Refuse("minLength is ", request.minLength, " but must be at least 0");
    request.maxLength = std::min(request.maxLength, room);
    request.minLength = std::min(request.minLength, request.maxLength + 1);
}

void CheckAndComplete(const Weights& model, const GeneratorOptions& limits, const SearchSettings& settings,
                      Request& request) {
    CheckSource(model, request);
    if (request.prompt.empty()) request.prompt = {settings.startWord};
    CheckTargetSide(model.spec.decoder, request);
    if (const std::size_t bytes = MostCacheBytes(model, request, settings.beams);
        bytes > limits.maxCacheBytes) {
        Refuse("with ", SourceLength(request), " source tokens, beams = ", settings.beams,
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

void CheckDecoderRequests(const Weights& model, std::span<Request> requests) {
    for (std::size_t i = 0; i < requests.size(); ++i) {
        Request& request = requests[i];
        Within([&] { return MakeMessage(kDecoder, ": sentence ", i, ": "); },
               [&] {
                   CheckSource(model, request);
                   if (request.prompt.empty()) Refuse("the prompt has 0 tokens but needs at least 1");
                   request.target.clear();
                   CheckTargetSide(model.spec.decoder, request);
               });
    }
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
    // Its padding may make a prompt longer than the decoder's positions.
    const std::int64_t words = std::ssize(request.prompt);
    const std::int64_t prompt = words > 1 ? std::max(roomFor(words), words) : 1;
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
