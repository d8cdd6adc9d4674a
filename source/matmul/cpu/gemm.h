// MatrixMul on the host, with Dense's kernels.
#pragma once

#include "core/stages.h"
#include "matmul/product.h"

namespace kbest::matmul {

void MultiplyOnCpu(core::Stages& stages, const Product& product, TENSOR_DATA_TYPE type);

}  // namespace kbest::matmul
