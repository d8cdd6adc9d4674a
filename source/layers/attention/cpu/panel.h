// Attention for a few neighbouring rows of one sequence, on the calling thread.
#pragma once

#include <algorithm>
#include <cstdint>

#include "layers/attention/cpu/kernels.h"
#include "layers/attention/cpu/relative.h"
#include "layers/attention/stage.h"

namespace kbest::attention::cpu {

// A panel's rows take turns at each tile of keys, which so comes from the first-level cache.
inline constexpr int kMostPanelRows = 16;

// Positions, rows or heads in [first, end).
struct Range {
    std::int64_t first = 0;
    std::int64_t end = 0;

    [[nodiscard]] std::int64_t Count() const { return end - first; }
    [[nodiscard]] bool IsEmpty() const { return end <= first; }
    [[nodiscard]] Range Within(Range other) const {
        return {std::max(first, other.first), std::min(end, other.end)};
    }
    // The least range that covers both.
    [[nodiscard]] Range With(Range other) const {
        if (IsEmpty() || other.IsEmpty()) return IsEmpty() ? other : *this;
        return {std::min(first, other.first), std::max(end, other.end)};
    }
};

inline Range SeenBy(const Span& span, std::int64_t window) {
    const Range all{0, span.count};
    return window > 0 ? all.Within({span.position - window + 1, span.position + window}) : all;
}

inline TENSOR_DATA_TYPE MemoryType(const Problem& problem) {
    return problem.memory.isNarrowed ? X_BFLOAT16 : problem.queries.type;
}

// The beam whose cache holds one of a row's positions.
inline int BeamAt(const Problem& problem, const Span& span, std::int64_t position) {
    const bool isNew = problem.newKeys.IsPresent() && position == span.count - 1;
    return span.ancestry == nullptr || isNew ? span.beam : span.ancestry[position];
}

// One thread's scratch. A query is one head of one row.
struct Room {
    int width;  // of a head, padded to whole vectors
    std::int64_t scoreStride;
    float* vectors;  // for each query: the query itself, and later its sum of values
    float* scores;   // a row for each query, indexed by position
    float* totals;   // for each query: its greatest score, and later the sum of its weights
    float* terms;    // for RelativeTables
    // One head's keys and values as padded floats, indexed by position.
    float* packedKeys;
    float* packedValues;
};

// The rows' spans have one start. Unless the only key head `isPacked`, the memory is float32 or bfloat16, in
// whole vectors.
void RunPanel(const Problem& problem, const RelativeTables& relative, const Room& room, Range rows,
              Range keyHeads, bool isPacked);

}  // namespace kbest::attention::cpu
