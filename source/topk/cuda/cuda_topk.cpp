#include "topk/cuda/cuda_topk.h"

#include <algorithm>

#include "select/paths.h"
#include "topk/cuda/kernels.h"

namespace kbest::topk {
void RunCuda(const Problem& problem, const CudaPlan& plan, void* scratch, CUstream_st* stream) {
    const std::int64_t rows = problem.input.RowCount();
    for (std::int64_t first = 0; first < rows; first += plan.batchRows) {
        const Batch batch{problem, first, std::min(plan.batchRows, rows - first),
                          static_cast<std::byte*>(scratch)};
        select::CountPath(select::Path::GpuScratchReusedByBatch, first > 0 && plan.scratchBytes > 0);
        std::visit([&](const auto& kernel) { LaunchBatch(batch, kernel, stream); }, plan.kernel);
    }
}

}  // namespace kbest::topk
