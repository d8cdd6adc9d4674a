// A checked Sample call as plain numbers and pointers.
#pragma once

#include <kbest/search_settings.h>

#include <cstdint>

#include "core/fault_sink.h"
#include "core/stages.h"
#include "decode/beam_step/problem.h"

namespace kbest::sampling {

using core::Table;

// Up to this top-k, TopK selects the candidates and the draw reads only those, with a GPU thread for each.
inline constexpr int kMaxCandidates = 1024;
// With no top-k, a histogram of a longer row beats a sort (4,096 x 512 on an H100: 25 against 90 us).
inline constexpr int kMaxSortedRow = 256;

// There is at least one row and one word.
struct Problem {
    std::int64_t rows = 1;
    int vocabulary = 1;
    int topK = 1;  // in [1, vocabulary]; it limits every row

    Table logits;  // after the bias, the penalties and the bans
    Table temperatures;
    Table topKs;
    Table topPs;
    Table minPs;
    Table epsilons;
    Table seeds;
    Table offsets;
    Table nextOffsets;
    Table words;
    Table logProbs;

    // TopK's result for the logits, [rows, CandidateCount()], best first. Absent for whole rows on a GPU.
    Table candidateLogits;
    const int* candidateWords = nullptr;

    float temperature = 1;
    float topP = 1;
    float minP = 0;
    float epsilon = 0;
    std::uint64_t seed = 0;
    std::uint64_t offset = 0;
    // In a graph that draws anew at each launch: how often each row has drawn. It is added to the offset.
    std::uint64_t* replays = nullptr;
    // [rows], or null: each row's index in `seeds` and `offsets`, or -1 if its word does not matter.
    const int* slots = nullptr;
    core::FaultSink faults;
    // [rows], or null: the bad data that the stages before the draw found. See EarlierFault.
    const int* earlierFaults = nullptr;

    // For the model's own log-probability of the drawn word.
    Table modelLogProbs;
    Table modelLogits;
    const beam::Normaliser* normalisers = nullptr;

    [[nodiscard]] KBEST_HOST_DEVICE bool ReadsWholeRows() const {
        return topK > (topK == vocabulary ? kMaxSortedRow : kMaxCandidates);
    }
    // A draw from whole rows needs only each row's maximum from TopK.
    [[nodiscard]] KBEST_HOST_DEVICE int CandidateCount() const { return ReadsWholeRows() ? 1 : topK; }
};

// Checks the settings that hold for every row, and gives them to a problem that has its vocabulary.
void SetFilters(const char* op, const SamplingSettings& settings, Problem& problem);

// The stage that draws a word for every row, from logits that need no more adjusting.
void Draw(core::Stages& stages, Problem problem);

// The backends of Draw. Each function draws a word for every row. The last two are for a GPU, with at most
// kMaxBlocks a launch.
inline constexpr std::int64_t kMaxBlocks = 1 << 30;
void RunCpu(core::Stages& stages, const Problem& problem);
void DrawFromCandidates(core::Stages& stages, const Problem& problem);
void DrawFromWholeRows(core::Stages& stages, const Problem& problem);

}  // namespace kbest::sampling
