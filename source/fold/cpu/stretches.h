// Walks neighbouring rows of a table with no division and no switch on the type for each.
#pragma once

#include <algorithm>
#include <cstdint>

#include "fold/wide.h"

namespace kbest::fold::cpu {

// Calls visit(row, stride, r, count) for each stretch of evenly spaced rows among `rows` neighbours. It
// begins with row firstRow + r.
template <class Visit>
void ForEachStretch(const Table& view, std::int64_t firstRow, int rows, Visit visit) {
    const std::int64_t stride = view.inner == 1 ? view.strides.outer : view.strides.inner;
    const bool hasOneAxis = view.strides.outer == view.inner * stride;
    for (int done = 0; done < rows;) {
        const std::int64_t row = firstRow + done;
        const std::int64_t even = hasOneAxis ? rows : view.inner - row % view.inner;
        const auto stretch = static_cast<int>(std::min<std::int64_t>(even, rows - done));
        visit(view[row], stride, done, stretch);
        done += stretch;
    }
}

// Calls move(element, i, r) for the first `count` items i of each of the rows firstRow + r.
template <class T, class Move>
void ForEachElement(const Table& view, std::int64_t firstRow, int rows, int count, Move move) {
    ForEachStretch(view, firstRow, rows,
                   [&](const core::Row& row, std::int64_t stride, int done, int stretch) {
                       for (int i = 0; i < count; ++i) {
                           T* const elements = row.Address<T>(i);
                           // The compiler makes vectors of the first loop.
                           if (stride == 1) {
                               for (int r = 0; r < stretch; ++r) move(elements[r], i, done + r);
                           } else {
                               for (int r = 0; r < stretch; ++r) move(elements[r * stride], i, done + r);
                           }
                       }
                   });
}

}  // namespace kbest::fold::cpu
