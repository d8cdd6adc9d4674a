#include "core/rows.h"

#include <kbest/tensor_view.h>

#include <cstdlib>

namespace kbest::core {
namespace {

struct RowAxis {
    int axis;  // of the input
    std::int64_t size;
    std::array<std::int64_t, kSlotCount> strides;  // 0 for an empty slot or an empty tensor
};

// The input decides, as it is by far the largest. The others break the ties of a broadcast input.
bool IsWider(const RowAxis& a, const RowAxis& b) {
    for (int slot = 0; slot < kSlotCount; ++slot) {
        const std::int64_t difference = std::abs(a.strides[slot]) - std::abs(b.strides[slot]);
        if (difference != 0) return difference > 0;
    }
    return false;
}

bool Continues(const RowAxis& wide, const RowAxis& narrow) {
    for (int slot = 0; slot < kSlotCount; ++slot) {
        if (wide.strides[slot] != narrow.strides[slot] * narrow.size) return false;
    }
    return true;
}

// The axes that number a call's rows: all but `dim` and those of size 1, from the widest stride to the
// narrowest.
class RowAxes {
public:
    // `tensors` are the call's own, or some of them.
    RowAxes(const Call& call, const Tensors& tensors) {
        const XTensor& a = call.Input();
        for (int axis = 0; axis < a.order; ++axis) {
            if (axis == call.Dim() || a.dimSize[axis] == 1) continue;
            RowAxis next{.axis = axis, .size = a.dimSize[axis], .strides = {}};
            for (int slot = 0; slot < kSlotCount; ++slot) {
                if (const XTensor* tensor = tensors[slot]; tensor != nullptr && tensor->unitNum > 0)
                    next.strides[slot] = tensor->strides[call.OwnAxis(*tensor, axis)];
            }
            // An insertion sort, since std::stable_sort allocates.
            int place = count_++;
            for (; place > 0 && IsWider(next, axes_[place - 1]); --place) axes_[place] = axes_[place - 1];
            axes_[place] = next;
        }
    }

    // Joins neighbours that every tensor walks as one axis. Returns whether at most two are left.
    bool Collapse() {
        int kept = 0;
        for (int i = 0; i < count_; ++i) {
            RowAxis next = axes_[i];
            if (kept > 0 && Continues(axes_[kept - 1], next)) next.size *= axes_[--kept].size;
            axes_[kept++] = next;
        }
        count_ = kept;
        return count_ <= 2;
    }

    [[nodiscard]] int Count() const { return count_; }
    const RowAxis& operator[](int i) const { return axes_[i]; }

private:
    std::array<RowAxis, kMaxOrder> axes_;  // filled up to count_
    int count_ = 0;
};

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
