// A tensor as the layers' stages take it: one axis of rows, whose items are dense.
#pragma once

#include <kbest/xtensor.h>

#include "core/stages.h"
#include "core/table.h"

namespace kbest::core {

// Whether the last `itemAxes` axes are contiguous.
bool HasDenseItems(const XTensor& tensor, int itemAxes);

// The last `itemAxes` axes hold a row's items, and the others number the rows in row-major order. As a BLAS
// requires, the rows rise in memory, do not overlap, and lie under 2^31 items apart. A tensor with other
// strides is replaced by a dense copy in scratch. Null, or a tensor with no elements, gives an absent table.
class DenseRows {
public:
    DenseRows(Stages& stages, const XTensor* tensor, int itemAxes, bool isRead = true);

    [[nodiscard]] const Table& Get() const { return table_; }
    // For an output: hands back what was written, if that went to a copy.
    void Store(const Stages& stages, XTensor& original) const;

private:
    Table table_;
    XTensor copy_;
};

// The same for a tensor that is only read.
inline Table ReadRows(Stages& stages, const XTensor* tensor, int itemAxes = 1) {
    return DenseRows(stages, tensor, itemAxes).Get();
}

}  // namespace kbest::core
