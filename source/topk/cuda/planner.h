// Chooses how a TopK problem runs on a GPU. Everything here is pure, and needs no GPU.
#pragma once

#include <kbest/device_limits.h>

#include <optional>
#include <string>

#include "topk/cuda/plan.h"
#include "topk/problem.h"

namespace kbest::topk {

// Empty if a forced family does not fit, which is exactly when k > MaxK. Auto and Sort always fit.
// The plan depends on sizes, strides and options, never on a pointer.
std::optional<CudaPlan> PlanCuda(const Problem& problem, TopKAlgorithm algorithm, const DeviceLimits& limits);

std::int64_t MaxK(TopKAlgorithm algorithm, TENSOR_DATA_TYPE dataType, const DeviceLimits& limits);

const char* KernelName(const CudaPlan& plan);

// The launches of one batch, on one line.
std::string Describe(const CudaPlan& plan);

}  // namespace kbest::topk
