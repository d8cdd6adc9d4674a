// The checked tensors of one TopKMerge. A check that fails throws InvalidArgument.
#pragma once

#include <kbest/topk_merge.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/arguments.h"

namespace kbest::ranking {

inline constexpr const char* kMergeOperator = "TopKMerge";

// It keeps pointers to the shards and the outputs.
struct MergeCall : core::Arguments {
    // `myIndex` may be null.
    MergeCall(std::span<const TopKShard> myShards, core::Target b, core::Target myIndex, int myDim,
              std::int64_t myK, const TopKMergeOptions& options);

    // The values of the first shard, which set the device, the type and the other axes.
    [[nodiscard]] const XTensor& Model() const { return *First().tensor; }
    // The greatest global index that the result can hold.
    [[nodiscard]] std::int64_t GreatestIndex() const;

    std::span<const TopKShard> shards;
    int dim;  // in [0, order)
    std::int64_t k;
    std::int64_t slots = 0;  // of all shards
    XTensor* values;
    XTensor* index;

private:
    void ReadShard(std::size_t number);

    std::vector<std::string> names_;  // of the shards' tensors
};

// The shards of two stacked tensors, as views.
class Unstacked {
public:
    Unstacked(const XTensor* values, const XTensor* index, std::span<const std::int64_t> offsets,
              const Context& context);
    Unstacked(const Unstacked&) = delete;
    Unstacked& operator=(const Unstacked&) = delete;

    [[nodiscard]] const std::vector<TopKShard>& Shards() const { return shards_; }

private:
    std::vector<XTensor> views_;
    std::vector<TopKShard> shards_;
};

}  // namespace kbest::ranking
