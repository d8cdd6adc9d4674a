// Describes the rules that bias, ban or penalise the words of a row of logits, for every decoder and device.
#pragma once

#include <kbest/host_device.h>

#include <cstdint>

#include "core/table.h"

namespace kbest::decode {

using core::Table;

inline constexpr int kNoWord = -1;

// A mask has a bit for each word, 32 to a group. One more bit, at the index `vocabulary`, is set if the list
// that the mask was made from held a bad entry: one that is neither a word nor kNoWord.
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

// The index of the bit that a list's entry sets in a mask. The entry is not kNoWord.
KBEST_HOST_DEVICE constexpr unsigned BitFor(std::int64_t entry, int vocabulary) {
    return static_cast<unsigned>(IsBadWord(entry, vocabulary) ? vocabulary : entry);
}

// A list of words that a search keeps. A negative entry is skipped, and is not bad data.
struct alignas(16) WordSpan {
    const int* words = nullptr;
    int count = 0;
};

struct WordList {
    core::Row entries;
    std::int64_t count;
};

// The union of lists and a mask, any of which may be absent. A list costs time for each entry, and a mask
// does not.
struct WordSet {
    Table list;                       // the caller's
    const WordSpan* spans = nullptr;  // or a search's, [sentences, beams]

    const MaskGroup* mask = nullptr;
    std::int64_t maskSentenceStride = 0;
    std::int64_t maskBeamStride = 0;

    [[nodiscard]] KBEST_HOST_DEVICE bool HasLists() const { return list.IsPresent() || spans != nullptr; }
    [[nodiscard]] KBEST_HOST_DEVICE bool IsPresent() const { return HasLists() || mask != nullptr; }

    [[nodiscard]] KBEST_HOST_DEVICE WordList ListOf(std::int64_t sentence, std::int64_t beam,
                                                    int beams) const {
        if (spans == nullptr) return {list(sentence, beam), list.length};
        const WordSpan span = spans[sentence * beams + beam];
        return {{const_cast<int*>(span.words), 0, 1, X_INT}, span.count};
    }

    // Entry i of a list from ListOf. Only the caller's lists can hold a bad entry.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t Entry(const WordList& own, std::int64_t i) const {
        if (spans == nullptr) return own.entries.Get(i);
        return own.entries.At<int>(i) < 0 ? kNoWord : own.entries.At<int>(i);
    }

    [[nodiscard]] KBEST_HOST_DEVICE const MaskGroup* MaskOf(std::int64_t sentence, std::int64_t beam) const {
        return mask + sentence * maskSentenceStride + beam * maskBeamStride;
    }
};

// The rules of one call. Each of its rows of logits is one beam of one sentence.
struct WordRules {
    int vocabulary = 1;
    Table bias;
    WordSet banned;
    Table allowed;     // a caller's mask of the only words that are not banned. It has no bit for bad entries
    WordSet repeated;  // absent when nothing penalises them; on the host it has no mask
    float repetitionPenalty = 1;
};

}  // namespace kbest::decode
