// A checked BeamStep call as plain numbers and pointers, and the arithmetic that the backends share.
#pragma once

#include <kbest/host_device.h>

#include <cmath>
#include <cstdint>

#include "decoding/operand.h"

namespace kbest::beam {

using decoding::Operand;

// All four sizes are at least 1, and k <= beams x vocabulary < 2^31.
struct Problem {
    std::int64_t sentences = 1;
    int beams = 1;
    int vocabulary = 1;
    int k = 1;

    Operand logits;
    Operand beamScores;
    Operand bias;
    Operand banned;
    Operand repeated;  // absent when the penalty is 1
    Operand forced;
    Operand finished;
    Operand scores;
    Operand parents;
    Operand words;

    bool isLogProbs = false;
    float inverseTemperature = 1;  // x = (logit + bias) * inverseTemperature, each step rounded to f32
    float repetitionPenalty = 1;
    int padWord = 0;
    int* faultFlag = nullptr;
};

// The log-sum-exp of a row in two parts, since their sum would round away the second beside a large offset.
struct Normaliser {
    float maximum = 0;
    float logSum = 0;  // log(sum of exp(x - maximum))
};

// Never NaN for a finite normaliser, and never lower for a higher x. `penalty` is 1 for a word not repeated.
KBEST_HOST_DEVICE inline float ScoreOf(float x, Normaliser normaliser, float penalty, float beamScore) {
    const float logProb = (x - normaliser.maximum) - normaliser.logSum;
#ifdef __CUDA_ARCH__
    // Every kernel must round alike, so none may fuse these.
    const float score = __fadd_rn(beamScore, __fmul_rn(logProb, penalty));
#else
    const float score = beamScore + logProb * penalty;
#endif
    return score > -INFINITY ? score : -INFINITY;  // the product can overflow beside a beam score of -inf
}

}  // namespace kbest::beam
