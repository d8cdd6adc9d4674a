// The first k of a stable sort, by plain comparisons. It shares no code with the library.
#pragma once

#include <cstdint>
#include <functional>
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

// The first k slots of each row for which keeps(row, rank) holds. Slots past their end are empty.
Selection Keeping(const Selection& ranked, std::int64_t k,
                  const std::function<bool(std::int64_t, std::int64_t)>& keeps, bool largest);

// Whether two slots of a row tie.
bool AreEqual(const Rows& values, std::int64_t row, std::int64_t rank, std::int64_t otherRank);

}  // namespace kbest::test
