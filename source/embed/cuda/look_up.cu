// Embed on a GPU. A step's few rows are bound by latency, so each thread takes one item, and its only chain
// is from the token to the table.
#include <kbest/launch.cuh>

#include <algorithm>
#include <cmath>

#include "core/for_each.cuh"
#include "core/math/integer.h"
#include "core/numbers.h"
#include "embed/backends.h"

namespace kbest::embed {
namespace {

constexpr int kLookUpThreads = 256;
// With more blocks than this, each takes several items of its row instead.
constexpr std::int64_t kMostLookUpBlocks = 4096;

// Each row has `rowBlocks` neighbouring blocks.
__global__ void __launch_bounds__(kLookUpThreads)
    LookUpKernel(const __grid_constant__ Problem problem, unsigned rowBlocks) {
    PrefetchArgument(problem);
    AwaitEarlierKernels();
    AdmitNextKernel();
    const std::int64_t first = blockIdx.x % rowBlocks * kLookUpThreads + threadIdx.x;
    for (std::int64_t row = blockIdx.x / rowBlocks; row < problem.output.outer;
         row += gridDim.x / rowBlocks) {
        const Lookup lookup(problem, row);
        for (std::int64_t i = first; i < problem.output.length; i += rowBlocks * kLookUpThreads) {
            float sum = NAN;
            if (lookup.IsGood()) {
                const float item = core::FloatAt(problem.table.matrix(lookup.token), i);
                // Adding -0 changes no number, not even a zero's sign.
                const float placed = lookup.position == kNoPosition
                                         ? -0.0F
                                         : core::FloatAt(problem.positionTable(lookup.position), i);
                sum = __fmul_rn(item, problem.scale) + placed;
            }
            core::SetFloat(problem.output(row), i, sum);
        }
    }
}

}  // namespace

void RunCuda(const Problem& problem, CUstream_st* stream) {
    const std::int64_t rows = std::min(problem.output.outer, kMostLookUpBlocks);
    const std::int64_t rowBlocks =
        std::min(math::CeilDiv(problem.output.length, kLookUpThreads), kMostLookUpBlocks / rows);
    Launch<LookUpKernel>("Embed", {rows * rowBlocks, kLookUpThreads}, stream, problem,
                         static_cast<unsigned>(rowBlocks));
}

}  // namespace kbest::embed

KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<kbest::embed::CheckLookup>);
