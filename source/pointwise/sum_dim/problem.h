// output = first + beta * second, position by position: SumDim, and the products that only scale their
// output.
#pragma once

#include <kbest/dtype.h>
#include <kbest/loop.h>

#include "core/stages.h"

namespace kbest::sum_dim {

// A null input counts as zeros, and has zero strides in the loop. An input may be the output itself.
struct Addition {
    TENSOR_DATA_TYPE dataType = X_FLOAT;  // a floating type
    const void* first = nullptr;
    const void* second = nullptr;
    void* output = nullptr;
    double beta = 1;
};

void AddOnCpu(const detail::Loop& loop, const Addition& addition);
void AddOnGpu(const detail::Loop& loop, const Addition& addition, CUstream_st* stream);

inline void Add(const core::Stages& stages, const detail::Loop& loop, const Addition& addition) {
    stages.Do([&] { AddOnCpu(loop, addition); }, [&] { AddOnGpu(loop, addition, stages.GpuStream()); });
}

}  // namespace kbest::sum_dim
