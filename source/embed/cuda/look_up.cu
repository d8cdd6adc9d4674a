// Embed on a GPU. A step's few rows are bound by latency, so each thread takes one pack, and its only chain
// is from the token to the table.
#include <kbest/launch.cuh>

#include <algorithm>
#include <cmath>

#include "core/alignment.h"
#include "core/for_each.cuh"
#include "core/math/integer.h"
#include "core/math/packs.cuh"
#include "core/numbers.h"
#include "embed/backends.h"

namespace kbest::embed {
namespace {

constexpr int kLookUpThreads = 128;
// With more blocks than this, each takes several packs of its row instead.
constexpr std::int64_t kMostLookUpBlocks = 4096;

template <int kItems>
__device__ math::Pack<float, kItems> PackOf(const core::Row& row, std::int64_t i) {
    if constexpr (kItems == 1) return {core::FloatAt(row, i)};  // of any stride
    return math::PackAt<kItems>(row, i);
}

// Each row has `rowBlocks` neighbouring blocks.
template <int kItems>
__global__ void __launch_bounds__(kLookUpThreads)
    LookUpKernel(const __grid_constant__ Problem problem, unsigned rowBlocks) {
    PrefetchArgument(problem);
    AwaitEarlierKernels();
    AdmitNextKernel();
    const std::int64_t first = blockIdx.x % rowBlocks * kLookUpThreads + threadIdx.x;
#pragma unroll 1
    for (std::int64_t row = blockIdx.x / rowBlocks; row < problem.output.outer;
         row += gridDim.x / rowBlocks) {
        const Lookup lookup(problem, row);
        const bool isPlaced = lookup.IsGood() && lookup.position != kNoPosition;
#pragma unroll 1
        for (std::int64_t i = first; i < problem.output.length / kItems; i += rowBlocks * kLookUpThreads) {
            using Pack = math::Pack<float, kItems>;
            const Pack placed = isPlaced ? PackOf<kItems>(problem.positionTable(lookup.position), i) : Pack{};
            Pack sums = lookup.IsGood() ? PackOf<kItems>(problem.table.matrix(lookup.token), i) : Pack{};
#pragma unroll
            for (int item = 0; item < kItems; ++item) {
                // Adding -0 changes no number, not even a zero's sign.
                const float sum =
                    __fmul_rn(sums.items[item], problem.scale) + (isPlaced ? placed.items[item] : -0.0F);
                sums.items[item] = lookup.IsGood() ? sum : NAN;
            }
            math::SetPack(problem.output(row), i, sums);
            if (problem.copy.IsPresent()) math::SetPack(problem.copy(row), i, sums);
        }
    }
}

template <int kItems>
void LaunchLookUp(const Problem& problem, CUstream_st* stream) {
    const std::int64_t rows = std::min(problem.output.outer, kMostLookUpBlocks);
    const std::int64_t rowBlocks =
        std::min(math::CeilDiv(problem.output.length, kItems * kLookUpThreads), kMostLookUpBlocks / rows);
    Launch<LookUpKernel<kItems>>("Embed", {rows * rowBlocks, kLookUpThreads}, stream, problem,
                                 static_cast<unsigned>(rowBlocks));
}

}  // namespace

void RunCuda(const Problem& problem, CUstream_st* stream) {
    constexpr int kItems = 4;
    const auto areAligned = [](const auto&... tables) { return (core::IsAligned(tables, kItems) && ...); };
    const bool isInPacks =
        areAligned(problem.table.matrix, problem.positionTable, problem.output, problem.copy);
    (isInPacks ? LaunchLookUp<kItems> : LaunchLookUp<1>)(problem, stream);
}

}  // namespace kbest::embed

KBEST_FOR_EACH_KERNEL(kbest::core::ByItem<kbest::embed::CheckLookup>);
