// The kernel in which one block selects and sorts a row: read the row into group maxima, find the best
// groups, read only those again, and order the few candidates that are left.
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
    selection.BuildSummit(input);
    if (Cluster::Rank() != 0) return;
    const unsigned k = Winners(batch, input);
    selection.Descend(input, k);
    selection.Finish(k, input.length);
}

}  // namespace

void LaunchBlockRadix(const Batch& batch, const BlockRadixPlan& plan, CUstream_st* stream) {
    DispatchKeyType(batch.problem.input.type, [&]<class T>(std::type_identity<T>) {
        Launch<BlockRadixKernel<T>>("TopK: block radix select",
                                    {batch.rows, plan.threads, plan.sharedBytes, plan.clusterSize}, stream,
                                    batch, plan);
    });
}

}  // namespace kbest::topk
