// How a Translator searches.
#pragma once

#include <kbest/export.h>
#include <kbest/generator.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace KBEST_EXPORT kbest {

// What is not set comes from the folder's generation settings. Lengths are counted as BeamSearch counts them:
// with the prefix and the end token, and without the decoder's start token.
struct TranslateOptions {
    std::optional<std::int64_t> beams = {};  // 4 if the folder names none, and 1 with sampling
    std::optional<std::int64_t> nBest = {};
    std::optional<std::int64_t> maxLength = {};  // if the folder names none, 256 or twice the source's
    std::optional<std::int64_t> minLength = {};
    std::optional<float> lengthExponent = {};  // Transformers' length_penalty
    std::optional<StopRule> stopRule = {};     // its early_stopping
    std::optional<float> repetitionPenalty = {};
    std::optional<std::int64_t> noRepeatNgramSize = {};
    std::vector<std::int64_t> shortlist = {};

    std::optional<bool> sample = {};  // the next five are an error without it
    std::optional<float> temperature = {};
    std::optional<std::int64_t> topK = {};
    std::optional<float> topP = {};
    std::optional<float> minP = {};
    std::optional<float> epsilon = {};
    std::optional<std::uint64_t> seed = {};  // sentence i draws as it would alone with seed + i

    // Each list is empty, or has one entry for each sentence.
    std::vector<Phrase> prefixes = {};  // one that is not empty takes the place of the folder's first token
    std::vector<std::int64_t> maxLengths = {};
    std::vector<std::int64_t> minLengths = {};
    std::vector<std::vector<Term>> requiredPhrases = {};
    std::vector<std::vector<std::int64_t>> bannedWords = {};  // these two add to the folder's
    std::vector<std::vector<Phrase>> bannedSequences = {};

    Generator::Interrupt interrupt = {};
};

}  // namespace kbest
