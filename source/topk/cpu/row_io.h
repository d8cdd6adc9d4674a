// A row's length, and the writing of its results.
#pragma once

#include <cstdint>

#include "topk/cpu/selector/kernels.h"
#include "topk/problem.h"

namespace kbest::topk {

struct RowID {
    std::int64_t outer;
    std::int64_t inner;
};

// Clamped to [0, n].
std::int64_t RowLength(const Problem& problem, RowID row);

// The winners of a run of rows along the inner axis. Winner i of row r is entry i * pitch + r * rowPitch.
template <class Key>
struct Winners {
    select::cpu::Candidates<Key> list;  // its count is that of one row
    std::int64_t rows = 1;
    std::int64_t pitch = 1;
    std::int64_t rowPitch = 1;
};

// Writes all k slots of each row: the winners, then the filler.
template <class Key>
using RowWriter = void (*)(const select::cpu::Kernels<Key>& kernels, const Problem& problem, RowID first,
                           const Winners<Key>& winners);

template <class Key>
RowWriter<Key> ChooseRowWriter(TENSOR_DATA_TYPE type);

}  // namespace kbest::topk
