#include "core/dense_rows.h"

#include <functional>
#include <limits>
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
    const std::int64_t length = tensor->unitNum / rows;
    std::int64_t rowStride = rows == 1 ? length : EvenStride(*tensor, 0, rowAxes).value_or(0);
    if (!HasDenseItems(*tensor, itemAxes) || rowStride < length ||
        rowStride > std::numeric_limits<int>::max()) {
        tensor = &(copy_ = stages.DenseCopy(*tensor, isRead));
        rowStride = length;
    }
    table_ = {DataOf(*tensor), tensor->dataType, rows, 1, length, {.outer = rowStride, .along = 1}};
}

void DenseRows::Store(const Stages& stages, XTensor& original) const {
    if (copy_.order >= 0) stages.CopyBack(copy_, original);
}

}  // namespace kbest::core
