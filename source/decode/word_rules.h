// The rules that bias, ban or penalise the words of a row of logits: for both devices, and every decoder.
#pragma once

#include <kbest/host_device.h>

#include <cstdint>

#include "core/table.h"

namespace kbest::decode {

using core::Table;

inline constexpr int kNoWord = -1;

// A mask has a bit for each word, 32 to a group. One more bit, as if for the word `vocabulary`, says that the
// list behind the mask held an entry that was neither a word nor kNoWord.
using MaskGroup = std::uint32_t;

KBEST_HOST_DEVICE constexpr int MaskGroups(int vocabulary) { return vocabulary / 32 + 1; }
KBEST_HOST_DEVICE constexpr MaskGroup BitOf(unsigned word) { return 1U << word % 32; }
KBEST_HOST_DEVICE constexpr bool HasWord(const MaskGroup* mask, unsigned word) {
    return (mask[word / 32] & BitOf(word)) != 0;
}
inline void AddWord(MaskGroup* mask, unsigned word) { mask[word / 32] |= BitOf(word); }

KBEST_HOST_DEVICE constexpr bool IsBadWord(std::int64_t entry, int vocabulary) {
    return entry < kNoWord || entry >= vocabulary;
}

// The bit that stands for a list's entry other than kNoWord.
KBEST_HOST_DEVICE constexpr unsigned BitFor(std::int64_t entry, int vocabulary) {
    return static_cast<unsigned>(IsBadWord(entry, vocabulary) ? vocabulary : entry);
}

// The union of a list and a mask, either of which may be absent. A list costs time for each entry, and a mask
// does not.
struct WordSet {
    Table list;
    const int* counts = nullptr;  // [sentences, beams]: how many entries of each list count; null for all

    const MaskGroup* mask = nullptr;
    std::int64_t maskSentenceStride = 0;
    std::int64_t maskBeamStride = 0;

    [[nodiscard]] KBEST_HOST_DEVICE bool IsPresent() const { return list.IsPresent() || mask != nullptr; }

    // `row` is sentence x beams + beam.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t Count(std::int64_t row) const {
        return counts != nullptr ? counts[row] : list.length;
    }

    [[nodiscard]] KBEST_HOST_DEVICE const MaskGroup* MaskOf(std::int64_t sentence, std::int64_t beam) const {
        return mask + sentence * maskSentenceStride + beam * maskBeamStride;
    }
};

// A row is one beam of one sentence.
struct WordRules {
    int vocabulary = 1;
    Table bias;
    WordSet banned;
    WordSet repeated;  // absent when nothing penalises them; on the host it has no mask
    float repetitionPenalty = 1;
};

}  // namespace kbest::decode
