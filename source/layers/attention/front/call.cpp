#include "layers/attention/front/call.h"

#include <cmath>

#include "core/dense_rows.h"
#include "core/team.h"
#include "layers/attention/front/tasks.h"

namespace kbest::attention {

static_assert(kMaxAttentionHeadWidth == kMaxHeadWidth);

Call::Call(const char* op, const Inputs& inputs, int order, const char* rowAxes, const Context& context)
    : Arguments(op, {inputs.queries, "the query input"}, context, core::kFloatTypes), inputs_(inputs) {
    const XTensor& queries = *inputs.queries;
    if (queries.order == order) {
        heads_ = queries.GetDim(-2);
        headWidth_ = queries.GetDim(-1);
    }
    if (heads_ < 1 || heads_ > kMaxAttentionHeads || headWidth_ < 1 || headWidth_ > kMaxHeadWidth) {
        Fail("the query input has shape ", queries.ShapeString(), " but must be [", rowAxes,
             ", heads, head width], with 1 to ", kMaxAttentionHeads, " heads of 1 to ", kMaxHeadWidth,
             " items");
    }
    CheckCount("the queries", queries.unitNum / (heads_ * headWidth_));
    ReadKeys(rowAxes);
    if (inputs.scale) core::CheckFinite(op, "scale", *inputs.scale);
    core::CheckAtLeast(op, "window", inputs.window, 0);
    ReadRelative();
}

void Call::CheckCount(const char* what, std::int64_t count) const {
    if (count > kMaxAttentionTokens) Fail(what, " number ", count, " but the limit is ", kMaxAttentionTokens);
}

void Call::ReadKeys(const char* rowAxes) {
    const core::Named keys{inputs_.keys, "the key input"};
    const core::Named values{inputs_.values, "the value input"};
    for (const core::Named named : {keys, values}) {
        Read(named);
        core::CheckSameType(Op(), named, First());
    }
    const std::int64_t keyHeads = keys.tensor->order == inputs_.queries->order ? keys.tensor->GetDim(-2) : 0;
    if (keyHeads == 0 || heads_ % keyHeads != 0 || keys.tensor->GetDim(-1) != headWidth_) {
        Fail(keys.name, " has shape ", keys.tensor->ShapeString(), " but must be [", rowAxes,
             ", a divisor of ", heads_, ", ", headWidth_, "]");
    }
    core::CheckShape(Op(), values, keys.tensor->GetShape());
}

void Call::ReadRelative() {
    const auto [bias, keys, buckets] = inputs_.relative;
    const std::pair<core::Named, std::int64_t> tables[] = {{{bias, "the relative bias"}, heads_},
                                                           {{keys, "the relative key table"}, headWidth_}};
    for (const auto& [table, width] : tables) {
        if (table.tensor == nullptr) continue;
        Read(table, core::kFloatTypes);
        // The first table decides the rows of both.
        if (tableRows_ == 0) tableRows_ = std::max<std::int64_t>(table.tensor->unitNum / width, 1);
        core::CheckShape(Op(), table, {tableRows_, width});
        CheckCount("a relative table's rows", tableRows_);
        distances_ = tableRows_;
    }
    if (buckets != nullptr) {
        if (tableRows_ == 0) Fail("there are buckets but no relative bias or keys for them");
        Read({buckets, "the bucket list"}, core::kIndexTypes);
        core::CheckShape(Op(), {buckets, "the bucket list"}, {buckets->unitNum});
        distances_ = buckets->unitNum;
        CheckCount("the buckets", distances_);
    }
    if (distances_ % 2 == 0) {
        Fail(buckets != nullptr ? "the buckets" : "a relative table's rows", " number ", distances_,
             " but must be 2 x reach + 1, an odd number");
    }
}

Problem Call::Describe(core::Stages& stages, const int*& areBucketsGood) const {
    const auto [bias, keys, buckets] = inputs_.relative;
    Relative relative{.reach = static_cast<int>(distances_ / 2)};
    if (bias != nullptr) relative.bias = core::TableOf(*bias, 1);
    if (keys != nullptr) relative.keys = core::TableOf(*keys, 1);
    areBucketsGood = nullptr;
    if (buckets != nullptr) {
        const CopyBuckets copy{core::TableOf(*buckets, 0)(0), static_cast<int>(distances_), tableRows_,
                               stages.NewArray<int>(distances_), stages.NewArray<int>(1)};
        core::ForEachTeam(stages, 1, distances_, copy);
        relative.buckets = copy.buckets;
        areBucketsGood = copy.areGood;
    }
    return {.queries = core::ReadRows(stages, inputs_.queries, 2),
            .output = {},
            .heads = static_cast<int>(heads_),
            .keyHeads = static_cast<int>(inputs_.keys->GetDim(-2)),
            .headWidth = static_cast<int>(headWidth_),
            .scale = inputs_.scale.value_or(1 / std::sqrt(static_cast<float>(headWidth_))),
            // No two positions lie that far apart, so a wider window hides nothing.
            .window = inputs_.window < kMaxAttentionTokens ? static_cast<int>(inputs_.window) : 0,
            .relative = relative};
}

KeyValues::KeyValues(core::Stages& stages, const XTensor& keys, const XTensor& values)
    : keys_(&keys), values_(&values) {
    bool fit = core::HasDenseItems(keys, 2);
    for (int axis = 0; axis < keys.order; ++axis)
        fit = fit && (keys.dimSize[axis] == 1 || keys.strides[axis] == values.strides[axis]);
    if (fit || keys.unitNum == 0) return;
    keys_ = &(keyCopy_ = stages.DenseCopy(keys));
    values_ = &(valueCopy_ = stages.DenseCopy(values));
}

std::int64_t KeyValues::ByteStride(int axis) const {
    return axis >= 0 && keys_->dimSize[axis] > 1 ? keys_->strides[axis] * keys_->unitSize : 0;
}

Memory KeyValues::Describe() const {
    constexpr std::uintptr_t kAlignment = 16;
    const int positionAxis = keys_->order - 3;
    Memory memory{.keys = reinterpret_cast<std::uintptr_t>(core::DataOf(*keys_)),
                  .values = reinterpret_cast<std::uintptr_t>(core::DataOf(*values_)),
                  .positionStride = ByteStride(positionAxis),
                  .beamStride = ByteStride(positionAxis - 1)};
    std::uintptr_t bits = memory.keys | memory.values;
    for (int axis = 0; axis <= positionAxis; ++axis) bits |= ByteStride(axis);
    memory.isAligned = bits % kAlignment == 0;
    return memory;
}

void KeyValues::Store(const core::Stages& stages, XTensor& keys, XTensor& values) const {
    if (keys_ != &keyCopy_) return;
    stages.CopyBack(keyCopy_, keys);
    stages.CopyBack(valueCopy_, values);
}

}  // namespace kbest::attention
