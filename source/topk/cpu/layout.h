// How a CPU plan divides the rows and its scratch. The planner and the runner both read it.
#pragma once

#include <kbest/scratch_layout.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "core/math/integer.h"
#include "topk/cpu/cpu_topk.h"
#include "topk/cpu/selector/kernels.h"

namespace kbest::topk {

using math::CeilDiv;

constexpr std::int64_t KeySize(TENSOR_DATA_TYPE type) { return std::max(4, UnitSize(type)); }

constexpr std::int64_t kMaxTileRows = 64;
// A row in a lane costs n * k steps, and nothing for being a row. A tile of such rows fits in 32 KiB of L1.
// On Zen 3, the best 4 of 64 floats take 49 ns a row in lanes, and of 65 take 107 ns in a list.
constexpr std::int64_t kMaxLaneRowBytes = 512;
constexpr std::int64_t kMaxLaneSteps = 512;
constexpr std::int64_t kMinLaneRows = 8;

inline bool SuitsLanes(const Problem& problem) {
    return problem.N() * KeySize(problem.input.type) <= kMaxLaneRowBytes &&
           problem.N() * problem.K() <= kMaxLaneSteps && !problem.lengths.IsPresent() &&
           std::max(problem.input.outer, problem.input.inner) >= kMinLaneRows;
}

// The same problem, with `inner` as the axis that tiles run along: that where rows lie closest together,
// unless it is too short to fill the lanes.
inline Problem Oriented(Problem problem) {
    const bool outerIsNearer = std::abs(problem.input.strides.outer) < std::abs(problem.input.strides.inner);
    const std::int64_t enough = SuitsLanes(problem) ? kMinLaneRows : 2;
    if (problem.input.inner < enough || (problem.input.outer >= enough && outerIsNearer)) {
        for (Table* table : {&problem.input, &problem.values, &problem.index, &problem.lengths}) {
            std::swap(table->outer, table->inner);
            std::swap(table->strides.outer, table->strides.inner);
        }
    }
    return problem;
}

// The room for an array, with the padding that kernels need. An odd number of cache lines keeps a run of
// such arrays out of each other's cache sets.
constexpr std::int64_t ArrayBytes(std::int64_t count, std::int64_t size) {
    using select::cpu::kVectorBytes;
    return ((CeilDiv(count * size, kVectorBytes) + 1) | 1) * kVectorBytes;
}

// Byte offsets. Each thread has a part of its own, and the pieces' results and counts follow the last.
// A list of candidates is an array of keys and then one of positions.
struct CpuLayout {
    CpuLayout(const Problem& problem, const CpuPlan& plan) {
        const std::int64_t keySize = KeySize(problem.input.type);
        const std::int64_t itemSize = UnitSize(problem.input.type);
        const bool split = plan.pieces > 1;
        const std::int64_t merged = split ? plan.pieces * problem.K() : 0;
        const std::int64_t rows = split ? problem.input.RowCount() : 0;
        // Rows in lanes share one list; the rows of any other tile have one each.
        const std::int64_t lists = plan.inLanes ? 1 : plan.tileRows;
        listArray = ArrayBytes(plan.capacity * (plan.inLanes ? plan.tileRows : 1), keySize);
        groupArray = ArrayBytes(plan.groups, keySize);
        mergeArray = ArrayBytes(merged, keySize);
        tilePitch = plan.tileItems > 0 ? ArrayBytes(plan.tileItems, itemSize) : 0;

        detail::ScratchLayout layout;
        const auto add = [&](std::int64_t bytes) {
            return static_cast<std::int64_t>(layout.Add(bytes, select::cpu::kVectorBytes));
        };
        add(lists * 2 * listArray);
        groupList = add(2 * groupArray);
        maxima = add(ArrayBytes(plan.groups, itemSize));
        work = add(2 * std::max({listArray, groupArray, mergeArray}));
        tile = add(plan.tileRows * tilePitch);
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
