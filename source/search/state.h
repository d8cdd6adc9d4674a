// A search's settings and memory as plain numbers and pointers, for the host and for kernels.
#pragma once

#include <kbest/host_device.h>

#include <cstdint>
#include <limits>

#include "decoding/operand.h"

namespace kbest::search {

inline constexpr const char* kOperator = "BeamSearch";
inline constexpr int kNoWord = -1;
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

struct State {
    int sentences = 0;
    int beams = 1;
    int candidates = 1;  // BeamStep's k, which is at least `beams`
    int nBest = 1;
    int maxLength = 1;
    int minLength = 0;
    int padWord = 0;
    int ngramSize = 0;
    bool scoreForcedWords = true;
    Outlook outlook = Outlook::AnyLength;

    int endWordCount = 0;
    int bannedWordCount = 0;
    int promptWidth = 0;   // 0 if no rule reads the history
    int historyWidth = 0;  // likewise
    int banWidth = 0;

    // Set once.
    const int* endWords = nullptr;
    const int* bannedWords = nullptr;
    const float* divisors = nullptr;  // [maxLength + 1], by length; monotone

    // Set for each batch.
    int* maxLengths = nullptr;  // [sentences]
    int* startWords = nullptr;  // [sentences]
    int* script = nullptr;      // [sentences, maxLength]: each step's forced word, or kNoWord
    int* prompts = nullptr;     // [sentences, promptWidth], after as many kNoWord as fill the row

    // BeamStep's inputs.
    float* scores = nullptr;  // [sentences, beams]
    int* ignored = nullptr;   // [sentences, beams]: whether the row's logits do not matter
    int* forced = nullptr;    // [sentences]
    int* history = nullptr;   // [sentences, beams, historyWidth]: the prompt, the words, then kNoWord
    // [sentences, beams, banWidth]: the banned words, a slot for each end word if there is a minimum length,
    // and one for each place in the history if there is an n-gram rule.
    int* bans = nullptr;

    // BeamStep's outputs, each [sentences, candidates].
    float* candidateScores = nullptr;
    int* candidateParents = nullptr;
    int* candidateWords = nullptr;

    // Progress.
    Link* links = nullptr;      // [maxLength, sentences, beams]
    Ending* best = nullptr;     // [sentences, nBest], best first
    int* bestCounts = nullptr;  // [sentences]
    int* steps = nullptr;       // [sentences]
    int* done = nullptr;        // [sentences]
    int* unfinished = nullptr;  // how many sentences are not done
    int* allDone = nullptr;

    // Used within one step.
    Ending* fresh = nullptr;     // [sentences, beams]
    Ending* merged = nullptr;    // [sentences, nBest]
    int* nextHistory = nullptr;  // as `history`

    // For the caller, each [sentences, beams].
    decoding::Operand words;
    decoding::Operand parents;
    decoding::Operand parentRows;

    // Where in `links` the beams that a sentence had at a length of 1 or more begin.
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t LinksAt(std::int64_t length, std::int64_t sentence) const {
        return ((length - 1) * sentences + sentence) * beams;
    }
};

}  // namespace kbest::search
