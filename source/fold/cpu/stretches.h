// Walks neighbouring rows of a table with no division and no switch on the type for each.
#pragma once

#include <algorithm>
#include <cstdint>

#include "fold/wide.h"

namespace kbest::fold::cpu {

// Calls move(element, i, r) for the first `count` items i of each of the rows firstRow + r, in stretches of
// evenly spaced rows.
template <class T, class Move>
void ForEachElement(const Table& view, std::int64_t firstRow, int rows, int count, Move move) {
    const bool hasOneAxis = view.inner == 1;
    const std::int64_t stride = hasOneAxis ? view.strides.outer : view.strides.inner;
    for (int done = 0; done < rows;) {
        const std::int64_t row = firstRow + done;
        const std::int64_t even = hasOneAxis ? rows : view.inner - row % view.inner;
        const auto stretch = static_cast<int>(std::min<std::int64_t>(even, rows - done));
        T* const start = view[row].template Address<T>();
        for (int i = 0; i < count; ++i) {
            T* const elements = start + i * view.strides.along;
            // The compiler makes vectors of the first loop.
            if (stride == 1) {
                for (int r = 0; r < stretch; ++r) move(elements[r], i, done + r);
            } else {
                for (int r = 0; r < stretch; ++r) move(elements[r * stride], i, done + r);
            }
        }
        done += stretch;
    }
}

// Writes value(r) as the one result of each of those rows.
template <class Wide, class Value>
void WriteRows(const Table& output, std::int64_t firstRow, int rows, Value value) {
    DispatchDataType<TypesIn<Wide>>(output.type, [&]<class T>(std::type_identity<T>) {
        ForEachElement<T>(output, firstRow, rows, 1, [&](T& element, int /*i*/, int r) {
            element = FromWide<T>(static_cast<Wide>(value(r)));
        });
    });
}

}  // namespace kbest::fold::cpu
