#include "topk/layout.h"

#include <cstdlib>

namespace kbest::topk {
namespace {

// The input decides, as it is by far the largest. The others break the ties of a broadcast input.
bool IsWider(const RowAxis& a, const RowAxis& b) {
    for (int role = 0; role < kRoleCount; ++role) {
        const std::int64_t difference = std::abs(a.strides[role]) - std::abs(b.strides[role]);
        if (difference != 0) return difference > 0;
    }
    return false;
}

bool Continues(const RowAxis& wide, const RowAxis& narrow) {
    for (int role = 0; role < kRoleCount; ++role) {
        if (wide.strides[role] != narrow.strides[role] * narrow.size) return false;
    }
    return true;
}

}  // namespace

RowAxes::RowAxes(const Call& call, const std::array<const XTensor*, kRoleCount>& tensors) {
    const XTensor& a = call.Input();
    for (int axis = 0; axis < a.order; ++axis) {
        if (axis == call.dim || a.dimSize[axis] == 1) continue;
        RowAxis next{.axis = axis, .size = a.dimSize[axis], .strides = {}};
        for (int role = 0; role < kRoleCount; ++role) {
            if (const XTensor* tensor = tensors[role])
                next.strides[role] = tensor->strides[call.OwnAxis(*tensor, axis)];
        }
        // An insertion sort, since std::stable_sort allocates.
        int place = count_++;
        for (; place > 0 && IsWider(next, axes_[place - 1]); --place) axes_[place] = axes_[place - 1];
        axes_[place] = next;
    }
}

bool RowAxes::Collapse() {
    int kept = 0;
    for (int i = 0; i < count_; ++i) {
        RowAxis next = axes_[i];
        if (kept > 0 && Continues(axes_[kept - 1], next)) next.size *= axes_[--kept].size;
        axes_[kept++] = next;
    }
    count_ = kept;
    return count_ <= 2;
}

bool DescribeTensors(const Call& call, Problem& problem) {
    RowAxes axes(call, call.tensors);
    if (!axes.Collapse()) return false;

    // A lone axis is the inner one when rows lie closer together than a row's own items.
    const XTensor& a = call.Input();
    const std::int64_t n = a.dimSize[call.dim];
    const std::int64_t along = n == 1 ? 1 : a.strides[call.dim];
    constexpr RowAxis kUnit{.axis = 0, .size = 1, .strides = {}};
    const RowAxis& first = axes.Count() > 0 ? axes[0] : kUnit;
    const RowAxis& second = axes.Count() > 1 ? axes[1] : kUnit;
    const std::int64_t rowGap = std::abs(first.strides[kInput]);
    const bool firstIsInner = axes.Count() == 1 && rowGap != 0 && rowGap < std::abs(along);
    const RowAxis& outer = firstIsInner ? second : first;
    const RowAxis& inner = firstIsInner ? first : second;
    const auto stridesOf = [&](Role role, std::int64_t step) {
        return Strides{.outer = outer.strides[role], .along = step, .inner = inner.strides[role]};
    };
    const auto outputStrides = [&](Role role) {
        return stridesOf(role, call.k == 1 ? 1 : call.tensors[role]->strides[call.dim]);
    };

    problem.dataType = a.dataType;
    problem.outer = outer.size;
    problem.n = n;
    problem.inner = inner.size;
    problem.k = call.k;
    problem.input = a.data;
    problem.inputStrides = stridesOf(kInput, along);
    problem.values = call.tensors[kValues]->data;
    problem.valueStrides = outputStrides(kValues);
    if (const XTensor* index = call.tensors[kIndex]) {
        problem.index = index->data;
        problem.indexStrides = outputStrides(kIndex);
        problem.indexIs64 = index->dataType == X_INT64;
    }
    if (const XTensor* lengths = call.tensors[kLengths]) {
        problem.lengths = lengths->data;
        problem.lengthStrides = stridesOf(kLengths, 0);
        problem.lengthsAre64 = lengths->dataType == X_INT64;
    }
    return true;
}

}  // namespace kbest::topk
