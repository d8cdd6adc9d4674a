// The passes of TopKMerge, for core::ForEach.
#pragma once

#include <kbest/shape.h>

#include <cstdint>

#include "core/fault_sink.h"
#include "core/table.h"
#include "ranking/steps.h"
#include "select/row_keys.h"

namespace kbest::ranking {

// The global index of an empty slot. It ranks after every real one.
inline constexpr std::int64_t kEmptySlot = INT64_MAX;

// The sizes of the axes that number the rows, fastest first. Each shard has strides of its own, so these axes
// are not collapsed.
struct RowShape {
    int order = 0;
    std::int64_t sizes[kMaxOrder - 1] = {};
};

// A shard's tensor or an output, with one stride for each axis of a RowShape.
struct ShapedRows {
    void* data = nullptr;
    TENSOR_DATA_TYPE type = X_INT64;
    std::int64_t along = 0;
    std::int64_t strides[kMaxOrder - 1] = {};

    [[nodiscard]] KBEST_HOST_DEVICE Row At(const RowShape& shape, std::int64_t row) const {
        std::int64_t start = 0;
        for (int axis = 0; axis < shape.order; row /= shape.sizes[axis++])
            start += row % shape.sizes[axis] * strides[axis];
        return {data, start, along, type};
    }
};

// All slots of all shards, side by side. An empty one has the worst value and key 0.
struct Candidates {
    Table values;
    Table index;  // global, int64
    Table keys;   // may be absent
};

// Copies some shards to the candidates, which start at the first of these shards.
struct CollectShards {
    static constexpr int kMaxShards = 16;  // a kernel's arguments may take 4 KiB

    struct Shard {
        ShapedRows values;
        ShapedRows index;
        std::int64_t offset = 0;
        std::int64_t slots = 0;
    };

    RowShape shape;
    Candidates candidates;
    bool largest;
    std::int64_t worstBits;
    std::int64_t greatestIndex;  // at least every offset
    core::FaultSink faults;
    Shard shards[kMaxShards] = {};

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t i) const {
        int number = 0;
        std::int64_t slot = i;
        while (slot >= shards[number].slots) slot -= shards[number++].slots;
        const Shard& shard = shards[number];
        const Row values = shard.values.At(shape, row);
        const std::int64_t local = shard.index.At(shape, row).Get(slot);
        const bool isReal = local >= 0 && local <= greatestIndex - shard.offset;
        if (!isReal && local != -1) faults.Report(row, core::Cause::kShardIndex);

        candidates.values[row].Set(i, isReal ? values.Get(slot) : worstBits);
        candidates.index[row].Set(i, isReal ? shard.offset + local : kEmptySlot);
        candidates.keys[row].Set(
            i, isReal ? static_cast<std::int64_t>(select::KeyAt(values, slot, largest)) : 0);
    }
};

struct MergeOutputs {
    RowShape shape;
    ShapedRows values;
    ShapedRows index;

    KBEST_HOST_DEVICE void Write(std::int64_t row, std::int64_t slot, std::int64_t bits,
                                 std::int64_t global) const {
        values.At(shape, row).Set(slot, bits);
        index.At(shape, row).Set(slot, global == kEmptySlot ? -1 : global);
    }
};

// Finds a candidate's rank by counting those that beat it, and writes it if that is below k.
struct WriteByRank {
    Candidates candidates;
    MergeOutputs outputs;
    std::int64_t k;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t i) const {
        const std::uint64_t* const keys = &candidates.keys[row].At<std::uint64_t>(0);
        const std::int64_t* const index = &candidates.index[row].At<std::int64_t>(0);
        const std::uint64_t key = keys[i];
        const std::int64_t global = index[i];
        int rank = 0;
        for (int other = 0; other < static_cast<int>(candidates.keys.length); ++other) {
            const bool isEarlier = other < i ? index[other] <= global : index[other] < global;
            rank += (isEarlier ? keys[other] >= key : keys[other] > key) ? 1 : 0;
        }
        if (rank < k) outputs.Write(row, rank, candidates.values[row].Get(i), global);
    }
};

// Puts the candidates' values in the order of their global indices, and counts the real ones.
struct OrderByIndex {
    Table values;
    Table sortedIndex;
    Table order;
    Table ordered;
    Table lengths;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t i) const {
        ordered[row].Set(i, values[row].Get(order[row].At<int>(i)));
        const Row index = sortedIndex[row];
        CountFilled(
            i, values.length, [&](std::int64_t slot) { return index.At<std::int64_t>(slot) != kEmptySlot; },
            lengths[row]);
    }
};

// Writes TopK's result on those values.
struct WriteWinners {
    Table best;
    Table positions;
    Table sortedIndex;
    MergeOutputs outputs;

    KBEST_HOST_DEVICE void operator()(std::int64_t row, std::int64_t slot) const {
        const int position = positions[row].At<int>(slot);
        outputs.Write(row, slot, best[row].Get(slot),
                      position < 0 ? kEmptySlot : sortedIndex[row].At<std::int64_t>(position));
    }
};

}  // namespace kbest::ranking
