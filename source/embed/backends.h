// What Embed's front and its two backends share.
#pragma once

#include "core/fault_sink.h"
#include "embed/stage.h"

namespace kbest::embed {

// The rows of the two tables that one row of the output is made of.
struct Lookup {
    KBEST_HOST_DEVICE Lookup(const Problem& problem, std::int64_t row)
        : token(problem.tokens.Index(row)),
          position(problem.positionTable.IsPresent() ? problem.positions.Index(row) : kNoPosition),
          isTokenGood(token >= 0 && token < problem.table.matrix.outer),
          isPositionGood(position >= kNoPosition && position < problem.positionTable.outer) {}

    [[nodiscard]] KBEST_HOST_DEVICE bool IsGood() const { return isTokenGood && isPositionGood; }

    std::int64_t token;
    std::int64_t position;
    bool isTokenGood;
    bool isPositionGood;
};

// Settles each row's status, by core::ForEach.
struct CheckLookup {
    Problem problem;
    core::FaultSink sink;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t /*item*/) const {
        const Lookup lookup(problem, row);
        const core::Cause cause = lookup.isTokenGood ? core::Cause::kEmbedPosition : core::Cause::kEmbedToken;
        sink.Settle(row, lookup.IsGood() ? core::Cause::kNone : cause);
    }
};

void RunCpu(core::Stages& stages, const Problem& problem);
void RunCuda(const Problem& problem, CUstream_st* stream);

}  // namespace kbest::embed
