// Tensors in seeded layouts, whose gaps are watched.
#pragma once

#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

namespace kbest::test {

// A view of the given shape with its axes in any order, and some of them reversed or with gaps. It may
// start a few elements past an aligned address.
struct RandomView {
    static constexpr std::int8_t kMark = 0x5A;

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
        bytes.SetDataFixed(kMark);
        view = WrapStrided(static_cast<std::byte*>(bytes.data) + start * UnitSize(type), sizes, strides, type,
                           devID);
    }

    // It marks the view's own elements again, so that only a stray write differs.
    bool GapsAreIntact() {
        view.SetData(std::vector(view.GetDataSizeInChar(), kMark).data(), view.unitNum);
        return bytes.ToVector<std::int8_t>() == std::vector(bytes.unitNum, kMark);
    }

    XTensor bytes;
    XTensor view;
};

}  // namespace kbest::test
