// The launchers of BeamStep's kernels, and what they pass to each other.
#pragma once

#include <cstdint>

#include "decode/beam_step/cuda/chooser_plan.h"

struct CUstream_st;

namespace kbest::beam {

struct alignas(16) ChunkSummary {
    float maximum;    // of x
    float rest;       // the sum of exp((x - maximum) * scale), minus 1; NaN if the chunk has a NaN or +inf
    float bestPlain;  // the highest x of the words that are neither ruled out nor penalised
    float bestPenalised;  // and of the penalised ones
};

// Sentences that run at once and share the scratch. Their rows have fewer than 2^31 chunks in all.
struct Batch {
    Problem problem;
    std::int64_t firstSentence = 0;
    unsigned sentences = 0;
    unsigned chunksPerRow = 0;
    bool hasWordRules = false;          // one test spares a plain call several
    ChunkSummary* summaries = nullptr;  // [sentences, beams, chunksPerRow]
};

// Turns lists of words into masks.
struct MaskJob {
    Table list;
    int vocabulary = 0;
    std::int64_t sentences = 0;  // 1 if they share their lists
    int beams = 0;               // likewise
    MaskGroup* masks = nullptr;  // [sentences, beams, MaskGroups(vocabulary)]
};

void LaunchMasks(const MaskJob& job, CUstream_st* stream);

// The one read of the logits.
void LaunchSummarise(const Batch& batch, CUstream_st* stream);

// Writes the results from the summaries and the few chunks that can hold a winner, and scores any probes.
void LaunchChoose(const Batch& batch, const ChooserPlan& plan, CUstream_st* stream);

// The probes alone.
void LaunchProbes(const Batch& batch, const DeviceLimits& limits, CUstream_st* stream);

// For WriteEligible. It needs no summaries.
void LaunchEligible(const Batch& batch, float* rows, CUstream_st* stream);

// For more than a cluster can choose among. `keys` is [sentences, beams, words]. Their order as int64 is that
// of the continuations within a beam, and their upper halves as int32 have the order of the scores.
void LaunchKeys(const Batch& batch, std::int64_t* keys, CUstream_st* stream);

// The best of each beam, and the best of those for each sentence.
struct Shortlist {
    int perBeam;
    const std::int64_t* keys;  // [sentences, beams, perBeam]
    const int* words;          // the same shape
    const int* winners;        // [sentences, k], positions in a sentence's beams x perBeam
};

void LaunchWriteShortlist(const Batch& batch, const Shortlist& shortlist, CUstream_st* stream);

}  // namespace kbest::beam
