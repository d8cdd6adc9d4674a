// One sentence's lengths, prompt, bans and required phrases, as they lie on the search's device.
#pragma once

#include <kbest/host_device.h>

#include <cstdint>

#include "decode/beam_step/problem.h"

namespace kbest::search {

using decode::kNoWord;
using decode::MaskGroup;
using decode::WordSpan;

// Lists of words, one after another. A word here is its index in the logits, or below -1 if it has none.
struct Phrases {
    const int* starts = nullptr;  // [count + 1]
    const int* words = nullptr;
    int count = 0;

    KBEST_HOST_DEVICE WordSpan operator[](int i) const {
        return {words + starts[i], starts[i + 1] - starts[i]};
    }
};

// A continuation of a sentence that has required phrases.
struct alignas(16) RankedCandidate {
    float logProb;
    int parent;
    int word;
    int progress;  // towards holding every term; -1 for one that is dead, or that repeats another
};

// The work arrays of a BeamAllocator. Each has room for BeamStep's candidates and all the queries.
struct AllocatorArrays {
    RankedCandidate* gathered = nullptr;
    std::uint64_t* keys = nullptr;  // of those gathered: greater is better
    RankedCandidate* sorted = nullptr;
    int* ranks = nullptr;
    int* roles = nullptr;
    int* minusBestProgress = nullptr;  // one number: minus the greatest progress
};

// A sentence's required phrases, and the memory in which its steps work on them. The tables follow one
// another from termStarts on.
struct Glossary {
    Phrases phrases;                  // the alternatives of all terms
    const int* termStarts = nullptr;  // [terms + 1], among the phrases
    // For each word of a phrase: the length of the longest proper prefix that also ends at that word.
    const int* fallbacks = nullptr;
    int tableLength = 0;  // of all the arrays above, together

    // [2, stepLength], for lengths that are even and odd. A half holds how many words of each phrase each
    // beam has matched, then the credit for a word of each phrase, and then the credit for each whole term.
    int* progress = nullptr;
    int stepLength = 0;
    int* failures = nullptr;              // [phrases]
    beam::ScoreQuery* queries = nullptr;  // [beams, 1 + phrases]
    AllocatorArrays allocator;
};

// The part of a sentence's rules that every step reads.
struct alignas(16) Limits {
    int maxLength = 0;
    int minLength = 0;  // 0 if it bans no word
    int prefixLength = 0;
    int promptLength = 0;
    float lastDivisor = 1;   // at maxLength
    bool hasPenalty = true;  // or else every divisor is 1
    int startWord = 0;       // the caller's id
    int terms = 0;
    int banCapacity = 0;  // of each list in SentenceRules::bans
};

struct SentenceRules {
    Limits limits;
    const int* prompt = nullptr;
    const int* prefix = nullptr;
    WordSpan bannedWords;
    Phrases bannedSequences;  // of two or more words
    int* bans = nullptr;      // [beams, banCapacity]: the words that a beam may not take next
    Glossary glossary;
    std::uint64_t seed = 0;  // for a search that samples
};

}  // namespace kbest::search
