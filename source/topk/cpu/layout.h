// How a CPU plan divides the rows and its scratch. The planner and the runner both read it.
#pragma once

#include <kbest/scratch_layout.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/math/integer.h"
#include "topk/cpu/cpu_topk.h"
#include "topk/cpu/selector/kernels.h"

namespace kbest::topk {

using math::CeilDiv;

constexpr std::int64_t KeySize(TENSOR_DATA_TYPE type) { return std::max(4, UnitSize(type)); }

constexpr std::int64_t kMaxTileRows = 64;

// The same problem, with `inner` as the axis that tiles run along.
inline Problem Oriented(Problem problem, bool tilesRunAlongOuter) {
    if (!tilesRunAlongOuter) return problem;
    for (Table* table : {&problem.input, &problem.values, &problem.index, &problem.lengths}) {
        std::swap(table->outer, table->inner);
        std::swap(table->strides.outer, table->strides.inner);
    }
    return problem;
}

// The room for an array, with the padding that kernels need. An odd number of units keeps a run of
// such arrays out of each other's cache sets.
constexpr std::int64_t ArrayBytes(std::int64_t count, std::int64_t size,
                                  std::int64_t unit = select::cpu::kVectorBytes) {
    return (CeilDiv(count * size + select::cpu::kVectorBytes, unit) | 1) * unit;
}

// Each append stores a whole vector. If a short list began just before the end of a page, every store would
// straddle two pages, which on Zen 5 more than doubles a row's time.
constexpr std::int64_t kListAlignment = kMemAlignment;

// Byte offsets. Each thread has a part of its own, and the pieces' results and counts follow the last.
// A list of candidates is an array of keys and then one of positions.
struct CpuLayout {
    CpuLayout(const Problem& problem, const CpuPlan& plan) {
        const std::int64_t keySize = KeySize(problem.input.type);
        const std::int64_t itemSize = UnitSize(problem.input.type);
        const bool split = plan.pieces > 1;
        const std::int64_t merged = split ? plan.pieces * problem.K() : 0;
        const std::int64_t rows = split ? problem.input.RowCount() : 0;
        // Rows in lanes share a list and its transpose; the rows of any other tile have one each.
        const std::int64_t lists = plan.inLanes ? 2 : plan.tileRows;
        listArray = ArrayBytes(plan.capacity * (plan.inLanes ? plan.tileRows : 1), keySize, kListAlignment);
        groupArray = ArrayBytes(plan.groups, keySize, kListAlignment);
        mergeArray = ArrayBytes(merged, keySize);
        tilePitch = plan.tileItems > 0 ? ArrayBytes(plan.tileItems, itemSize) : 0;

        detail::ScratchLayout layout;
        const auto add = [&](std::int64_t bytes) {
            return static_cast<std::int64_t>(layout.Add(bytes, kListAlignment));
        };
        add(lists * 2 * listArray);
        groupList = add(2 * groupArray);
        maxima = add(ArrayBytes(plan.groups, itemSize));
        work = add(select::cpu::WorkBytes(std::max({plan.capacity, plan.groups, merged}), keySize));
        tile =
            add(plan.inLanes ? select::cpu::LaneWorkBytes(problem.K(), itemSize) : plan.tileRows * tilePitch);
        threadBytes = add((plan.threads - 1) * static_cast<std::int64_t>(layout.Bytes()));
        mergeLists = add(rows * 2 * mergeArray);
        arrivals = add(rows * std::int64_t{sizeof(int)});
        totalBytes = static_cast<std::int64_t>(layout.Bytes());
    }

    std::int64_t listArray, groupArray, mergeArray, tilePitch;
    std::int64_t groupList, maxima, work, tile, threadBytes;
    std::int64_t mergeLists, arrivals, totalBytes;
};

}  // namespace kbest::topk
