// Everything that makes a TopK call wrong. Each function throws InvalidArgument, or else allocates nothing.
#pragma once

#include <kbest/topk.h>

#include <cstddef>

#include "topk/call.h"

namespace kbest::topk {

// Checks all but the outputs, and returns the call without them.
Call CheckInput(const XTensor* a, int dim, std::int64_t k, const TopKOptions& options);

// Checks the outputs, and adds them to the call.
void CheckOutputs(Call& call, const XTensor* b, const XTensor* index);

void CheckIndexType(TENSOR_DATA_TYPE type);

// That the limits describe some GPU.
void CheckLimits(const DeviceLimits& limits);

// That GPU devID can run what is planned for these limits.
void CheckLimitsFit(const DeviceLimits& limits, int devID);

// That the part of the caller's scratch that the call writes holds none of its tensors.
void CheckScratchIsApart(const Call& call, void* scratch, std::size_t bytes);

}  // namespace kbest::topk
