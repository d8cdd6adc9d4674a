// A matrix product as a stage.
#pragma once

#include "core/stages.h"
#include "matmul/product.h"

namespace kbest::matmul {

struct Scaling {
    double alpha = 1;
    double beta = 0;
    bool allowTF32 = false;
};

// c = alpha * a * b + beta * c, with any transposes made as views. No tensor is empty. Those that BLAS cannot
// address are copied.
void Multiply(core::Stages& stages, const XTensor& a, const XTensor& b, XTensor& c, Pairing pairing,
              const Scaling& scaling);

}  // namespace kbest::matmul
