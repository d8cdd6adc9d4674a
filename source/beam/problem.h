// A checked BeamStep call as plain numbers and pointers, and the arithmetic that the backends share.
#pragma once

#include <kbest/dtype.h>
#include <kbest/host_device.h>

#include <cmath>
#include <cstdint>

namespace kbest::beam {

// Up to three axes of a tensor. Strides count elements, and are 0 along an axis that the tensor lacks.
struct Operand {
    void* data = nullptr;  // null if the call has no such tensor; aligned to its element only
    TENSOR_DATA_TYPE type = X_FLOAT;
    std::int64_t sentenceStride = 0;
    std::int64_t beamStride = 0;
    std::int64_t itemStride = 0;  // along words, a list of words, or the k results
    std::int64_t items = 0;

    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t Offset(std::int64_t sentence, std::int64_t beam,
                                                        std::int64_t item = 0) const {
        return sentence * sentenceStride + beam * beamStride + item * itemStride;
    }

    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t Integer(std::int64_t offset) const {
        if (type == X_INT) return static_cast<const std::int32_t*>(data)[offset];
        if (type == X_INT64) return static_cast<const std::int64_t*>(data)[offset];
        return static_cast<const std::int8_t*>(data)[offset];
    }

    KBEST_HOST_DEVICE void SetInteger(std::int64_t offset, int value) const {
        if (type == X_INT) {
            static_cast<std::int32_t*>(data)[offset] = value;
        } else {
            static_cast<std::int64_t*>(data)[offset] = value;
        }
    }
};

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
