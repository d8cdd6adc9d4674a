// A search's settings and memory as plain numbers and pointers, for the host and for kernels.
#pragma once

#include <kbest/beam_search.h>
#include <kbest/host_device.h>

#include <cmath>
#include <cstdint>
#include <limits>

#include "decode/word_rules.h"

namespace kbest::search {

using decode::kNoWord;
using decode::MaskGroup;

inline constexpr const char* kOperator = "BeamSearch";
inline constexpr float kDead = -std::numeric_limits<float>::infinity();

// A word and the beam that it continues. A hypothesis is read by following these back, so no step copies one.
struct Link {
    int word;
    int parent;
    float logProb;  // of all the words up to this one
};

// An entry of an n-best list.
struct Ending {
    Link last;
    int length;
    float score;
};

// What a live beam's score is taken to come to, when a sentence with a full list asks whether to go on.
enum class Outlook {
    AnyLength,      // its best under the penalty of any length that it may still reach
    CurrentLength,  // what it is under the present length's penalty
    Hopeless,
    Unbounded,  // words may raise scores
};

// What the log-probability of a hypothesis of this length is divided by.
KBEST_HOST_DEVICE inline double LengthDivisor(LengthPenalty penalty, double exponent, double length) {
    if (penalty == LengthPenalty::None) return 1;
    return std::pow(penalty == LengthPenalty::Power ? length : (5 + length) / 6, exponent);
}

// A sentence's part of its batch.
struct alignas(16) Brief {
    int maxLength;
    int prefixLength;
    int promptLength;   // 0 if no rule reads the history
    float lastDivisor;  // at maxLength
};

// All that IsDone reads, so that it makes one copy.
struct Flags {
    int allDone;
    int unfinished;                 // how many sentences are not done
    unsigned long long unreported;  // the FaultCode of bad data that the caller is yet to hear of, or 0
};

// Arrays are as long as the longest hypothesis allowed, but only the words so far are ever read or written.
struct State {
    int sentences = 0;
    int beams = 1;
    int vocabulary = 1;
    int nBest = 1;
    int maxLength = 1;
    int minLength = 0;  // 0 if it bans nothing
    int padWord = 0;
    int forcedLastWord = kNoWord;
    int ngramSize = 0;
    int promptWidth = 0;   // 0 if no rule reads the history
    int historyWidth = 0;  // likewise
    bool scoreForcedWords = true;
    Outlook outlook = Outlook::AnyLength;

    // A sentence has this many continuations from BeamStep, best first. Those that end are among the first
    // `beams`, and those that go on are among the ones from `firstSurvivor`. If that is not 0, it is `beams`,
    // and a second BeamStep, with the end words banned, supplies them.
    int candidates = 1;
    int firstSurvivor = 0;

    LengthPenalty lengthPenalty = LengthPenalty::None;
    float lengthExponent = 1;
    int tabledLengths = 0;

    // Set once. A mask that no rule needs is null.
    int onlyEndWord = kNoWord;
    MaskGroup* endWords = nullptr;  // if there are several
    MaskGroup* bannedWords = nullptr;
    MaskGroup* bannedOrEndWords = nullptr;
    float* divisors = nullptr;  // [tabledLengths], by length; monotone

    // Set for each batch.
    Brief* briefs = nullptr;    // [sentences]
    int* startWords = nullptr;  // [sentences]
    int* prefixes = nullptr;    // [maxLength, sentences]
    int* prompts = nullptr;     // [promptWidth, sentences]

    // BeamStep's inputs.
    float* scores = nullptr;       // [sentences, beams]
    int* ignored = nullptr;        // [sentences, beams]: whether the row's logits do not matter
    int* forced = nullptr;         // [sentences]
    int* history = nullptr;        // [sentences, beams, historyWidth]: the prompt, then the words
    int* historyCounts = nullptr;  // [sentences, beams]
    int* ngramBans = nullptr;      // as `history`, in no order
    int* ngramBanCounts = nullptr;
    MaskGroup* bansByLength = nullptr;  // with a minimum length, the mask that each sentence has now

    // BeamStep's outputs, each [sentences, candidates].
    float* candidateScores = nullptr;
    int* candidateParents = nullptr;
    int* candidateWords = nullptr;
    // And what else it finds, each [sentences].
    int* stepStatus = nullptr;
    int* sawPositive = nullptr;

    // Progress.
    Link* links = nullptr;      // [maxLength, sentences, beams]
    Ending* best = nullptr;     // [sentences, nBest], best first
    int* bestCounts = nullptr;  // [sentences]
    int* steps = nullptr;       // [sentences]
    int* done = nullptr;        // [sentences]
    int* status = nullptr;      // [sentences]
    Flags* flags = nullptr;

    // Used within one step.
    Ending* fresh = nullptr;     // [sentences, beams]
    Ending* merged = nullptr;    // [sentences, nBest]
    int* nextHistory = nullptr;  // as `history`

    // For the caller, each [sentences, beams].
    core::Row words;
    core::Row parents;
    core::Row parentRows;

    [[nodiscard]] KBEST_HOST_DEVICE float Divisor(int length) const {
        return length < tabledLengths ? divisors[length] : ComputedDivisor(length);
    }
    [[nodiscard]] KBEST_HOST_DEVICE float ComputedDivisor(int length) const {
        return static_cast<float>(LengthDivisor(lengthPenalty, lengthExponent, length));
    }

    [[nodiscard]] KBEST_HOST_DEVICE int MaskGroups() const { return decode::MaskGroups(vocabulary); }

    // Where in `links` the beams that a sentence had at a length of 1 or more begin.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t LinksAt(std::int64_t length, std::int64_t sentence) const {
        return ((length - 1) * sentences + sentence) * beams;
    }
};

}  // namespace kbest::search
