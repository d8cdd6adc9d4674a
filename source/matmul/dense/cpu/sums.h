// The sums of a block of prepared rows for one span of columns, by each of the plan's methods.
#pragma once

#include <functional>

#include "matmul/dense/cpu/matrix_unit.h"
#include "matmul/dense/cpu/plan.h"

namespace kbest::dense::cpu {

struct Span {
    const Kernels& kernels;
    const MatrixUnit& unit;
    const Weight& weight;
    const core::Table& shortlist;
    std::int64_t first;
    std::int64_t columns;
    bool looksBeyond;  // whether this thread is the one to read the packed weights that follow
    std::int64_t rowCount;
    TileRows rows;
    std::byte* room;                       // for a copy of a block of the weights
    std::function<void(RowRange)> onSums;  // called once for each row, when its sums are complete
};

// The most that a span puts in its room.
std::int64_t RoomBytes(Method method, const Weight& weight);

// The sums are double for float64 weights, integers for int8 ones, and otherwise float.
void FindSums(Method method, const Span& span);

}  // namespace kbest::dense::cpu
