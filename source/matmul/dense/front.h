// What the fronts of Dense and Project share: their limit on sizes, and tensors as the stage takes them.
#pragma once

#include <kbest/xtensor.h>

#include <cstdint>

#include "core/call.h"
#include "core/stages.h"

namespace kbest::dense {

// cuBLAS counts the rows, the inputs and the outputs in 32 bits. The input has a width of at least 1.
void CheckSizes(const core::Call& call, std::int64_t outputs);

// A tensor as rows of dense items along its last axis: where it lies if its strides allow, and else as a copy
// in scratch. Null gives an absent table.
class DenseRows {
public:
    DenseRows(core::Stages& stages, const XTensor* tensor, bool isRead = true);

    [[nodiscard]] const core::Table& Get() const { return table_; }
    // Hands what was written to a copy back to the tensor.
    void Store(const core::Stages& stages, XTensor& tensor) const;

private:
    XTensor copy_;
    core::Table table_;
};

// The same for a vector, which is only read.
inline core::Row DenseVector(core::Stages& stages, const XTensor* vector) {
    return DenseRows(stages, vector).Get()(0);
}

}  // namespace kbest::dense
