// A search's settings and memory as plain numbers and pointers, for the host and for kernels.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "decode/beam_search/options/setup.h"
#include "decode/beam_search/state/sentence_rules.h"

namespace kbest::search {

inline constexpr float kDead = -std::numeric_limits<float>::infinity();

// In State::places, for a sentence that waits, and for every one after a bad list of slots.
inline constexpr int kSentenceWaits = -1;
inline constexpr int kBadSlots = -2;

// In State::shared, for beams whose caches have nothing in common, not even a prompt.
inline constexpr int kNothingShared = -1;
// Keeping State::shared for each pair of more beams would cost a step more than it saves.
inline constexpr int kMostSharingBeams = 64;

// A word and the beam that it continues. A hypothesis is read by following these, so no step copies one.
struct Backpointer {
    int word;
    int parent;
    float logProb;  // of all the words up to this one
};

// A finished hypothesis.
struct NBestEntry {
    Backpointer last;
    int length;
    float score;
};

// The final score that a live beam is assumed to reach, when a sentence with a full n-best list decides
// whether to go on.
enum class ScoreBound {
    AnyLength,      // its best under the penalty of any length that it may still reach
    CurrentLength,  // what it is under the present length's penalty
    MinusInfinity,  // so the sentence stops at once
    Unbounded,      // words may raise scores
};

// What holds for the whole search. IsDone reads it in one copy.
struct Flags {
    int allDone;
    int unfinished;         // how many sentences are not done
    int mayHaveUnreported;  // whether State::unreported is worth reading
    int longestPrompt;      // of any sentence since the last Reset
};

// How ReorderCaches has been called for one sentence. It lies on the device, since the host does not see the
// calls that a graph replays.
struct alignas(16) ReorderRecord {
    struct Counts {
        unsigned calls;
        unsigned caches;
    };

    Counts sinceStep;
    Counts usual;              // after the last earlier step that had moves
    std::uintptr_t firstCall;  // these two name the rows of the first and the latest call since the step
    std::uintptr_t latestCall;
    int movedAt;  // the last step, from 1, that gave some beam another beam as its parent; 0 if none is due
    bool wasSkipped;
    bool isReported;

    [[nodiscard]] KBEST_HOST_DEVICE bool HasMoves(int steps) const { return steps > 0 && movedAt == steps; }
};

// Arrays are as long as the longest hypothesis allowed, but only the words so far are ever read or written.
struct State {
    int sentences = 0;
    int beams = 1;
    int vocabulary = 1;
    int nBest = 1;
    int maxLength = 1;
    int padWord = 0;  // the caller's id
    int forcedLastWord = kNoWord;
    int ngramSize = 0;
    int historyWidth = 0;  // 0 if no rule reads the history
    bool scoreForcedWords = true;
    ScoreBound scoreBound = ScoreBound::AnyLength;
    float wordReward = 0;
    float maxAddition = 0;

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
    Phrases bannedSequences;    // of two or more words
    int* fullWords = nullptr;   // [vocabulary], with a shortlist

    SentenceRules* rules = nullptr;  // [sentences]

    // BeamStep's inputs, each [sentences, beams] unless it says otherwise.
    float* stepScores = nullptr;  // the log-probability, with what the next word gets on top of its own
    int* ignored = nullptr;       // whether the row's logits do not matter
    int* forced = nullptr;        // [sentences]
    int* places = nullptr;        // [sentences]: in a step with slots, each one's group of rows in the logits
    int* slots = nullptr;         // [sentences]: that step's slots, once they are checked
    int* history = nullptr;       // [sentences, beams, historyWidth]: the prompt, then the words
    WordSpan* historySpans = nullptr;
    WordSpan* banSpans = nullptr;
    beam::ScoreQueries* queries = nullptr;
    // With bans of the sentences' own, [sentences, mask]: what each bans now, and that with the end words.
    MaskGroup* ownBans = nullptr;
    MaskGroup* ownBansOrEndWords = nullptr;

    // BeamStep's outputs, each [sentences, candidates].
    float* candidateScores = nullptr;
    int* candidateParents = nullptr;
    int* candidateWords = nullptr;
    // BeamStep's faults, and whether it met a log-probability above 0, each [sentences].
    int* stepStatus = nullptr;
    int* sawPositive = nullptr;

    // Progress.
    Backpointer* backpointers = nullptr;  // [maxLength, sentences, beams]
    NBestEntry* best = nullptr;           // [sentences, nBest], best first
    int* bestCounts = nullptr;            // [sentences]
    int* steps = nullptr;                 // [sentences]
    int* done = nullptr;                  // [sentences]
    int* status = nullptr;                // [sentences]
    int* unreported = nullptr;            // [sentences]: the Cause of bad data that has not been reported yet
    Flags* flags = nullptr;

    // For ReorderCaches. All are null in a search that never calls it.
    ReorderRecord* reorders = nullptr;  // [sentences]
    int* moveParents = nullptr;         // [sentences, beams]: as `parents`, but kept while a sentence waits
    // [2, sentences, beams, beams], for lengths that are even and odd: how many steps two beams took
    // together. This and `moveFrom` are null for over kMostSharingBeams.
    int* shared = nullptr;
    int* moveFrom = nullptr;  // [sentences, beams]: `shared` of each beam's parent and the beam it replaces

    // Used within one step.
    NBestEntry* newEntries = nullptr;  // [sentences, beams]
    NBestEntry* merged = nullptr;      // [sentences, nBest]
    int* nextHistory = nullptr;        // as `history`
    int* counters = nullptr;           // [sentences + 1], for a team to agree on a number

    // For the caller, each [sentences, beams].
    float* scores = nullptr;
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

    [[nodiscard]] KBEST_HOST_DEVICE int FullWord(int word) const {
        return fullWords != nullptr ? fullWords[word] : word;
    }
    [[nodiscard]] KBEST_HOST_DEVICE bool IsEndWord(int word) const {
        return endWords != nullptr ? decode::HasWord(endWords, word) : word == onlyEndWord;
    }

    // Where in `backpointers` the beams that a sentence had at a length of 1 or more begin.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t BackpointersAt(std::int64_t length,
                                                                std::int64_t sentence) const {
        return ((length - 1) * sentences + sentence) * beams;
    }
};

// One sentence of a search, as the threads that work on it see it.
struct Sentence {
    KBEST_HOST_DEVICE Sentence(const State& search, std::int64_t slot)
        : s(search),
          number(slot),
          firstRow(slot * search.beams),
          rules(search.rules[slot]),
          limits(rules.limits) {}

    [[nodiscard]] KBEST_HOST_DEVICE Backpointer* Backpointers(int length) const {
        return s.backpointers + s.BackpointersAt(length, number);
    }
    [[nodiscard]] KBEST_HOST_DEVICE float Divisor(int length) const {
        return length == limits.maxLength || !limits.hasPenalty ? limits.lastDivisor : s.Divisor(length);
    }

    // BeamStep's continuation of this rank.
    [[nodiscard]] KBEST_HOST_DEVICE Backpointer Candidate(int rank) const {
        const std::int64_t at = number * s.candidates + rank;
        return {s.candidateWords[at], s.candidateParents[at], s.candidateScores[at]};
    }

    const State& s;
    std::int64_t number;
    std::int64_t firstRow;
    const SentenceRules& rules;
    Limits limits;
};

}  // namespace kbest::search
