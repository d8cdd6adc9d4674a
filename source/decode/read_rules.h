// Checks the options that the decoding operators share, and turns them into WordRules.
#pragma once

#include "core/arguments.h"
#include "decode/word_rules.h"

namespace kbest::decode {

inline constexpr const char* kLogitsName = "the logits tensor";
inline constexpr TENSOR_DATA_TYPE kFlagTypes[] = {X_BOOL, X_INT8, X_INT, X_INT64};
inline constexpr core::Types kWordTypes = core::Types(kFlagTypes).last(3);
inline constexpr TENSOR_DATA_TYPE kMaskTypes[] = {X_INT, X_UINT32};
inline constexpr const char* kMaskName = "allowedWords";

// Checks a tensor of lists. It has one list for all rows, for each sentence, or for each beam.
Table ReadLists(core::Arguments& arguments, core::Named tensor, core::Types types);
// Checks that the last axis of a mask has a bit for each word.
void CheckMask(const core::Arguments& arguments, const XTensor& mask);

// The logits are the first argument, and their last axis holds fewer than 2^31 words.
template <class Options>
WordRules ReadWordRules(core::Arguments& arguments, const Options& options) {
    core::CheckPositive(arguments.Op(), "the repetition penalty", options.repetitionPenalty);
    if (options.repetitionPenalty != 1 && options.repeatedWords == nullptr) {
        arguments.Fail("the repetition penalty is ", options.repetitionPenalty,
                       " but there are no repeatedWords to apply it to: pass them, or leave it at 1");
    }
    WordRules rules;
    rules.vocabulary = static_cast<int>(arguments.First().tensor->GetDim(-1));
    rules.repetitionPenalty = options.repetitionPenalty;
    if (const XTensor* bias = options.logitBias) {
        rules.bias = ReadLists(arguments, {bias, "logitBias"}, core::kFloatTypes);
        if (bias->GetDim(-1) != rules.vocabulary)
            arguments.Fail("logitBias has shape ", bias->ShapeString(), " but there are ", rules.vocabulary,
                           " words");
    }
    if (options.bannedWords != nullptr)
        rules.banned.list = ReadLists(arguments, {options.bannedWords, "bannedWords"}, kWordTypes);
    if (options.allowedWords != nullptr) {
        rules.allowed = ReadLists(arguments, {options.allowedWords, kMaskName}, kMaskTypes);
        CheckMask(arguments, *options.allowedWords);
    }
    if (options.repeatedWords != nullptr)
        rules.repeated.list = ReadLists(arguments, {options.repeatedWords, "repeatedWords"}, kWordTypes);
    return rules;
}

}  // namespace kbest::decode
