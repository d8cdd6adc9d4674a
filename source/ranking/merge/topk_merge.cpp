// TopKMerge: collects the shards' slots, and ranks them by value and then by global index.
#include <kbest/topk_merge.h>

#include "core/faults.h"
#include "core/for_each.h"
#include "ranking/merge/call.h"
#include "ranking/merge/steps.h"
#include "select/row_keys.h"
#include "sort/stage.h"
#include "topk/stage.h"

namespace kbest {
namespace ranking {
namespace {

using core::Stages;

using std::int64_t;

// Counting takes slots^2 comparisons a row, but on a GPU one launch instead of four or more. On an H100 a
// merge of 16 rows takes 9 us by counting at 64 slots, and 36 at 512, where sorting takes 30.
constexpr int64_t kAlwaysCountedSlots = 32;
constexpr int64_t kMaxCountedSlots = 256;
constexpr int64_t kMaxComparisons = 1 << 24;

bool SuitsCounting(bool isOnGpu, int64_t rows, int64_t slots) {
    if (slots <= kAlwaysCountedSlots) return true;
    return isOnGpu && slots <= kMaxCountedSlots && rows <= kMaxComparisons / (slots * slots);
}

// Calls visit(i, axis) for the i-th axis of the call's RowShape.
template <class Visit>
void ForEachRowAxis(const MergeCall& call, const Visit& visit) {
    int i = 0;
    for (int axis = call.Model().order - 1; axis >= 0; --axis) {
        if (axis != call.dim && call.Model().dimSize[axis] > 1) visit(i++, axis);
    }
}

RowShape RowShapeOf(const MergeCall& call) {
    RowShape shape;
    ForEachRowAxis(call, [&](int i, int axis) {
        shape.sizes[i] = call.Model().dimSize[axis];
        shape.order = i + 1;
    });
    return shape;
}

ShapedRows RowsOf(const MergeCall& call, const XTensor* tensor) {
    if (tensor == nullptr) return {};
    ShapedRows rows{tensor->data, tensor->dataType, tensor->strides[call.dim]};
    ForEachRowAxis(call, [&](int i, int axis) { rows.strides[i] = tensor->strides[axis]; });
    return rows;
}

void Collect(Stages& stages, const MergeCall& call, const Candidates& all, bool largest) {
    CollectShards step{
        RowShapeOf(call), all, largest, select::WorstBits(all.values.type, largest), call.GreatestIndex(),
        stages.Faults()};
    int64_t first = 0;
    for (std::span<const TopKShard> left = call.shards; !left.empty();) {
        int64_t slots = 0;
        for (int i = 0; i < CollectShards::kMaxShards && !left.empty(); ++i, left = left.subspan(1)) {
            const TopKShard& shard = left.front();
            step.shards[i] = {RowsOf(call, shard.values), RowsOf(call, shard.index), shard.offset,
                              shard.values->dimSize[call.dim]};
            slots += step.shards[i].slots;
        }
        step.candidates = {all.values.Slice(first, slots), all.index.Slice(first, slots),
                           all.keys.Slice(first, slots)};
        core::ForEach(stages, step.candidates.values, step);
        first += slots;
    }
}

// In the order of the global indices, TopK's own tie rule is the right one, and empty slots come last.
void SelectInIndexOrder(Stages& stages, const Candidates& candidates, const MergeOutputs& outputs, int64_t k,
                        bool largest) {
    const Table& values = candidates.values;
    const Table sortedIndex = stages.NewTable(values, values.length, X_INT64);
    const Table order = stages.NewTable(values, values.length, X_INT);
    sort::SortRows(stages,
                   {.input = candidates.index, .values = sortedIndex, .index = order, .descending = false});

    const Table ordered = stages.NewTable(values, values.length, values.type);
    const Table lengths = stages.NewTable(values, 1, X_INT);
    core::ForEach(stages, values, OrderByIndex{values, sortedIndex, order, ordered, lengths});

    const Table best = stages.NewTable(values, k, values.type);
    const Table positions = stages.NewTable(values, k, X_INT);
    topk::Select(
        stages,
        {.input = ordered, .values = best, .index = positions, .lengths = lengths, .largest = largest});
    core::ForEach(stages, best, WriteWinners{best, positions, sortedIndex, outputs});
}

void Merge(Stages& stages, const MergeCall& call, bool largest) {
    const Table rows{.outer = call.values->unitNum / call.k};
    const bool counts = SuitsCounting(stages.Gpu() != nullptr, rows.outer, call.slots);
    const Candidates candidates{stages.NewTable(rows, call.slots, call.Model().dataType),
                                stages.NewTable(rows, call.slots, X_INT64),
                                counts ? stages.NewTable(rows, call.slots, X_INT64) : Table{}};
    Collect(stages, call, candidates, largest);

    const MergeOutputs outputs{RowShapeOf(call), RowsOf(call, call.values), RowsOf(call, call.index)};
    if (counts) {
        core::ForEach(stages, candidates.values, WriteByRank{candidates, outputs, call.k});
    } else {
        SelectInIndexOrder(stages, candidates, outputs, call.k, largest);
    }
}

void Run(std::span<const TopKShard> shards, core::Target b, core::Target index, int dim, int64_t k,
         const TopKMergeOptions& options) {
    const MergeCall call(shards, b, index, dim, k, options);
    Stages::Run(call, [&](Stages& stages) {
        core::ClearStatus(stages);
        if (call.values->unitNum > 0) Merge(stages, call, options.largest);
    });
}

}  // namespace
}  // namespace ranking

void _TopKMerge(ListOf<TopKShard> shards, XTensor* b, XTensor* index, int dim, std::int64_t k,
                const TopKMergeOptions& options) {
    ranking::Run(shards, b, index, dim, k, options);
}

void TopKMerge(ListOf<TopKShard> shards, OutputTensor b, OutputTensor index, int dim, std::int64_t k,
               const TopKMergeOptions& options) {
    _TopKMerge(shards, b.tensor, index.tensor, dim, k, options);
}

TopKResult TopKMerge(ListOf<TopKShard> shards, int dim, std::int64_t k, const TopKMergeOptions& options) {
    TopKResult result;
    ranking::Run(shards, core::New(result.values), core::New(result.index), dim, k, options);
    return result;
}

void _TopKMerge(const XTensor* shardValues, const XTensor* shardIndex, ListOf<std::int64_t> offsets,
                XTensor* b, XTensor* index, int dim, std::int64_t k, const TopKMergeOptions& options) {
    _TopKMerge(ranking::Unstacked(shardValues, shardIndex, offsets, options.context).Shards(), b, index, dim,
               k, options);
}

void TopKMerge(InputTensor shardValues, InputTensor shardIndex, ListOf<std::int64_t> offsets, OutputTensor b,
               OutputTensor index, int dim, std::int64_t k, const TopKMergeOptions& options) {
    _TopKMerge(shardValues.tensor, shardIndex.tensor, offsets, b.tensor, index.tensor, dim, k, options);
}

TopKResult TopKMerge(InputTensor shardValues, InputTensor shardIndex, ListOf<std::int64_t> offsets, int dim,
                     std::int64_t k, const TopKMergeOptions& options) {
    return TopKMerge(
        ranking::Unstacked(shardValues.tensor, shardIndex.tensor, offsets, options.context).Shards(), dim, k,
        options);
}

std::size_t TopKMergeScratchBytes(ListOf<TopKShard> shards, const XTensor* b, const XTensor* index, int dim,
                                  std::int64_t k, const TopKMergeOptions& options) {
    return detail::ScratchBytesOf(options, [&](const TopKMergeOptions& dry) {
        ranking::Run(shards, core::Unwritten(b), core::Unwritten(index), dim, k, dry);
    });
}

std::size_t TopKMergeScratchBytes(const XTensor* shardValues, const XTensor* shardIndex,
                                  ListOf<std::int64_t> offsets, const XTensor* b, const XTensor* index,
                                  int dim, std::int64_t k, const TopKMergeOptions& options) {
    return TopKMergeScratchBytes(
        ranking::Unstacked(shardValues, shardIndex, offsets, options.context).Shards(), b, index, dim, k,
        options);
}

}  // namespace kbest
