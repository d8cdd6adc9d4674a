// The vector loops of Sample on the host, for the best instruction set at hand.
#pragma once

#include <cstdint>

#include "decode/sample/weight.h"

namespace kbest::sampling::cpu {

struct Kernels {
    // Writes each logit's weight and bin, which is kBins for a weight of 0. Returns the sum of the weights
    // that are at least `least`.
    std::uint64_t (*weigh)(const float* logits, int count, LogitScaling scaling, std::uint32_t least,
                           std::uint32_t* weights, std::uint16_t* bins);
    // The first word from `from` on that is in `bin`. There must be one, and 64 readable bytes after it.
    int (*findBin)(const std::uint16_t* bins, int from, std::uint16_t bin);
};

Kernels ChooseKernels();

}  // namespace kbest::sampling::cpu
