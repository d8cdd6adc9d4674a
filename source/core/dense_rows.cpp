#include "core/dense_rows.h"

#include <functional>
#include <numeric>

#include "core/arguments.h"

namespace kbest::core {

bool HasDenseItems(const XTensor& tensor, int itemAxes) {
    return EvenStride(tensor, tensor.order - itemAxes, tensor.order) == 1;
}

DenseRows::DenseRows(Stages& stages, const XTensor* tensor, int itemAxes, bool isRead) {
    if (tensor == nullptr || tensor->unitNum == 0) return;
    const int rowAxes = tensor->order - itemAxes;
    const std::int64_t rows =
        std::accumulate(tensor->dimSize, tensor->dimSize + rowAxes, std::int64_t{1}, std::multiplies());
    if (!HasDenseItems(*tensor, itemAxes) || !EvenStride(*tensor, 0, rowAxes)) {
        copy_ = stages.DenseCopy(*tensor, isRead);
        tensor = &copy_;
    }
    const Strides strides{.outer = rows > 1 ? *EvenStride(*tensor, 0, rowAxes) : 0, .along = 1};
    table_ = {DataOf(*tensor), tensor->dataType, rows, 1, tensor->unitNum / rows, strides};
}

void DenseRows::Store(const Stages& stages, XTensor& original) const {
    if (copy_.order >= 0) stages.CopyBack(copy_, original);
}

}  // namespace kbest::core
