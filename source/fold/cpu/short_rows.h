// A group of short rows, transposed, so that plain loops over the rows become vector code.
#pragma once

#include <algorithm>
#include <cstdint>

#include "fold/cpu/plan.h"

namespace kbest::fold::cpu {

template <class Wide>
class ShortRows {
public:
    ShortRows(const Plan& plan, const Table& input, std::int64_t group)
        : firstRow(group * plan.groupRows), rows(plan.RowsOf(group)), n(static_cast<int>(plan.n)) {
        DispatchDataType<InputTypesIn<Wide>>(input.type, [&]<class T>(std::type_identity<T>) {
            ForEachElement<T>(input, n, [](T element, Wide& item) { item = ToWide<Wide>(element); });
        });
    }

    // Writes the first `count` items of each row.
    void Store(const Table& output, int count) {
        DispatchDataType<TypesIn<Wide>>(output.type, [&]<class T>(std::type_identity<T>) {
            ForEachElement<T>(output, count, [](T& element, Wide item) { element = FromWide<T>(item); });
        });
    }

    // Calls visit(i, r) for item i of every row r, from item `first` on.
    template <class Visit>
    void ForEach(int first, Visit visit) const {
        const int rowCount = rows;
        for (int i = first; i < n; ++i) {
            for (int r = 0; r < rowCount; ++r) visit(i, r);
        }
    }

    const std::int64_t firstRow;
    const int rows;
    const int n;
    alignas(64) Wide at[kShortItems][kShortGroupRows];

private:
    // In stretches of evenly spaced rows.
    template <class T, class Move>
    void ForEachElement(const Table& view, int count, Move move) {
        const bool hasOneAxis = view.inner == 1;
        const std::int64_t stride = hasOneAxis ? view.strides.outer : view.strides.inner;
        for (int done = 0; done < rows;) {
            const std::int64_t row = firstRow + done;
            const std::int64_t even = hasOneAxis ? rows : view.inner - row % view.inner;
            const auto stretch = static_cast<int>(std::min<std::int64_t>(even, rows - done));
            T* const start = view[row].template Address<T>();
            for (int i = 0; i < count; ++i) {
                T* const elements = start + i * view.strides.along;
                for (int r = 0; r < stretch; ++r) move(elements[r * stride], at[i][done + r]);
            }
            done += stretch;
        }
    }
};

// Calls visit(shortRows) for every group, on the plan's threads.
template <class Wide, class Visit>
void ForEachShortGroup(const Plan& plan, const Table& input, Visit visit) {
    ForEachTask(plan, plan.groups, [&](std::int64_t group) {
        ShortRows<Wide> rows(plan, input, group);
        visit(rows);
    });
}

}  // namespace kbest::fold::cpu
