// A checked TopK call as plain numbers and pointers: all that the planner and the backends see.
#pragma once

#include <cstdint>

#include "core/table.h"
#include "select/order.h"

namespace kbest::topk {

using core::Strides;
using core::Table;

// The best k of the n items in each row. There is at least one row, 1 <= k <= n < 2^31, and the outputs lie
// apart from the inputs.
struct Problem {
    Table input;
    Table values;        // its length is k, even if it is absent
    Table index = {};    // one of the two may be absent
    Table lengths = {};  // absent, or one for each row. One outside [0, n] is clamped to that range
    bool largest = true;
    bool sorted = true;

    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t N() const { return input.length; }
    [[nodiscard]] KBEST_HOST_DEVICE std::int64_t K() const { return values.length; }
    [[nodiscard]] select::Ranking Ranking() const { return select::Ranking::Of(input.type, largest); }
};

}  // namespace kbest::topk
