// What the kernels of sums and maxima read.
#pragma once

#include <cstdint>
#include <tuple>

#include "fold/cpu/plan.h"

namespace kbest::fold::cpu {

// Evenly spaced lines of contiguous items: whole rows, the chunks of one row, or the lines of a matrix whose
// columns are the rows. The items are read where they lie, in their own type.
struct Lines {
    const void* first;
    int length;
    int count = 1;
    std::int64_t stride = 0;  // in items
};

// Gives the kernels for items of a type.
template <class Kernels>
using Chooser = const Kernels* (*)(TENSOR_DATA_TYPE type);
template <template <class> class Kernels>
using PerWideType =
    std::tuple<Chooser<Kernels<float>>, Chooser<Kernels<double>>, Chooser<Kernels<std::int64_t>>>;

inline constexpr int kSegmentChunks = kSegmentItems / kChunkItems;

// Calls reduce(lines, results) so that `results` gets an entry for each chunk of a segment of a contiguous
// row. Returns the number of chunks.
template <class Result, class Reduce>
int ReduceChunks(const core::Row& row, std::int64_t first, int count, Result* results, Reduce reduce) {
    const int whole = count / kChunkItems;
    const int rest = count % kChunkItems;
    if (whole > 0) reduce(Lines{row.Bytes(first), kChunkItems, whole, kChunkItems}, results);
    if (rest > 0) reduce(Lines{row.Bytes(first + count - rest), rest}, results + whole);
    return whole + (rest > 0 ? 1 : 0);
}

}  // namespace kbest::fold::cpu
