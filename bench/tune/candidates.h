// The plans that are worth timing for a problem.
#pragma once

#include <kbest/device_limits.h>

#include <string>
#include <vector>

#include "topk/cuda/plan.h"
#include "topk/problem.h"

namespace kbest::tune {

// A short name that tells plans of one problem apart.
std::string ShapeName(const topk::CudaPlan& plan);

// Every shape of every kernel that fits and is not plainly hopeless.
std::vector<topk::CudaPlan> Candidates(const topk::Problem& problem, const DeviceLimits& limits);

}  // namespace kbest::tune
