// The kernel that draws from the top-k candidates: a block for each row, and a thread for each candidate.
#include <kbest/dtype_traits.h>
#include <kbest/block/scan.cuh>
#include <kbest/launch.cuh>

#include <algorithm>

#include "decode/sample/row_draw.h"

namespace kbest::sampling {
namespace {

template <class T>
__global__ void __launch_bounds__(kMaxCandidates, 1)
    CandidatesKernel(const __grid_constant__ Problem problem, std::int64_t firstRow) {
    __shared__ std::uint64_t scanStorage[BlockExclusiveScanStorage(kMaxCandidates)];
    extern __shared__ std::uint64_t ends[];  // the inclusive prefix sums of the weights
    const std::int64_t row = firstRow + blockIdx.x;
    const int rank = static_cast<int>(threadIdx.x);
    const std::int64_t first = row * problem.topK;
    const std::int64_t own = first + min(rank, problem.topK - 1);
    PrefetchArgument(problem);
    AwaitEarlierKernels();
    AdmitNextKernel();

    // Load all at once: the kernel's time is the length of its chain of dependent steps.
    const T best = static_cast<const T*>(problem.candidateLogits.data)[first];
    const T logit = static_cast<const T*>(problem.candidateLogits.data)[own];
    const int word = problem.candidateWords[own];
    const RowDraw draw(problem, row, math::Widen(best));
    if (draw.TakesBest()) {
        if (rank == 0) draw.WriteBest();
        return;
    }

    // Weigh the candidates, and take the prefix sums.
    const std::uint32_t weight = rank < draw.TopK() ? WeightAt(draw.Scaling().Depth(math::Widen(logit))) : 0;
    const auto scan = BlockExclusiveScan<std::uint64_t>(weight, SumOp{}, 0, scanStorage);
    ends[rank] = scan.before + weight;

    // The filters keep a prefix of at least one word. The barrier that counts it also makes `ends` visible.
    int kept =
        __syncthreads_count(weight >= draw.LeastWeight() && scan.before <= draw.LastTopPPosition(scan.total));
    if (draw.HasEpsilon())
        kept = __syncthreads_count(rank < kept && weight >= draw.LeastWeightAmong(ends[kept - 1]));
    const std::uint64_t keptSum = ends[kept - 1];
    const std::uint64_t position = draw.DrawnPosition(keptSum);
    if (position >= scan.before && position < scan.before + weight) draw.WriteDrawn({word, weight, keptSum});
}

}  // namespace

void DrawFromCandidates(core::Stages& stages, const Problem& problem) {
    if (!stages.IsRunning()) return;
    const int threads = WarpCount(problem.topK) * kWarpSize;
    for (std::int64_t firstRow = 0; firstRow < problem.rows; firstRow += kMaxBlocks) {
        const LaunchShape shape{std::min(kMaxBlocks, problem.rows - firstRow), threads,
                                threads * sizeof(std::uint64_t)};
        DispatchDataType<FloatTypes>(problem.logits.type, [&]<class T>(std::type_identity<T>) {
            Launch<CandidatesKernel<T>>("Sample: candidates", shape, stages.GpuStream(), problem, firstRow);
        });
    }
}

}  // namespace kbest::sampling
