#include "core/rows.h"

#include <kbest/tensor_view.h>

#include <cstdlib>

#include "core/row_axes.h"

namespace kbest::core {
namespace {

std::int64_t StrideAlong(const Call& call, int slot, const XTensor& tensor) {
    if (!call.HasAxis(slot)) return 0;
    return tensor.dimSize[call.Dim()] <= 1 ? 1 : tensor.strides[call.Dim()];
}

// A shape like `original` whose rows are dense and follow one another in the order of `axes`.
XTensor DenseLayout(const XTensor& original, const Call& call, const RowAxes& axes) {
    XTensor layout = ShapeOnly(original.GetShape(), original.dataType, original.devID);
    std::fill_n(layout.strides, layout.order, 1);
    std::int64_t step = original.order == call.Input().order ? original.dimSize[call.Dim()] : 1;
    for (int i = axes.Count() - 1; i >= 0; --i) {
        layout.strides[call.OwnAxis(original, axes[i].axis)] = step;
        step *= axes[i].size;
    }
    return layout;
}

}  // namespace

Rows::Rows(const Call& call) : call_(call) {
    if (!Describe(call.AllTensors())) Describe(PlanCopies());
}

Tensors Rows::PlanCopies() {
    const Tensors& originals = call_.AllTensors();
    // The input comes first, so it is copied only if its own axes do not collapse.
    Tensors tensors = {};
    for (int slot = 0; slot < kSlotCount; ++slot) {
        tensors[slot] = originals[slot];
        if (!RowAxes(call_, tensors).Collapse()) tensors[slot] = nullptr;
    }
    // A copy that is dense in the kept tensors' order collapses wherever they do.
    const RowAxes axes(call_, tensors);
    copies_.emplace();
    for (int slot = 0; slot < kSlotCount; ++slot) {
        if (tensors[slot] == originals[slot]) continue;
        (*copies_)[slot] = DenseLayout(*originals[slot], call_, axes);
        tensors[slot] = &(*copies_)[slot];
    }
    return tensors;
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

std::size_t Rows::CopyBytes() const {
    detail::ScratchLayout layout;
    for (int slot = 0; slot < kSlotCount; ++slot) {
        if (IsCopied(slot)) layout.Add((*copies_)[slot].GetDataSizeInChar());
    }
    return layout.Bytes();
}

void Rows::Load(Stages& stages) {
    for (int slot = 0; slot < kSlotCount; ++slot) {
        const XTensor* tensor = call_.AllTensors()[slot];
        if (IsCopied(slot)) {
            XTensor& copy = (*copies_)[slot];
            copy = stages.DenseCopy(*tensor, call_.OutputAt(slot) == nullptr,
                                    std::span(copy.strides, copy.order));
            tensor = &copy;
        }
        if (tensor != nullptr) tables_[slot].data = DataOf(*tensor);
    }
}

void Rows::Store(const Stages& stages) const {
    for (int slot = 0; slot < kSlotCount; ++slot) {
        if (IsCopied(slot) && call_.OutputAt(slot) != nullptr)
            stages.CopyBack((*copies_)[slot], *call_.OutputAt(slot));
    }
}

}  // namespace kbest::core
