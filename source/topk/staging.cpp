#include "topk/staging.h"

#include <kbest/tensor_copy.h>
#include <kbest/tensor_view.h>

#include <span>

#include "topk/layout.h"

namespace kbest::topk {
namespace {

std::size_t AlignedBytes(const XTensor& tensor) {
    const auto bytes = static_cast<std::size_t>(tensor.GetDataSizeInChar());
    return (bytes + kMemAlignment - 1) / kMemAlignment * kMemAlignment;
}

// A tensor like `original` whose rows are dense and follow one another in the order of `axes`.
XTensor DenseLike(const XTensor& original, const Call& call, const RowAxes& axes) {
    std::array<std::int64_t, kMaxOrder> strides{};
    strides.fill(1);
    std::int64_t step = original.order == call.Input().order ? original.dimSize[call.dim] : 1;
    for (int i = axes.Count() - 1; i >= 0; --i) {
        strides[call.OwnAxis(original, axes[i].axis)] = step;
        step *= axes[i].size;
    }
    return WrapStrided(Placeholder(), original.GetShape(), std::span(strides).first(original.order),
                       original.dataType, original.devID);
}

}  // namespace

void* Placeholder() {
    alignas(kMemAlignment) static std::byte place;
    return &place;
}

Staging::Staging(const Call& call) : call_(call) {
    std::array<const XTensor*, kRoleCount> kept = {};
    for (int role = 0; role < kRoleCount; ++role) {
        kept[role] = call.tensors[role];
        if (!RowAxes(call, kept).Collapse()) kept[role] = nullptr;
    }
    // A copy that is dense in the kept tensors' order collapses wherever they do.
    const RowAxes axes(call, kept);
    for (int role = 0; role < kRoleCount; ++role) {
        if (kept[role] == call.tensors[role]) continue;
        copies_[role] = DenseLike(*call.tensors[role], call, axes);
        bytes_ += AlignedBytes(copies_[role]);
    }
}

Call Staging::StagedCall() const {
    Call staged = call_;
    for (int role = 0; role < kRoleCount; ++role) {
        if (IsCopied(role)) staged.tensors[role] = &copies_[role];
    }
    return staged;
}

void Staging::Load(void* scratch, const Context& context) {
    auto* next = static_cast<std::byte*>(scratch);
    for (int role = 0; role < kRoleCount; ++role) {
        if (!IsCopied(role)) continue;
        copies_[role].data = next;
        next += AlignedBytes(copies_[role]);
        if (role == kInput || role == kLengths) CopyValues(*call_.tensors[role], copies_[role], context);
    }
}

void Staging::Store(XTensor& values, XTensor* index, const Context& context) const {
    if (IsCopied(kValues)) CopyValues(copies_[kValues], values, context);
    if (index != nullptr && IsCopied(kIndex)) CopyValues(copies_[kIndex], *index, context);
}

}  // namespace kbest::topk
