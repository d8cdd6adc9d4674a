// A checked BeamStep call as plain numbers and pointers, and the arithmetic that the backends share.
#pragma once

#include <kbest/host_device.h>

#include <cmath>
#include <cstdint>

#include "core/fault_sink.h"
#include "decode/word_rules.h"

namespace kbest::beam {

using namespace decode;  // NOLINT(google-build-using-namespace): for WordRules and its masks

// x is logit + bias, rounded to f32, and a word's log-probability is (x - maximum) * scale - logSum.
// Subtracting first keeps the best word's term at 0, however low the temperature and large the logits.
struct Normaliser {
    float maximum = 0;
    float logSum = 0;  // log(sum of exp((x - maximum) * scale))
};

// Asks for the score of continuing a beam with a word, whether or not that is among the best k.
struct alignas(8) ScoreQuery {
    int word;  // kNoWord scores -inf
    float score;
};

// A beam's queries. The first names no word: it receives the beam's best word and that word's score.
struct alignas(16) ScoreQueries {
    ScoreQuery* items = nullptr;
    int count = 0;
};

// All four sizes are at least 1, and k <= beams x vocabulary < 2^31.
struct Problem : WordRules {
    std::int64_t sentences = 1;
    int beams = 1;
    int k = 1;

    Table logits;
    Table beamScores;  // absent for all 0
    Table forced;
    Table finished;
    Table scores;
    Table parents;
    Table words;

    bool isLogProbs = false;
    float inverseTemperature = 1;
    int padWord = 0;
    // Whether the words that are banned or not allowed stay out of a row's normaliser, so that the others
    // share their probability. No word may then be forced.
    bool normalisesAfterBans = false;

    core::FaultSink faults;  // its status is cleared
    // [sentences], or null. With isLogProbs, 1 is written for a sentence that has an x above 0.
    int* sawPositive = nullptr;

    // The rest are null unless another operator needs them.
    // [sentences]: a search's step may take only some of its sentences. `logits`, `allowed` and
    // `normalisers` then have those alone, each at its *place*, and this gives each place's number in every
    // other array. No two are equal, but any may be -1 for a place that is skipped.
    const int* slots = nullptr;
    const ScoreQueries* queries = nullptr;  // [sentences, beams]
    Normaliser* normalisers = nullptr;      // [sentences, beams]: receives each live beam's, and else NaN

    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t SentenceAt(std::int64_t place) const {
        return slots != nullptr ? slots[place] : place;
    }
    [[nodiscard]] KBEST_HOST_DEVICE bool IsFinished(std::int64_t sentence, std::int64_t beam) const {
        return finished.IsPresent() && finished(sentence, beam).Get() != 0;
    }
    [[nodiscard]] KBEST_HOST_DEVICE float BeamScore(std::int64_t sentence, std::int64_t beam) const {
        return beamScores.IsPresent() ? beamScores(sentence, beam).At<float>() : 0;
    }
};

// Never NaN for a finite normaliser, and never lower for a higher x. `penalty` is 1 for a word not repeated.
KBEST_HOST_DEVICE inline float ScoreOf(float x, Normaliser normaliser, float scale, float penalty,
                                       float beamScore) {
#ifdef __CUDA_ARCH__
    // Every kernel must round alike, so none may fuse these.
    const float logProb = __fmul_rn(x - normaliser.maximum, scale) - normaliser.logSum;
    const float score = __fadd_rn(beamScore, __fmul_rn(logProb, penalty));
#else
    const float logProb = (x - normaliser.maximum) * scale - normaliser.logSum;
    const float score = beamScore + logProb * penalty;
#endif
    return score > -INFINITY ? score : -INFINITY;  // the product can overflow beside a beam score of -inf
}

}  // namespace kbest::beam
