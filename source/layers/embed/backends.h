// What Embed's two backends share.
#pragma once

#include "layers/embed/stage.h"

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

void RunCpu(core::Stages& stages, const Problem& problem);
void RunCuda(const Problem& problem, CUstream_st* stream);

}  // namespace kbest::embed
