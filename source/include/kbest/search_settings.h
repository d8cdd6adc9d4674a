// How a Generator chooses words. Sentences with equal settings share a batch.
#pragma once

#include <kbest/beam_search.h>
#include <kbest/export.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace KBEST_EXPORT kbest {

// As in SampleOptions.
struct SamplingSettings {
    float temperature = 1;
    std::int64_t topK = 0;
    float topP = 1;
    float minP = 0;
    float epsilon = 0;

    bool operator==(const SamplingSettings&) const = default;
};

// A member with no comment is as in BeamSearchOptions. The rules apply as Transformers' `generate` applies
// them. Forced words, which are a prefix and forcedLastWord, have a log-probability of 0.
struct SearchSettings {
    std::int64_t beams = 4;  // 1 is greedy search, which stops at its first end word
    std::int64_t nBest = 1;  // at most `beams`, or with sampling the number of draws

    std::int64_t startWord = 0;
    std::vector<std::int64_t> endWords = {};
    std::int64_t forcedLastWord = -1;

    LengthPenalty lengthPenalty = LengthPenalty::Power;
    float lengthExponent = 1;
    bool lengthPenaltyWithPhrases = true;
    StopRule stopRule = StopRule::Exact;

    std::vector<std::int64_t> bannedWords = {};
    std::vector<Phrase> bannedSequences = {};
    std::int64_t noRepeatNgramSize = 0;
    float repetitionPenalty = 1;  // acts on log-probabilities, but with one beam on logits
    // Whether log-probabilities are normalised again after the bans and the penalty. With sampling, or one
    // beam and a penalty, they always are.
    bool renormalize = false;

    // The only words whose logits are computed, or empty for all.
    std::vector<std::int64_t> shortlist = {};

    // Draws each word. It needs one beam, and no required phrases. A word's score is its log-probability
    // before the temperature and the filters.
    std::optional<SamplingSettings> sampling = {};

    bool operator==(const SearchSettings&) const = default;
};

}  // namespace kbest
