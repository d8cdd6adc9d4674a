// A search's settings and memory as plain numbers and pointers, for the host and for kernels.
#pragma once

#include <kbest/beam_search.h>
#include <kbest/host_device.h>

#include <cmath>
#include <cstdint>
#include <limits>

#include "decode/beam_search/brief.h"

namespace kbest::search {

inline constexpr const char* kOperator = "BeamSearch";
inline constexpr float kDead = -std::numeric_limits<float>::infinity();

// In State::places, for a sentence that waits, and for every one after a bad list of slots.
inline constexpr int kLeftOut = -1;
inline constexpr int kRefused = -2;

// In State::shared, for beams whose caches have nothing in common, not even a prompt.
inline constexpr int kNothingShared = -1;
// Keeping that for each pair of more beams would cost a step more than it saves.
inline constexpr int kMostSharingBeams = 64;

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

// All that IsDone reads, so that it makes one copy.
struct Flags {
    int allDone;
    int unfinished;         // how many sentences are not done
    int mayHaveUnreported;  // whether State::unreported is worth reading
};

// Arrays are as long as the longest hypothesis allowed, but only the words so far are ever read or written.
struct State {
    int sentences = 0;
    int beams = 1;
    int vocabulary = 1;
    int nBest = 1;
    int maxLength = 1;
    int padWord = 0;  // as the caller knows it
    int forcedLastWord = kNoWord;
    int ngramSize = 0;
    int historyWidth = 0;  // 0 if no rule reads the history
    bool scoreForcedWords = true;
    Outlook outlook = Outlook::AnyLength;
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

    Brief* briefs = nullptr;  // [sentences]

    // BeamStep's inputs, each [sentences, beams] unless it says otherwise.
    float* stepScores = nullptr;  // the log-probability, with what the next word gets on top of its own
    int* ignored = nullptr;       // whether the row's logits do not matter
    int* forced = nullptr;        // [sentences]
    int* places = nullptr;        // [sentences], for a step with slots
    int* history = nullptr;       // [sentences, beams, historyWidth]: the prompt, then the words
    WordSpan* historySpans = nullptr;
    WordSpan* banSpans = nullptr;
    beam::Probes* probes = nullptr;
    // With bans of the sentences' own, [sentences, mask]: what each bans now, and that with the end words.
    MaskGroup* ownBans = nullptr;
    MaskGroup* ownBansOrEndWords = nullptr;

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
    int* unreported = nullptr;  // [sentences]: the Cause of bad data that the caller is yet to hear of
    Flags* flags = nullptr;

    // For caches. [2, sentences, beams, beams], for lengths that are even and odd: how many steps two beams
    // took together. It is null for over kMostSharingBeams.
    int* shared = nullptr;
    int* moveFrom = nullptr;  // [sentences, beams]: that between each beam's parent and the beam it replaced

    // Used within one step.
    Ending* fresh = nullptr;     // [sentences, beams]
    Ending* merged = nullptr;    // [sentences, nBest]
    int* nextHistory = nullptr;  // as `history`
    int* tallies = nullptr;      // [sentences + 1], for a team to agree on a number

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

    // Where in `links` the beams that a sentence had at a length of 1 or more begin.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t LinksAt(std::int64_t length, std::int64_t sentence) const {
        return ((length - 1) * sentences + sentence) * beams;
    }
};

// One sentence of a search, as the threads that work on it see it.
struct Sentence {
    KBEST_HOST_DEVICE Sentence(const State& search, std::int64_t slot)
        : s(search),
          number(slot),
          firstRow(slot * search.beams),
          brief(search.briefs[slot]),
          limits(brief.limits) {}

    [[nodiscard]] KBEST_HOST_DEVICE Link* Links(int length) const {
        return s.links + s.LinksAt(length, number);
    }
    [[nodiscard]] KBEST_HOST_DEVICE float Divisor(int length) const {
        return length == limits.maxLength || !limits.hasPenalty ? limits.lastDivisor : s.Divisor(length);
    }

    // BeamStep's continuation of this rank.
    [[nodiscard]] KBEST_HOST_DEVICE Link Candidate(int rank) const {
        const std::int64_t at = number * s.candidates + rank;
        return {s.candidateWords[at], s.candidateParents[at], s.candidateScores[at]};
    }

    const State& s;
    std::int64_t number;
    std::int64_t firstRow;
    const Brief& brief;
    Limits limits;
};

}  // namespace kbest::search
