// The vector loops of BeamStep on the host, for the best instruction set at hand.
//
// They work on chunks: runs of words that start at multiples of kChunkWords in their row, wherever the row
// lies in memory. So the order of every sum depends on the size of the vocabulary alone.
#pragma once

#include <cstdint>

#include "decode/beam_step/problem.h"

namespace kbest::beam::cpu {

inline constexpr int kChunkWords = 1024;

struct Chunk {
    std::int64_t sentence;
    std::int64_t place;  // the sentence's index in the logits
    int beam;
    int firstWord;
    int words;
};

// A chunk's x, followed by enough -inf to fill whole vectors.
struct alignas(64) ChunkValues {
    float x[kChunkWords];
};

struct Summary {
    float maximum;  // +inf if any x is NaN or +inf
    float sum;      // of exp((x - maximum) * scale), where the maximum is finite and isLogProbs is false
};

struct Kernels {
    void (*load)(const Problem& problem, const Chunk& chunk, ChunkValues& values);
    // These two leave out the words in the row's mask `hidden`, which may be null.
    Summary (*summarise)(const Problem& problem, const Chunk& chunk, const MaskGroup* hidden);
    // Summary::sum without the words that equal the maximum, each of which adds 1.
    float (*sumBelowOne)(const Problem& problem, const Chunk& chunk, const MaskGroup* hidden, float maximum);
    // Sets x to -inf for the chunk's words that are in the row's mask, and returns whether there are any.
    bool (*hide)(const MaskGroup* mask, const Chunk& chunk, ChunkValues& values);
    // An x that at least k of the words reach, found cheaply, or -inf.
    float (*floorOfBest)(const ChunkValues& values, int words, int k);
    // The first position from `from` on whose score without a penalty is at least `least`. With none before
    // `end`, it is `end` or more.
    int (*findScore)(const ChunkValues& values, int from, int end, Normaliser normaliser, float scale,
                     float beamScore, float least);
};

Kernels ChooseKernels();

}  // namespace kbest::beam::cpu
