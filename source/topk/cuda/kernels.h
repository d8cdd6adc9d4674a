// The launchers of the TopK kernels. Each enqueues its work for one batch of rows, and returns.
#pragma once

#include <algorithm>

#include "select/paths.h"
#include "topk/cuda/plan.h"
#include "topk/problem.h"

struct CUstream_st;

namespace kbest::topk {

// Rows [firstRow, firstRow + rows) of a problem. Row (o, j) has the number o * inner + j.
struct Batch {
    Problem problem;
    std::int64_t firstRow = 0;
    std::int64_t rows = 0;
    std::byte* scratch = nullptr;
    select::Ranking ranking = problem.Ranking();

    template <class T>
    [[nodiscard]] KBEST_HOST_DEVICE T* Scratch(const std::size_t& offset) const {
        return reinterpret_cast<T*>(scratch + offset);
    }
};

void LaunchBatch(const Batch& batch, const NetworkPlan& plan, CUstream_st* stream);
void LaunchBatch(const Batch& batch, const HeapPlan& plan, CUstream_st* stream);
void LaunchBatch(const Batch& batch, const BlockRadixPlan& plan, CUstream_st* stream);
void LaunchBatch(const Batch& batch, const StripesPlan& plan, CUstream_st* stream);
void LaunchBatch(const Batch& batch, const SievePlan& plan, CUstream_st* stream);
void LaunchBatch(const Batch& batch, const GridRadixPlan& plan, CUstream_st* stream);

// The kernels that run before a radix select, and those that sort what the grid radix select has found.
void LaunchPyramid(const Batch& batch, const Pyramid& pyramid, CUstream_st* stream);
void LaunchSegmentedSort(const Batch& batch, const GridRadixPlan& plan, CUstream_st* stream);
void LaunchBucketSort(const Batch& batch, const GridRadixPlan& plan, CUstream_st* stream);

// Enqueues the plan's kernels on the current device. `scratch` holds plan.scratchBytes bytes of anything,
// aligned to 256.
inline void RunCuda(const Problem& problem, const CudaPlan& plan, void* scratch, CUstream_st* stream) {
    const std::int64_t rows = problem.input.RowCount();
    for (std::int64_t first = 0; first < rows; first += plan.batchRows) {
        const Batch batch{problem, first, std::min(plan.batchRows, rows - first),
                          static_cast<std::byte*>(scratch)};
        select::CountPath(select::Path::GpuScratchReusedByBatch, first > 0 && plan.scratchBytes > 0);
        std::visit([&](const auto& kernel) { LaunchBatch(batch, kernel, stream); }, plan.kernel);
    }
}

}  // namespace kbest::topk
