// The first k of a stable sort, by plain comparisons. It shares no code with the library.
#pragma once

#include <cstdint>
#include <span>

#include "support/rows.h"

namespace kbest::test {

struct Selection {
    Rows values;  // [outer, k, inner]
    Rows index;   // the same shape, X_INT64
};

// `lengths` is empty or has one entry a row, which is clamped to [0, n].
Selection ReferenceTopK(const Rows& input, std::int64_t k, bool largest,
                        std::span<const std::int64_t> lengths = {});

}  // namespace kbest::test
