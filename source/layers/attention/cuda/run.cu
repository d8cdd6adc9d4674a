// Chooses attention's kernel.
#include <algorithm>

#include "core/alignment.h"
#include "core/math/integer.h"
#include "core/math/mma.cuh"
#include "layers/attention/cuda/kernels.cuh"

namespace kbest::attention {

int SplitShift(const Problem& problem, const DeviceLimits& gpu, std::int64_t tasks, int positions) {
    const std::int64_t useful =
        math::CeilPowerOfTwo(math::CeilDiv<std::int64_t>(problem.longestSpan, positions));
    return math::FloorLog2(std::min<std::int64_t>({kMostSplits, useful, SpareWarps(gpu) / tasks}));
}

void RunCuda(const Problem& problem, const DeviceLimits& gpu, CUstream_st* stream) {
    const TENSOR_DATA_TYPE type = problem.queries.type;
    const auto isInVectors = [&](const core::Table& table) {
        return core::IsAligned(table, sizeof(uint4) / UnitSize(type));
    };
    // Relative keys may have any strides, so they are loaded item by item, as all else then is.
    const bool isAligned = problem.headWidth % 8 == 0 && !problem.relative.keys.IsPresent() &&
                           problem.memory.isAligned && isInVectors(problem.queries) &&
                           isInVectors(problem.output) && isInVectors(problem.newKeys) &&
                           isInVectors(problem.newValues);
    if (isAligned && (problem.headWidth == 64 || problem.headWidth == 128) &&
        math::HasMma(type, gpu.codeCapability))
        return AttendByTensorCores(problem, gpu, stream);
    AttendByLanes(problem, isAligned, gpu, stream);
}

}  // namespace kbest::attention
