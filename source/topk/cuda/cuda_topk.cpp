#include "topk/cuda/cuda_topk.h"

#include <algorithm>

#include "select/paths.h"
#include "topk/cuda/kernels.h"

namespace kbest::topk {
namespace {

struct RunBatch {
    Batch batch;
    CUstream_st* stream;

    void operator()(const NetworkPlan& plan) const { LaunchNetwork(batch, plan, stream); }
    void operator()(const HeapPlan& plan) const { LaunchHeap(batch, plan, stream); }
    void operator()(const StripesPlan& plan) const { LaunchStripes(batch, plan, stream); }
    void operator()(const SievePlan& plan) const { LaunchSieve(batch, plan, stream); }

    void operator()(const BlockRadixPlan& plan) const {
        LaunchPyramid(batch, plan.pyramid, stream);
        LaunchBlockRadix(batch, plan, stream);
    }

    void operator()(const SegmentedSortPlan& plan) const {
        LaunchPyramid(batch, plan.pyramid, stream);
        LaunchGridRadix(batch, plan, stream);
        if (plan.buckets.count > 0) return LaunchBucketSort(batch, plan, stream);
        if (batch.problem.sorted) LaunchSegmentedSort(batch, plan, stream);
    }
};

}  // namespace

void RunCuda(const Problem& problem, const CudaPlan& plan, void* scratch, CUstream_st* stream) {
    const std::int64_t rows = problem.input.RowCount();
    for (std::int64_t first = 0; first < rows; first += plan.batchRows) {
        const Batch batch{problem, first, std::min(plan.batchRows, rows - first),
                          static_cast<std::byte*>(scratch)};
        select::CountPath(select::Path::GpuScratchReusedByBatch, first > 0 && plan.scratchBytes > 0);
        std::visit(RunBatch{batch, stream}, plan.kernel);
    }
}

}  // namespace kbest::topk
