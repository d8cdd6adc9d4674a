// What the fronts of Dense and Project share: their limit on sizes.
#pragma once

#include <cstdint>

#include "core/call.h"

namespace kbest::dense {

// cuBLAS counts the rows, the inputs and the outputs in 32 bits. The input has a width of at least 1.
void CheckSizes(const core::Call& call, std::int64_t outputs);

}  // namespace kbest::dense
