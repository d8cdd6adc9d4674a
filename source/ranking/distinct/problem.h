// One pass of TopKDistinct for a small k: each piece of each row keeps its best k different values.
#pragma once

#include <cstdint>

#include "core/table.h"
#include "select/row_keys.h"

struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace kbest::ranking {

using core::Row;
using core::Table;

// The most values that one pass finds. On a GPU each lane of a warp holds one.
inline constexpr int kGpuScanWidth = 32;
inline constexpr int kCpuScanWidth = 64;

// All tables but the input hold int32 positions in the input's row, or -1 for none.
struct DistinctScan {
    Table input;
    Table candidates;  // equal values stand in the order of their positions; absent for the whole row
    Table ceiling;     // one position, whose value and all better ones are left out; absent for no limit
    Table found;       // k slots a piece, best first
    std::int64_t pieces = 1;
    int k = 1;
    bool largest = true;

    // What one warp or one thread does.
    struct Task {
        Row input;
        Row candidates;
        Row found;
        std::int64_t firstSlot;
        std::int64_t begin;
        std::int64_t end;
        std::uint64_t greatestKey;

        [[nodiscard]] KBEST_HOST_DEVICE int Position(std::int64_t i) const {
            return candidates.data == nullptr ? static_cast<int>(i) : candidates.At<int>(i);
        }
    };

    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t TaskCount() const { return input.RowCount() * pieces; }

    [[nodiscard]] KBEST_HOST_DEVICE Task TaskAt(std::int64_t number) const {
        const std::int64_t row = number / pieces;
        const std::int64_t piece = number % pieces;
        const std::int64_t length = candidates.data == nullptr ? input.length : candidates.length;
        Task task{input[row],       candidates[row],         found[row],
                  piece * k,        length * piece / pieces, length * (piece + 1) / pieces,
                  ~std::uint64_t{0}};
        if (ceiling.data == nullptr) return task;
        const int last = ceiling[row].At<int>(0);
        const std::uint64_t lastKey = last < 0 ? 0 : select::KeyAt(task.input, last, largest);
        if (lastKey == 0) task.end = task.begin;  // the row has no worse value
        task.greatestKey = lastKey - 1;
        return task;
    }
};

void RunDistinctScan(const DistinctScan& scan);
void LaunchDistinctScan(const DistinctScan& scan, CUstream_st* stream);

}  // namespace kbest::ranking
