// Writes the results of neighbouring rows.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "fold/cpu/stretches.h"
#include "fold/cpu/tile.h"
#include "fold/problem.h"
#include "fold/reduce/cpu/best_kernels.h"

namespace kbest::fold::cpu {

// The most rows that are written at once.
inline constexpr int kMaxResults = 512;

// The one result of each of those rows.
template <class Wide>
void WriteRows(const Table& output, std::int64_t firstRow, int rows, const Wide* values) {
    DispatchDataType<TypesIn<Wide>>(output.type, [&]<class T>(std::type_identity<T>) {
        std::array<T, kMaxResults> narrow;
        const T* items = narrow.data();
        if constexpr (std::is_same_v<T, Wide>) {
            items = values;
        } else {
            ConvertItems(values, narrow.data(), rows);
        }
        ForEachStretch(output, firstRow, rows,
                       [&](const core::Row& row, std::int64_t stride, int r, int count) {
                           T* const elements = row.Address<T>();
                           if (stride == 1) {
                               std::copy_n(items + r, count, elements);
                           } else {
                               for (int i = 0; i < count; ++i) elements[i * stride] = items[r + i];
                           }
                       });
    });
}

// The same with value(r) for each.
template <class Wide, class Value>
void WriteEach(const Table& output, std::int64_t firstRow, int rows, Value value) {
    std::array<Wide, kMaxResults> values;
    for (int r = 0; r < rows; ++r) values[r] = static_cast<Wide>(value(r));
    WriteRows(output, firstRow, rows, values.data());
}

template <class Wide, class State>
void WriteSums(const SumProblem& problem, std::int64_t firstRow, int rows, const State* sums) {
    if (!std::is_integral_v<Wide> && problem.divisor != 1) {
        const auto divisor = static_cast<State>(problem.divisor);
        WriteEach<Wide>(problem.output, firstRow, rows, [&](int r) { return sums[r] / divisor; });
    } else if constexpr (std::is_same_v<State, Wide>) {
        WriteRows(problem.output, firstRow, rows, sums);
    } else {
        WriteEach<Wide>(problem.output, firstRow, rows, [&](int r) { return sums[r]; });
    }
}

template <class Wide>
bool NeedsIndex(const BestProblem& problem, Wide value) {
    return problem.wantsIndex || IsAmbiguous(value);
}

// Writes the best values and returns true, unless some row needs its index.
template <class Wide>
bool WriteValuesAlone(const BestProblem& problem, const BestKernels<Wide>& kernels, std::int64_t firstRow,
                      int rows, const Wide* best) {
    if (problem.wantsIndex || kernels.hasAmbiguous(best, rows)) return false;
    WriteRows(problem.output, firstRow, rows, best);
    return true;
}

// best(r) is a Best, whose index matters only where it is needed.
template <class Wide, class BestOf>
void WriteBest(const BestProblem& problem, std::int64_t firstRow, int rows, BestOf best) {
    if (problem.wantsIndex)
        return WriteEach<std::int64_t>(problem.output, firstRow, rows, [&](int r) { return best(r).index; });
    WriteEach<Wide>(problem.output, firstRow, rows, [&](int r) { return best(r).value; });
    for (int r = 0; r < rows; ++r) {
        if (NeedsIndex(problem, best(r).value)) problem.Finish<Wide>(firstRow + r, best(r).index);
    }
}

}  // namespace kbest::fold::cpu
