// A group of short rows, transposed, so that plain loops over the rows become vector code.
#pragma once

#include <cstdint>

#include "fold/cpu/plan.h"
#include "fold/cpu/stretches.h"

namespace kbest::fold::cpu {

template <class Wide>
class ShortRows {
public:
    ShortRows(const Plan& plan, const Table& input, std::int64_t group)
        : firstRow(group * plan.groupRows), rows(plan.RowsOf(group)), n(static_cast<int>(plan.n)) {
        DispatchDataType<InputTypesIn<Wide>>(input.type, [&]<class T>(std::type_identity<T>) {
            ForEachElement<T>(input, firstRow, rows, n,
                              [this](T element, int i, int r) { at[i][r] = ToWide<Wide>(element); });
        });
    }

    void Store(const Table& output) {
        DispatchDataType<TypesIn<Wide>>(output.type, [&]<class T>(std::type_identity<T>) {
            ForEachElement<T>(output, firstRow, rows, n,
                              [this](T& element, int i, int r) { element = FromWide<T>(at[i][r]); });
        });
    }

    // Calls visit(i, r) for item i of every row r.
    template <class Visit>
    void ForEach(Visit visit) const {
        const int rowCount = rows;
        for (int i = 0; i < n; ++i) {
            for (int r = 0; r < rowCount; ++r) visit(i, r);
        }
    }

    const std::int64_t firstRow;
    const int rows;
    const int n;
    alignas(64) Wide at[kShortItems][kShortGroupRows];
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
