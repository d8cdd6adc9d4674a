// How rows are shared among threads on the host.
//
// A row is cut into segments, and those into chunks, by its length alone. A chunk is summed in vectors; a
// segment adds up its chunks in turn, and a row its segments. So the threads and the strides decide only who
// does what, and never a bit of the result.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "fold/wide.h"

namespace kbest::fold::cpu {

inline constexpr int kChunkItems = 512;
inline constexpr std::int64_t kSegmentItems = 64 * kChunkItems;
inline constexpr int kMaxGroupRows = 16;  // a cache line of floats
inline constexpr std::size_t kMaxStateBytes = 16;

// Rows that are not longer than this go one to a vector lane instead, and add up their items in turn.
inline constexpr int kShortItems = 16;
inline constexpr int kShortGroupRows = 128;

struct Plan {
    std::int64_t rows = 0;
    std::int64_t n = 0;
    int groupRows = 1;  // rows that a thread takes together
    std::int64_t groups = 0;
    std::int64_t segments = 0;
    int threads = 1;
    bool isSplit = false;  // threads share a group's segments, and leave their states in scratch
    std::size_t scratchBytes = 0;

    [[nodiscard]] bool IsShort() const { return n > 0 && n <= kShortItems; }
    [[nodiscard]] int RowsOf(std::int64_t group) const {
        return static_cast<int>(std::min<std::int64_t>(groupRows, rows - group * groupRows));
    }
};

// For the threads that a parallel region started here would get.
Plan MakePlan(const Table& input);

// Calls task(i) for each i in [0, count), on the plan's threads.
void RunTasks(const Plan& plan, std::int64_t count, const std::function<void(std::int64_t)>& task);

// By reference, so that nothing is allocated.
template <class Task>
void ForEachTask(const Plan& plan, std::int64_t count, const Task& task) {
    RunTasks(plan, count, std::cref(task));
}

}  // namespace kbest::fold::cpu
