// What one sentence has of its own, on the device.
#pragma once

#include <kbest/host_device.h>

#include <cstdint>

#include "decode/beam_step/problem.h"

namespace kbest::search {

using decode::kNoWord;
using decode::MaskGroup;
using decode::WordSpan;

// Lists of words, one after another. A word here is its place in the logits, or below -1 if it has none.
struct Phrases {
    const int* starts = nullptr;  // [count + 1]
    const int* words = nullptr;
    int count = 0;

    KBEST_HOST_DEVICE WordSpan operator[](int i) const {
        return {words + starts[i], starts[i + 1] - starts[i]};
    }
};

// A continuation of a sentence that has required phrases.
struct alignas(16) Contender {
    float logProb;
    int parent;
    int word;
    int progress;  // towards holding every term; -1 for one that is dead, or that repeats another
};

// Where a step deals a sentence's beams. Each array has room for BeamStep's candidates and all the probes.
struct DealingRoom {
    Contender* gathered = nullptr;
    std::uint64_t* keys = nullptr;  // of those gathered: greater is better
    Contender* sorted = nullptr;
    int* turns = nullptr;
    int* roles = nullptr;
    int* leastLag = nullptr;  // one number: minus the greatest progress
};

// A sentence's required phrases, and the memory in which its steps work on them. The tables follow one
// another from termStarts on.
struct Glossary {
    Phrases phrases;                  // the alternatives of all terms
    const int* termStarts = nullptr;  // [terms + 1], among the phrases
    const int* shortest = nullptr;    // [terms]: the length of each one's shortest alternative
    // Beside each word of a phrase: the longest start of the phrase that also ends there, other than the
    // whole.
    const int* fallbacks = nullptr;
    int tableLength = 0;  // of all those

    int* matched = nullptr;         // [2, beams, phrases], for lengths that are even and odd
    beam::Probe* probes = nullptr;  // [beams, 1 + phrases]
    DealingRoom room;
};

// All that a plain step reads of a brief.
struct alignas(16) Limits {
    int maxLength = 0;
    int minLength = 0;  // 0 if it bans nothing
    int prefixLength = 0;
    int promptLength = 0;
    float lastDivisor = 1;   // at maxLength
    bool hasPenalty = true;  // or else every divisor is 1
    int startWord = 0;       // as the caller knows it
    int terms = 0;
    int banRoom = 0;  // of each list in Brief::bans
};

struct Brief {
    Limits limits;
    const int* prompt = nullptr;
    const int* prefix = nullptr;
    WordSpan bannedWords;
    Phrases bannedSequences;  // of two or more words
    int* bans = nullptr;      // [beams, banRoom]: the words that a beam may not take next
    Glossary glossary;
};

}  // namespace kbest::search
