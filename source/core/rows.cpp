#include "core/rows.h"

#include <cstdlib>

#include "core/row_axes.h"

namespace kbest::core {
namespace {

std::int64_t StrideAlong(const Call& call, int slot, const XTensor& tensor) {
    if (!call.HasAxis(slot)) return 0;
    return tensor.dimSize[call.Dim()] <= 1 ? 1 : tensor.strides[call.Dim()];
}

}  // namespace

Rows::Rows(const Call& call) : call_(call) {
    if (!Describe(call.AllTensors())) Describe(staging_.emplace(call).StagedTensors());
}

bool Rows::Describe(const Tensors& tensors) {
    RowAxes axes(call_, tensors);
    if (!axes.Collapse()) return false;

    // A lone axis is the inner one when rows lie closer together than a row's own items.
    constexpr RowAxis kUnit{.axis = 0, .size = 1, .strides = {}};
    const RowAxis& first = axes.Count() > 0 ? axes[0] : kUnit;
    const RowAxis& second = axes.Count() > 1 ? axes[1] : kUnit;
    const std::int64_t rowGap = std::abs(first.strides[kInput]);
    const std::int64_t itemGap = std::abs(StrideAlong(call_, kInput, *tensors[kInput]));
    const bool firstIsInner = axes.Count() == 1 && rowGap != 0 && rowGap < itemGap;
    const RowAxis& outer = firstIsInner ? second : first;
    const RowAxis& inner = firstIsInner ? first : second;

    for (int slot = 0; slot < kSlotCount; ++slot) {
        if (tensors[slot] == nullptr) continue;
        const XTensor& tensor = *tensors[slot];
        tables_[slot] = {
            .data = DataOf(tensor),
            .type = tensor.dataType,
            .outer = outer.size,
            .inner = inner.size,
            .length = call_.HasAxis(slot) ? tensor.dimSize[call_.Dim()] : 1,
            .strides = {outer.strides[slot], StrideAlong(call_, slot, tensor), inner.strides[slot]}};
    }
    return true;
}

void Rows::Load(Stages& stages) {
    if (!staging_) return;
    void* const copies = stages.NewArray<std::byte>(static_cast<std::int64_t>(CopyBytes()));
    if (!stages.IsRunning()) return;
    staging_->Load(copies);
    Describe(staging_->StagedTensors());
}

void Rows::Store(const Stages& stages) const {
    if (staging_ && stages.IsRunning()) staging_->Store();
}

}  // namespace kbest::core
