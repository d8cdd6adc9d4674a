#include "decode/beam_search/setup.h"

#include <kbest/devices.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

#include "core/check.h"
#include "decode/beam_search/state.h"
#include "decode/beam_step/run.h"
#include "decode/read_rules.h"

namespace kbest::search {
namespace {

using core::Fail;
using decode::kLogitsName;

constexpr std::int64_t kMaxInt = std::numeric_limits<int>::max();
// For lengths and the sizes of lists, so that a few of them still add up to an int.
constexpr std::int64_t kMaxCount = std::int64_t{1} << 24;

void CheckRange(std::string_view name, std::int64_t value, std::int64_t least, std::int64_t most) {
    if (value < least || value > most)
        Fail(kOperator, name, " is ", value, " but must be in [", least, ", ", most, "]");
}

void CheckWords(const Setup& setup, std::string_view name, const std::vector<std::int64_t>& words,
                std::int64_t most) {
    if (std::ssize(words) > most)
        Fail(kOperator, name, " has ", words.size(), " words but there is room for ", most);
    for (const std::int64_t word : words) {
        if (word < 0 || word >= setup.words)
            Fail(kOperator, name, " holds ", word, " but a word must be in [0, ", setup.words - 1, "]");
    }
}

void CheckSizes(const Setup& setup) {
    const BeamSearchOptions& options = setup.options;
    CheckRange("the number of words", setup.words, 1, kMaxInt);
    CheckRange("beams", options.beams, 1, std::min(kMaxCount, kMaxInt / setup.words));
    CheckRange("the number of sentences", setup.sentences, 0, kMaxInt / options.beams);
    CheckRange("nBest", options.nBest, 1, kMaxCount);
    CheckRange("maxLength", options.maxLength, 1, kMaxCount);
    CheckRange("minLength", options.minLength, 0, kMaxCount);
    CheckRange("maxPromptLength", options.maxPromptLength, 0, kMaxCount);
    CheckRange("noRepeatNgramSize", options.noRepeatNgramSize, 0, kMaxCount);
}

void CheckScoring(const BeamSearchOptions& options) {
    if (options.lengthPenalty < LengthPenalty::None || options.lengthPenalty > LengthPenalty::Gnmt)
        Fail(kOperator, "lengthPenalty is ", options.lengthPenalty, " but must be None, Power or Gnmt");
    if (options.stopRule < StopRule::Exact || options.stopRule > StopRule::ListFull)
        Fail(kOperator, "stopRule is ", options.stopRule, " but must be Exact, CurrentLength or ListFull");
    constexpr double kMaxDivisor = 1e30;
    const double divisor =
        LengthDivisor(options.lengthPenalty, options.lengthExponent, static_cast<double>(options.maxLength));
    if (!std::isfinite(options.lengthExponent) || divisor > kMaxDivisor || divisor < 1 / kMaxDivisor) {
        Fail(kOperator, "lengthExponent is ", options.lengthExponent,
             " but must be finite and keep the penalty ", "at length ", options.maxLength, " in [",
             1 / kMaxDivisor, ", ", kMaxDivisor, "]");
    }
    // An exponent of 0 asks for no penalty, which is what None gives.
    if (options.lengthPenalty == LengthPenalty::None && options.lengthExponent != 1 &&
        options.lengthExponent != 0) {
        Fail(kOperator, "lengthExponent is ", options.lengthExponent,
             ", which needs a lengthPenalty of Power or Gnmt");
    }
    beam::CheckTemperature(kOperator, "temperature", options.temperature, options.isLogProbs);
    core::CheckPositive(kOperator, "repetitionPenalty", options.repetitionPenalty);
}

void CheckBias(const Setup& setup) {
    const core::Named bias{setup.options.logitBias, "logitBias"};
    bias.tensor->CheckReadable(kOperator, bias.name);
    core::CheckType(kOperator, bias.name, bias.tensor->dataType, core::kFloatTypes);
    const Shape shared{setup.words};
    const Shape own{setup.sentences, setup.words};
    if (const Shape shape = bias.tensor->GetShape(); shape != shared && shape != own) {
        Fail(kOperator, "logitBias has shape ", shape.ToString(), " but must have ", shared.ToString(),
             " or ", own.ToString());
    }
}

}  // namespace

void CheckSetup(const Setup& setup) {
    const BeamSearchOptions& options = setup.options;
    GDevs.CheckDevice(setup.devID, kOperator);
    CheckSizes(setup);
    CheckScoring(options);
    CheckWords(setup, "endWords", options.endWords, kMaxCount);
    CheckWords(setup, "bannedWords", options.bannedWords, kMaxCount);
    CheckRange("startWord", options.startWord, 0, setup.words - 1);
    CheckRange("padWord", options.padWord, 0, setup.words - 1);
    CheckRange("forcedLastWord", options.forcedLastWord, kNoWord, setup.words - 1);
    if (options.logitBias != nullptr) CheckBias(setup);
    core::CheckType(kOperator, "indexType", options.indexType, core::kIndexTypes);
    CheckContext(setup, options.context);
}

void CheckBatch(const Setup& setup, const BeamSearchBatch& batch) {
    const auto checkCount = [&](const char* name, std::int64_t count) {
        if (count != 0 && count != setup.sentences)
            Fail(kOperator, name, " has ", count, " entries but must have none or ", setup.sentences);
    };
    checkCount("prefixes", std::ssize(batch.prefixes));
    checkCount("maxLengths", std::ssize(batch.maxLengths));
    checkCount("prompts", std::ssize(batch.prompts));

    const BeamSearchOptions& options = setup.options;
    for (std::size_t i = 0; i < batch.maxLengths.size(); ++i)
        CheckRange(MakeMessage("maxLengths[", i, "]"), batch.maxLengths[i], 0, options.maxLength);
    for (std::size_t i = 0; i < batch.prefixes.size(); ++i) {
        const std::int64_t room = MaxLengthOf(setup, batch, i) - (options.forcedLastWord == kNoWord ? 0 : 1);
        CheckWords(setup, MakeMessage("prefixes[", i, "]"), batch.prefixes[i],
                   std::max<std::int64_t>(room, 0));
    }
    for (std::size_t i = 0; i < batch.prompts.size(); ++i) {
        if (std::ssize(batch.prompts[i]) > options.maxPromptLength) {
            Fail(kOperator, "prompts[", i, "] has ", batch.prompts[i].size(),
                 " words but maxPromptLength is ", options.maxPromptLength);
        }
        CheckWords(setup, MakeMessage("prompts[", i, "]"), batch.prompts[i], kMaxCount);
    }
}

void CheckLogits(const Setup& setup, const XTensor& logits) {
    core::CheckSameDevice(kOperator, kLogitsName, logits.devID, "the search", setup.devID);
    const Shape nested{setup.sentences, setup.options.beams, setup.words};
    const Shape flat{setup.sentences * setup.options.beams, setup.words};
    if (const Shape shape = logits.GetShape(); shape != nested && shape != flat) {
        Fail(kOperator, kLogitsName, " has shape ", shape.ToString(), " but must have ", nested.ToString(),
             " or ", flat.ToString());
    }
}

void CheckContext(const Setup& setup, const Context& context) {
    core::CheckContext(kOperator, context, "the search", setup.devID);
    if (context.dryRun != nullptr)
        Fail(kOperator, "the context is for a dry run, which a search cannot make");
}

void CheckIsNotCapturing(const Setup& setup, const char* call) {
    if (setup.devID >= 0 && setup.options.context.stream.IsCapturing())
        Fail(kOperator, call, " waits for the stream, but the stream is capturing a graph");
}

}  // namespace kbest::search
