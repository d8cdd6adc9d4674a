// Runs of float16 or bfloat16 items to dense floats and back, on the host.
#pragma once

#include <kbest/dtype.h>

#include <cstdint>

namespace kbest::matmul {

// Either type's storage.
using HalfBits = std::uint16_t;

void WidenRun(TENSOR_DATA_TYPE type, const HalfBits* items, std::int64_t stride, std::int64_t length,
              float* wide);
void NarrowRun(TENSOR_DATA_TYPE type, const float* wide, std::int64_t length, HalfBits* items,
               std::int64_t stride);

}  // namespace kbest::matmul
