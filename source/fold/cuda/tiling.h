// How rows are shared among a GPU's threads. These plans are pure, and need no GPU.
//
// A thread holds a run of neighbouring items of one row. Runs combine along the balanced binary tree over
// their positions, whose nodes are the aligned ranges of a power of two. Every part that a plan makes is such
// a node, so a plan may depend on the batch, the strides and the card without changing a bit of the result.
#pragma once

#include <kbest/device_limits.h>

#include <cstddef>
#include <cstdint>

#include "fold/wide.h"

namespace kbest::fold::cuda {

inline constexpr int kWarpBits = 5;
inline constexpr int kSectorBytes = 32;
inline constexpr int kMaxThreads = 1024;
inline constexpr int kRunBytes = 128;              // of wide items
inline constexpr int kSlotBytes = kRunBytes + 16;  // a thread's shared memory

// A block takes one piece of each row of a group. A piece has one run for each of its threads.
struct Tiling {
    std::int64_t rows = 0;
    std::int64_t n = 0;
    int runBits = 0;  // the logarithms of a run's items, a row's threads and a group's rows
    int rowThreadBits = 0;
    int rowBits = 0;
    bool isAcross = false;  // neighbouring threads take neighbouring rows instead of neighbouring runs
    std::int64_t groups = 0;
    std::int64_t pieces = 0;

    [[nodiscard]] int Threads() const { return 1 << (rowThreadBits + rowBits); }
    [[nodiscard]] std::int64_t Blocks() const { return groups * pieces; }
    [[nodiscard]] std::size_t SharedBytes() const { return static_cast<std::size_t>(Threads()) * kSlotBytes; }
};

// For a kernel that writes every item: whole rows where they fit in a block's registers.
Tiling PlanMap(const Table& input, const DeviceLimits& limits);

// For a kernel that leaves one state for each piece.
Tiling PlanFold(const Table& input, const DeviceLimits& limits);
// For folding those states in turn, one to a run.
Tiling PlanMerge(const Tiling& earlier, const DeviceLimits& limits);

}  // namespace kbest::fold::cuda
