// Attention as a stage. Packed sources, a prompt and a step over beam caches differ only in where each
// query's keys lie, so every query row comes with a description of its own.
#pragma once

#include <kbest/host_device.h>

#include <cstdint>

#include "core/stages.h"

namespace kbest::attention {

inline constexpr int kMaxHeadWidth = 256;
// For Problem::runRows, where all tokens of a sequence see the same keys.
inline constexpr int kSequenceRunRows = 8;

// What one row of queries attends to. Distances are in bytes.
struct alignas(16) Span {
    std::uintptr_t start = 0;       // from Memory::keys and Memory::values to position 0 of beam 0
    std::int64_t layerStride = 0;   // times Memory::layer, it adds to `start`
    const int* ancestry = nullptr;  // for each position, the beam whose cache holds it; null for `beam`
    int count = 0;                  // it sees the positions below this. With 0 its output is zeros
    int position = 0;               // its own, for relative positions and the window
    int beam = 0;                   // whose cache gets its new key and value

    bool operator==(const Span&) const = default;
};

// The keys and values of all rows. A position has `keyHeads` dense heads. Distances are in bytes.
struct Memory {
    // Numbers and not pointers, since sentences that lie in allocations of their own count from address 0.
    std::uintptr_t keys = 0;
    std::uintptr_t values = 0;
    std::int64_t positionStride = 0;
    std::int64_t beamStride = 0;
    int layer = 0;
    bool isAligned = false;   // whether every position of every span starts at a multiple of 16 bytes
    bool isNarrowed = false;  // only on the CPU: it is bfloat16, though the tables are float32

    // From `keys` or `values` to one position's first head.
    [[nodiscard]] KBEST_HOST_DEVICE std::uintptr_t Offset(const Span& span, int position, int beam) const {
        return span.start + layer * span.layerStride + position * positionStride + beam * beamStride;
    }
};

// Terms of a score that depend on the distance, key's position - query's, clamped to [-reach, reach]. Row
// distance + reach of either table applies, or with `buckets` the row that this entry of it names. The tables
// may be absent, and have any float type and strides.
struct Relative {
    int reach = 0;
    const int* buckets = nullptr;
    core::Table bias = {};  // [rows, heads], added after the scale
    core::Table keys = {};  // [rows, head width], added to each key
};

// output = softmax(scale x query . keys + bias) x values, for each head, with the softmax in float32.
//
// Each table has `outer` rows of dense heads, and an `inner` of 1. They have one float type, as the memory
// has unless it is narrowed.
struct Problem {
    core::Table queries;
    core::Table output;
    const Span* spans = nullptr;  // one for each row, on the device
    Memory memory = {};
    // Absent, or in a step each row's key and value at its own position, which is its span's last. They are
    // attended to, and stored in the memory.
    core::Table newKeys = {};
    core::Table newValues = {};

    int heads = 1;
    int keyHeads = 1;  // each serves heads / keyHeads neighbouring heads
    int headWidth = 1;
    float scale = 1;
    int window = 0;  // above 0, a row sees only the positions that are less than this far from its own
    Relative relative = {};

    int longestSpan = 0;  // no count is above it
    // How many neighbouring rows mostly see the same positions, and so may share their loads on a GPU. Above
    // 1 in a step, they are one sentence's beams, and a NaN among the values of one may reach the others.
    int runRows = 1;
    // Whether all writes to the spans, the ancestry, the memory and the relative tables ended before any
    // kernel that is still running began. A kernel may then load them while the one before it runs.
    bool isMemorySettled = false;
};

// The greatest Problem::longestSpan that a GPU treats like this one.
inline int PlannedSpanFor(int longestSpan) {
    for (const int planned : {32, 64, 128}) {
        if (longestSpan <= planned) return planned;
    }
    return 1 << 30;
}

// A row reads no position outside its span. On the CPU, its result depends neither on the other rows nor on
// the threads.
void Attend(core::Stages& stages, const Problem& problem);

// Its backends.
void RunCpu(core::Stages& stages, const Problem& problem);
void RunCuda(const Problem& problem, const DeviceLimits& gpu, CUstream_st* stream);

}  // namespace kbest::attention
