// What the tensor tests share.
#pragma once

#include <gmock/gmock.h>
#include <kbest/error.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include "support/devices.h"
#include "support/errors.h"
#include "support/numbers.h"

namespace kbest::test {

using ::testing::ElementsAre;

// int32 0, 1, 2, ...
inline XTensor Counting(const Shape& shape, int devID, const Context& context = {}) {
    std::vector<int> values(shape.ElementCount());
    std::iota(values.begin(), values.end(), 0);
    XTensor tensor = MakeTensor(shape, X_INT, devID, context);
    tensor.SetData(values.data(), tensor.unitNum);
    return tensor;
}

inline std::vector<int> Ints(const XTensor& tensor) { return tensor.ToVector<int>(); }

// Each element's distance in bytes from `base`, in row-major order, from the public fields alone.
inline Sizes ByteOffsets(const XTensor& tensor, const void* base) {
    Sizes offsets = {static_cast<const char*>(tensor.data) - static_cast<const char*>(base)};
    for (int dim = 0; dim < tensor.order; ++dim) {
        Sizes longer;
        for (const std::int64_t offset : offsets) {
            for (std::int64_t i = 0; i < tensor.dimSize[dim]; ++i) {
                longer.push_back(offset + i * tensor.strides[dim] * tensor.unitSize);
            }
        }
        offsets = longer;
    }
    return offsets;
}

class Dice {
public:
    int Between(int least, int most) { return least + static_cast<int>(engine_() % (most - least + 1)); }

    Shape AnyShape(int mostOrder, int mostSize) {
        Sizes sizes(Between(0, mostOrder));
        for (std::int64_t& size : sizes) size = Between(1, mostSize);
        return sizes;
    }

    // A view of `shape` with gaps, reversed axes and any axis order. `whole` gets the storage around it.
    XTensor AnyView(const Shape& shape, TENSOR_DATA_TYPE type, int devID, XTensor& whole) {
        std::vector<int> places(shape.Order());
        std::iota(places.begin(), places.end(), 0);
        if (Between(0, 1) == 1) std::shuffle(places.begin(), places.end(), engine_);
        Sizes sizes(shape.Order());
        Sizes steps(shape.Order());
        for (int dim = 0; dim < shape.Order(); ++dim) {
            steps[dim] = Between(0, 3) == 0 ? 2 : 1;
            sizes[places[dim]] = shape[dim] * steps[dim];
        }
        whole = MakeTensor(sizes, type, devID);
        XTensor view = PermuteView(whole, places);
        for (int dim = 0; dim < shape.Order(); ++dim) {
            const std::int64_t n = view.dimSize[dim];
            view = Between(0, 3) == 0 ? SliceView(view, dim, n - 1, -1, -steps[dim])
                                      : SliceView(view, dim, 0, n, steps[dim]);
        }
        return view;
    }

    // Fills a tensor with any bits, and returns them.
    std::vector<std::byte> Scramble(XTensor& tensor) {
        std::vector<std::byte> bytes(tensor.GetDataSizeInChar());
        for (std::byte& byte : bytes) byte = static_cast<std::byte>(engine_());
        tensor.SetData(bytes.data(), tensor.unitNum);
        return bytes;
    }

private:
    std::mt19937 engine_{1};
};

}  // namespace kbest::test
