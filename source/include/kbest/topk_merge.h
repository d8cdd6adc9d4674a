// TopKMerge: TopK of an axis that is split into shards, from the shards' own TopK results. If every shard
// gives its best k, or all that it has, the result is that of TopK on the whole axis, bit for bit.
// - Shards may come in any order, differ in their number of slots, and be sorted or not.
// - Among equal values the lower global index wins.
// - A slot with index -1 is empty. Where fewer than k are not, the result ends in such slots too, which hold
//   the type's worst value.
// - A slot whose index is below -1, or whose global index does not fit the index output, is bad data, and
//   counts as empty.
//
// On a GPU a call enqueues its work and returns. A wrong call throws InvalidArgument and writes nothing.
#pragma once

#include <kbest/context.h>
#include <kbest/export.h>
#include <kbest/input_tensor.h>
#include <kbest/output_tensor.h>
#include <kbest/tensor_view.h>
#include <kbest/topk.h>
#include <kbest/xtensor.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace KBEST_EXPORT kbest {

struct TopKShard {
    const XTensor* values = nullptr;
    const XTensor* index = nullptr;  // int32 or int64, with the shape of `values`
    std::int64_t offset = 0;         // at least 0; a slot's global index is offset + index
};

struct TopKMergeOptions {
    bool largest = true;
    TENSOR_DATA_TYPE indexType = X_INT64;  // X_INT or X_INT64; if changed, outputs must agree
    Context context = {};

    // With the result's shape without `dim`, int32 or int64. Receives each row's FaultKind, and bad data is
    // then reported nowhere else.
    XTensor* status = nullptr;
};

// Writes the best k of the shards' slots along `dim` to `b`, best first, and their global indices to `index`.
// The shards have one device and one type, and one shape but for `dim`. The outputs have that shape with k at
// `dim`; `b` has that type, and `index` is int32 or int64. All may be strided views.
// -order <= dim < order, and 0 <= k <= the slots of all shards together.
void TopKMerge(ListOf<TopKShard> shards, OutputTensor b, OutputTensor index, int dim, std::int64_t k,
               const TopKMergeOptions& options = {});

// With pointers. `index` may be null.
void _TopKMerge(ListOf<TopKShard> shards, XTensor* b, XTensor* index, int dim, std::int64_t k,
                const TopKMergeOptions& options = {});

// Returns contiguous outputs on the shards' device, from the context's pool:
//     auto [values, index] = TopKMerge({{&values0, &index0, 0}, {&values1, &index1, 16000}}, -1, 8);
TopKResult TopKMerge(ListOf<TopKShard> shards, int dim, std::int64_t k, const TopKMergeOptions& options = {});

// The same three for shards that are stacked along a new first axis, as an all-gather leaves them. `dim` is
// an axis of one shard, and of the result. `offsets` has one entry a shard, or none if the indices are
// global.
void TopKMerge(InputTensor shardValues, InputTensor shardIndex, ListOf<std::int64_t> offsets, OutputTensor b,
               OutputTensor index, int dim, std::int64_t k, const TopKMergeOptions& options = {});
void _TopKMerge(const XTensor* shardValues, const XTensor* shardIndex, ListOf<std::int64_t> offsets,
                XTensor* b, XTensor* index, int dim, std::int64_t k, const TopKMergeOptions& options = {});
TopKResult TopKMerge(InputTensor shardValues, InputTensor shardIndex, ListOf<std::int64_t> offsets, int dim,
                     std::int64_t k, const TopKMergeOptions& options = {});

// All the scratch that _TopKMerge with the same arguments takes from its context. It makes the same checks,
// and touches no element.
std::size_t TopKMergeScratchBytes(ListOf<TopKShard> shards, const XTensor* b, const XTensor* index, int dim,
                                  std::int64_t k, const TopKMergeOptions& options = {});
std::size_t TopKMergeScratchBytes(const XTensor* shardValues, const XTensor* shardIndex,
                                  ListOf<std::int64_t> offsets, const XTensor* b, const XTensor* index,
                                  int dim, std::int64_t k, const TopKMergeOptions& options = {});

}  // namespace kbest
