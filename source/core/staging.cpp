#include "core/staging.h"

#include <kbest/scratch_layout.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_view.h>

#include <span>

#include "core/row_axes.h"

namespace kbest::core {
namespace {

// A tensor like `original` whose rows are dense and follow one another in the order of `axes`.
XTensor DenseLike(const XTensor& original, const Call& call, const RowAxes& axes) {
    std::array<std::int64_t, kMaxOrder> strides{};
    strides.fill(1);
    std::int64_t step = original.order == call.Input().order ? original.dimSize[call.Dim()] : 1;
    for (int i = axes.Count() - 1; i >= 0; --i) {
        strides[call.OwnAxis(original, axes[i].axis)] = step;
        step *= axes[i].size;
    }
    return WrapStrided(detail::ScratchLayout().Next(), original.GetShape(),
                       std::span(strides).first(original.order), original.dataType, original.devID);
}

}  // namespace

Staging::Staging(const Call& call) : call_(call) {
    Tensors kept = {};
    for (int slot = 0; slot < kSlotCount; ++slot) {
        kept[slot] = call.AllTensors()[slot];
        if (!RowAxes(call, kept).Collapse()) kept[slot] = nullptr;
    }
    // A copy that is dense in the kept tensors' order collapses wherever they do.
    const RowAxes axes(call, kept);
    detail::ScratchLayout layout;
    for (int slot = 0; slot < kSlotCount; ++slot) {
        if (kept[slot] == call.AllTensors()[slot]) continue;
        copies_[slot] = DenseLike(*call.AllTensors()[slot], call, axes);
        layout.Add(copies_[slot].GetDataSizeInChar());
    }
    bytes_ = layout.Bytes();
}

Tensors Staging::StagedTensors() const {
    Tensors staged = call_.AllTensors();
    for (int slot = 0; slot < kSlotCount; ++slot) {
        if (IsCopied(slot)) staged[slot] = &copies_[slot];
    }
    return staged;
}

void Staging::Load(void* scratch) {
    detail::ScratchLayout layout(scratch);
    for (int slot = 0; slot < kSlotCount; ++slot) {
        if (!IsCopied(slot)) continue;
        copies_[slot].data = layout.Take<std::byte>(copies_[slot].GetDataSizeInChar());
        if (call_.OutputAt(slot) == nullptr)
            CopyValues(*call_.AllTensors()[slot], copies_[slot], call_.GetContext());
    }
}

void Staging::Store() const {
    for (int slot = 0; slot < kSlotCount; ++slot) {
        XTensor* output = call_.OutputAt(slot);
        if (output != nullptr && IsCopied(slot)) CopyValues(copies_[slot], *output, call_.GetContext());
    }
}

}  // namespace kbest::core
