// A row's length, and the writing of its results.
#pragma once

#include <cstdint>

#include "select/cpu/kernels.h"
#include "topk/problem.h"

namespace kbest::topk {

struct RowID {
    std::int64_t outer;
    std::int64_t inner;
};

// In elements, from the data pointer to the row's first item.
constexpr std::int64_t RowOffset(const Strides& strides, RowID row) {
    return row.outer * strides.outer + row.inner * strides.inner;
}

// Clamps a bad length, and raises the problem's fault flag for it.
std::int64_t RowLength(const Problem& problem, RowID row);

// Writes all k slots of a row: the winners, then the filler.
template <class Key>
using RowWriter = void (*)(const Problem& problem, RowID row, const select::cpu::Candidates<Key>& winners);

template <class Key>
RowWriter<Key> ChooseRowWriter(TENSOR_DATA_TYPE type);

}  // namespace kbest::topk
