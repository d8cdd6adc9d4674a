// The small passes of KthValue and TopKDistinct. core::ForEach calls each as step(row, i), in any order and
// on either device.
#pragma once

#include <cstdint>

#include "core/table.h"
#include "select/row_keys.h"

namespace kbest::ranking {

using core::Row;
using core::Table;

// Called for every slot of a row whose filled slots come first, it stores their number exactly once.
template <class IsFilled>
KBEST_HOST_DEVICE void CountFilled(std::int64_t slot, std::int64_t slots, IsFilled isFilled,
                                   const Row& count) {
    if (!isFilled(slot)) {
        if (slot == 0) count.Set(0, 0);
    } else if (slot + 1 == slots || !isFilled(slot + 1)) {
        count.Set(0, slot + 1);
    }
}

// Writes the input's items at `positions`. Positions outside the row come last, and give empty slots.
struct WriteItems {
    Table input;
    Table positions;
    Table order = {};  // if present, positions count in the sorted row, and this leads back to the input
    Table values;
    Table index;
    Table count = {};
    std::int64_t worstBits = 0;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t slot) const {
        const Row chosen = positions[row];
        const auto isFilled = [&](std::int64_t i) {
            return chosen.At<int>(i) >= 0 && chosen.At<int>(i) < input.length;
        };
        int position = isFilled(slot) ? chosen.At<int>(slot) : -1;
        if (position >= 0 && order.data != nullptr) position = order[row].At<int>(position);
        values[row].Set(slot, position < 0 ? worstBits : input[row].Get(position));
        index[row].Set(slot, position);
        CountFilled(slot, positions.length, isFilled, count[row]);
    }
};

// Replaces the position of each item that differs from its row's `wanted` value by -1.
struct KeepTies {
    Table values;
    Table wanted;
    Table positions;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t i) const {
        if (select::KeyAt(values[row], i, true) != select::KeyAt(wanted[row], 0, true))
            positions[row].At<int>(i) = -1;
    }
};

// In sorted rows, marks an item that starts a run of equal values with its position, and any other with the
// row's length.
struct MarkRunStarts {
    Table sorted;
    Table marks;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t i) const {
        const Row items = sorted[row];
        const bool startsRun = i == 0 || select::KeyAt(items, i, true) != select::KeyAt(items, i - 1, true);
        marks[row].At<int>(i) = static_cast<int>(startsRun ? i : sorted.length);
    }
};

struct WriteZero {
    Table target;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t i) const { target[row].Set(i, 0); }
};

}  // namespace kbest::ranking
