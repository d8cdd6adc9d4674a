#include "matmul/dense/front.h"

#include <kbest/tensor_view.h>

#include <algorithm>
#include <limits>

namespace kbest::dense {
namespace {

constexpr std::int64_t kMaxSize = std::numeric_limits<int>::max();

}  // namespace

void CheckSizes(const core::Call& call, std::int64_t outputs) {
    const std::int64_t largest = std::max({outputs, call.Length(), call.Input().unitNum / call.Length()});
    if (largest > kMaxSize)
        call.Fail("the rows, their width or the outputs number ", largest, " but the limit is ", kMaxSize);
}

DenseRows::DenseRows(core::Stages& stages, const XTensor* tensor, bool isRead) {
    if (tensor == nullptr) return;
    const std::int64_t length = tensor->GetDim(-1);
    const std::int64_t rows = tensor->unitNum / length;
    std::int64_t rowStride = rows == 1 ? length : core::EvenStride(SelectView(*tensor, -1, 0)).value_or(0);
    const bool hasDenseItems = length == 1 || tensor->strides[tensor->order - 1] == 1;
    if (!hasDenseItems || rowStride < length || rowStride > kMaxSize) {
        tensor = &(copy_ = stages.DenseCopy(*tensor, isRead));
        rowStride = length;
    }
    table_ = {core::DataOf(*tensor), tensor->dataType, rows, 1, length, {.outer = rowStride, .along = 1}};
}

void DenseRows::Store(const core::Stages& stages, XTensor& tensor) const {
    if (copy_.order >= 0) stages.CopyBack(copy_, tensor);
}

}  // namespace kbest::dense
