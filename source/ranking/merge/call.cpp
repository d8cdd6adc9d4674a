#include "ranking/merge/call.h"

#include <limits>
#include <string>

#include "core/call.h"
#include "ranking/merge/steps.h"

namespace kbest::ranking {
namespace {

using core::Named;

constexpr const char* kOp = kMergeOperator;
constexpr std::int64_t kMaxInt = std::numeric_limits<std::int32_t>::max();

Named FirstOf(std::span<const TopKShard> shards) {
    if (shards.empty()) core::Fail(kOp, "there are 0 shards but there must be at least 1");
    return {shards.front().values, "the values tensor of shard 0"};
}

void ReadIndex(core::Arguments& arguments, Named index, const XTensor& values) {
    arguments.Read(index, core::kIndexTypes);
    core::CheckShape(kOp, index, values.GetShape());
}

}  // namespace

MergeCall::MergeCall(std::span<const TopKShard> myShards, core::Target b, core::Target myIndex, int myDim,
                     std::int64_t myK, const TopKMergeOptions& options)
    : Arguments(kOp, FirstOf(myShards), options.context),
      shards(myShards),
      dim(NormalizeDim(kOp, myDim, Model().GetShape())),
      k(myK),
      values(b.tensor),
      index(myIndex.tensor) {
    names_.reserve(2 * shards.size());  // so that the pointers stay valid
    for (std::size_t i = 0; i < shards.size(); ++i) ReadShard(i);
    core::CheckAtLeast(kOp, "k", k, 0);
    if (k > slots) Fail("k is ", k, " but the shards together have only ", slots, " along dim ", dim);

    const Shape shape = Model().GetShape().With(dim, k);
    OutputLikeFirst(b, core::kValuesName, shape);
    if (index != nullptr)
        IndexOutput(myIndex, core::kIndexName, shape, options.indexType, TopKMergeOptions{}.indexType);
    WriteStatus(options.status, shape.With(dim, 1));
    for (std::size_t i = 0; i < shards.size(); ++i) {
        if (shards[i].offset <= GreatestIndex()) continue;
        Fail("the offset of shard ", i, " is ", shards[i].offset, " but the greatest index that ",
             core::kIndexName, " holds is ", GreatestIndex());
    }
}

void MergeCall::ReadShard(std::size_t number) {
    const TopKShard& shard = shards[number];
    const auto name = [&](const char* part) {
        return names_.emplace_back(MakeMessage("the ", part, " tensor of shard ", number)).c_str();
    };
    const Named own{shard.values, name("values")};
    Read(own);
    ReadIndex(*this, {shard.index, name("index")}, *shard.values);
    core::CheckSameType(kOp, own, First());
    const Shape shape = Model().GetShape();
    if (shard.values->order != shape.Order() || shard.values->GetShape().With(dim, 0) != shape.With(dim, 0)) {
        Fail(own.name, " has shape ", shard.values->ShapeString(), " but may differ from shard 0's ",
             shape.ToString(), " only at dim ", dim);
    }
    if (shard.offset < 0)
        Fail("the offset of shard ", number, " is ", shard.offset, " but must be at least 0");
    slots += shard.values->dimSize[dim];
    if (slots > kMaxInt)
        Fail("shards 0 to ", number, " have ", slots, " slots a row but the limit is ", kMaxInt);
}

std::int64_t MergeCall::GreatestIndex() const {
    return index != nullptr && index->dataType == X_INT ? kMaxInt : kEmptySlot - 1;
}

Unstacked::Unstacked(const XTensor* values, const XTensor* index, std::span<const std::int64_t> offsets,
                     const Context& context) {
    core::Arguments arguments(kOp, {values, "the stacked values tensor"}, context);
    ReadIndex(arguments, {index, "the stacked index tensor"}, *values);
    if (values->order < 2) {
        core::Fail(kOp, "the stacked tensors have shape ", values->ShapeString(),
                   " but need an axis for the shards and one for their slots");
    }
    const std::int64_t count = values->dimSize[0];
    if (!offsets.empty() && std::ssize(offsets) != count) {
        core::Fail(kOp, "the stacked tensors have ", count, " shards but the number of offsets is ",
                   offsets.size());
    }
    views_.reserve(2 * count);  // so that the pointers stay valid
    for (std::int64_t i = 0; i < count; ++i) {
        shards_.push_back({&views_.emplace_back(SelectView(*values, 0, i)),
                           &views_.emplace_back(SelectView(*index, 0, i)), offsets.empty() ? 0 : offsets[i]});
    }
}

}  // namespace kbest::ranking
