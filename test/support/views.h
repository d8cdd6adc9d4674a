// Tensors in unusual layouts, whose gaps are marked.
#pragma once

#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "support/data.h"
#include "support/numbers.h"

namespace kbest::test {

// A view of the given shape with its axes in any order, and some of them reversed or with gaps. It may
// start a few elements past an aligned address.
struct RandomView {
    static constexpr std::int8_t kGap = 0x5A;

    RandomView(const std::vector<std::int64_t>& sizes, TENSOR_DATA_TYPE type, int devID,
               std::mt19937_64& random) {
        std::vector<int> axes(sizes.size());
        std::iota(axes.rbegin(), axes.rend(), 0);
        const bool isPlain = random() % 3 == 0;
        if (!isPlain) std::shuffle(axes.begin(), axes.end(), random);

        std::vector<std::int64_t> strides(sizes.size());
        std::int64_t span = 1;
        std::int64_t start = 0;
        for (const int axis : axes) {
            if (!isPlain && random() % 4 == 0) ++span;
            const bool isReversed = !isPlain && random() % 4 == 0;
            strides[axis] = isReversed ? -span : span;
            if (isReversed) start += (sizes[axis] - 1) * span;
            span *= sizes[axis];
        }
        const auto misalignment = static_cast<std::int64_t>(random() % 2 == 0 ? 0 : random() % 16);
        start += misalignment;
        bytes = MakeTensor({(misalignment + span) * UnitSize(type)}, X_INT8, devID);
        bytes.SetDataFixed(kGap);
        view = WrapStrided(static_cast<std::byte*>(bytes.data) + start * UnitSize(type), sizes, strides, type,
                           devID);
    }

    // It marks the view's own elements again, so that only a stray write differs.
    bool GapsAreIntact() {
        view.SetData(std::vector(view.GetDataSizeInChar(), kGap).data(), view.unitNum);
        return bytes.ToVector<std::int8_t>() == std::vector(bytes.unitNum, kGap);
    }

    XTensor bytes;
    XTensor view;
};

enum class Layout { Dense, Transposed, Reversed, Spaced };
inline constexpr std::array kAllLayouts = {Layout::Dense, Layout::Transposed, Layout::Reversed,
                                           Layout::Spaced};

// A marked tensor. No two axes of a spaced one collapse, and it starts one element past an aligned address.
inline XTensor MarkedView(const Shape& shape, TENSOR_DATA_TYPE type, int devID, Layout layout) {
    std::vector<std::int64_t> sizes(shape.Sizes().begin(), shape.Sizes().end());
    const int last = shape.Order() - 1;
    if (layout == Layout::Transposed) std::swap(sizes[0], sizes[last]);
    for (std::int64_t& size : sizes) size = layout == Layout::Spaced ? 2 * size + 1 : size;
    XTensor view = Marked(sizes, type, devID);
    if (layout == Layout::Transposed) return TransposeView(view, 0, last);
    for (int axis = 0; axis <= last; ++axis) {
        if (layout == Layout::Reversed) view = SliceView(view, axis, sizes[axis] - 1, -1, -1);
        if (layout == Layout::Spaced) view = SliceView(view, axis, axis == last ? 1 : 0, sizes[axis] - 1, 2);
    }
    return view;
}

inline XTensor FilledView(const Shape& shape, TENSOR_DATA_TYPE type, int devID, Layout layout, DataKind kind,
                          std::uint64_t seed) {
    XTensor view = MarkedView(shape, type, devID, layout);
    view.SetData(MakeRows(type, 1, shape.ElementCount(), 1, kind, seed).bytes.data(), view.unitNum);
    return view;
}

// The same elements, `step` apart along the last axis and `skew` elements into rows whose pitch is odd.
// Around them lies NaN, or a number that is no word.
inline XTensor Scattered(const XTensor& source, std::int64_t skew, std::int64_t step = 1) {
    const std::int64_t n = source.GetDim(-1);
    const std::int64_t span = (n - 1) * std::abs(step) + 1;
    XTensor wide =
        MakeTensor(source.GetShape().With(-1, (skew + span + 8) | 1), source.dataType, source.devID);
    wide.SetDataFixed(IsUnsigned(source.dataType) ? 77 : IsInteger(source.dataType) ? -77 : kNan);
    XTensor view = step > 0 ? SliceView(wide, -1, skew, skew + span, step)
                            : SliceView(wide, -1, skew + span - 1, skew - 1, step);
    CopyValues(source, view);
    return view;
}

}  // namespace kbest::test
