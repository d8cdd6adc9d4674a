// Block radix select, the general kernel: one block for each row, of any type and stride, and any k whose
// candidates fit shared memory. Long rows come with levels of group maxima (pyramid.cu).
//   1. If the plan has a fused level, a cluster computes that top level into its first block's shared memory.
//   2. That block selects the top level's best groups, reads only those in the level below, and so on down.
//   3. It sorts the candidates that are left, and writes the best k.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include "topk/cuda/row_selection.cuh"

namespace kbest::topk {
namespace {

template <class T>
__global__ void __launch_bounds__(1024)
    BlockRadixKernel(const __grid_constant__ Batch batch, const __grid_constant__ BlockRadixPlan plan) {
    const unsigned row = Cluster::Id();
    RowSelection<T> selection(batch, plan, row);
    LeaderArray<Bits<T>>::Prepare(plan.arrivals.Data());
    AwaitEarlierKernels();
    AdmitNextKernel();
    const Row<T> input = RowAccess<T>(batch, row).Input();
    selection.BuildFusedLevel(input);
    if (Cluster::Rank() != 0) return;
    const unsigned k = ResultCount(batch, input);
    selection.Descend(input, k);
    selection.WriteResults(k, input.length);
}

}  // namespace

void LaunchBatch(const Batch& batch, const BlockRadixPlan& plan, CUstream_st* stream) {
    LaunchPyramid(batch, plan.pyramid, stream);
    DispatchKeyType(batch.problem.input.type, [&]<class T>(std::type_identity<T>) {
        Launch<BlockRadixKernel<T>>("TopK: block radix select",
                                    {batch.rows, plan.threads, plan.sharedBytes, plan.clusterSize}, stream,
                                    batch, plan);
    });
}

}  // namespace kbest::topk
