// The launchers of BeamStep's kernels, and what they pass to each other.
#pragma once

#include <kbest/block/shared_layout.h>
#include <kbest/device_limits.h>

#include <cstdint>
#include <optional>

#include "decode/beam_step/problem.h"
#include "select/cuda/sizes.h"

struct CUstream_st;

namespace kbest::beam {

// A row is cut at multiples of this many words, whatever its address, so that its sum has one order.
inline constexpr int kChunkWords = 1024;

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
    bool hasWordRules = false;          // so that a call with none makes only one test
    ChunkSummary* summaries = nullptr;  // [sentences, beams, chunksPerRow]
};

// Lists of words, and the masks that LaunchMasks makes of them.
struct WordLists {
    Table list;
    int vocabulary = 0;
    std::int64_t sentences = 0;  // 1 if they share their lists
    int beams = 0;               // likewise
    MaskGroup* masks = nullptr;  // [sentences, beams, MaskGroups(vocabulary)]
};

void LaunchMasks(const WordLists& lists, CUstream_st* stream);

// Writes each chunk's summary. This is the only full read of the logits.
void LaunchSummarise(const Batch& batch, CUstream_st* stream);

// The launch shape and shared memory of the selection kernel.
struct SelectorPlan {
    static constexpr std::size_t kStateBytes = 176;
    static constexpr std::size_t kEntryBytes = 16;  // of a candidate, and of a beam's scorer

    int threads = 0;
    int clusterSize = 1;
    select::Quorum quorum;
    unsigned capacity = 0;  // candidates in a list
    SharedArray<std::byte> state;
    SharedArray<std::byte> parts;
    SharedArray<std::byte> lists;  // a block's own chunks, its own words, and the selected chunks
    SharedArray<std::byte> scorers;
    std::size_t sharedBytes = 0;
};

// Empty if k or the number of beams is too large for shared memory.
std::optional<SelectorPlan> PlanSelector(const Problem& problem, const DeviceLimits& limits);

// Writes the results from the summaries and the few chunks that can hold one, and answers any queries.
void LaunchSelect(const Batch& batch, const SelectorPlan& plan, CUstream_st* stream);

// Only answers the queries.
void LaunchQueries(const Batch& batch, const DeviceLimits& limits, CUstream_st* stream);

// For WriteEligible. It needs no summaries.
void LaunchEligible(const Batch& batch, float* rows, CUstream_st* stream);

// For a k or a beam count too large for LaunchSelect. `keys` is [sentences, beams, words]. As int64 they have
// the order of a beam's continuations, and their upper halves as int32 have the order of the scores.
void LaunchKeys(const Batch& batch, std::int64_t* keys, CUstream_st* stream);

// The best of each beam, and the best of those for each sentence.
struct TopKResults {
    int perBeam;
    const std::int64_t* keys;  // [sentences, beams, perBeam]
    const int* words;          // the same shape
    const int* winners;        // [sentences, k], positions in a sentence's beams x perBeam
};

void LaunchWriteResults(const Batch& batch, const TopKResults& best, CUstream_st* stream);

}  // namespace kbest::beam
