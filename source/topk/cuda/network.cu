// Sorting networks, for k up to 16 in short rows of any type and stride. 1 to 32 lanes share a row.
//   1. Each lane sorts a few items at a time in registers, and merges them into its best 4, 8 or 16.
//   2. A row's lanes merge their lists by shuffles.
//   3. The block writes its rows' results.
#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include "select/cuda/network.cuh"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {
namespace {

using namespace select;

template <class T>
using NetworkItem = std::conditional_t<sizeof(T) <= 2, PackedItem, ItemOf<T>>;

// The lane's best of vectors lane, lane + lanes, and so on, counted from the row's first item.
template <class T, int kKept>
__device__ void SelectInLane(const Row<T>& row, unsigned lane, unsigned lanes, Ranking ranking,
                             NetworkItem<T> (&best)[kKept]) {
    constexpr int kWidth = Row<T>::kWidth;
    constexpr int kLoads = CeilDiv(kKept, kWidth);
    const unsigned step = lanes * kWidth;
    const unsigned wholeEnd = row.stride == 1 && row.head == 0 ? row.length / kWidth * kWidth : 0;
    for (unsigned first = lane * kWidth; first < row.length; first += kLoads * step) {
        Vector<T> loaded[kLoads];
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            const unsigned index = first + i * step;
            loaded[i] = index < wholeEnd ? Vector<T>::Load(row.data + index) : row.Gather(index);
        }
        Key<T> keys[kLoads][kWidth];
#pragma unroll
        for (int i = 0; i < kLoads; ++i) KeysOf(loaded[i], ranking, keys[i]);
#pragma unroll
        for (int part = 0; part < kLoads * kWidth; part += kKept) {
            NetworkItem<T> items[kKept];
#pragma unroll
            for (int i = 0; i < kKept; ++i) {
                const int load = (part + i) / kWidth;
                const int element = (part + i) % kWidth;
                const unsigned index = first + load * step + element;
                items[i] =
                    index < row.length ? NetworkItem<T>::Of(keys[load][element], index) : NetworkItem<T>{};
            }
            SortNetwork<0, kKept>(items);
            KeepBetterHalf(best, items);
        }
    }
}

// Gives every lane of a row the best of them all.
template <class I, int kKept>
__device__ void MergeLanes(unsigned lanes, I (&best)[kKept]) {
    for (unsigned distance = 1; distance < lanes; distance *= 2) {
        I other[kKept];
#pragma unroll
        for (int i = 0; i < kKept; ++i) other[i] = Shuffle(best[i], static_cast<int>(LaneId() ^ distance));
        KeepBetterHalf(best, other);
    }
}

template <class T, int kKept>
__global__ void __launch_bounds__(NetworkPlan::kThreads)
    NetworkKernel(const __grid_constant__ Batch batch, const __grid_constant__ NetworkPlan plan) {
    constexpr unsigned kPitch = kKept + 1;  // odd, against bank conflicts
    AwaitEarlierKernels();
    const unsigned lanes = 1U << plan.laneShift;
    const unsigned rows = NetworkPlan::kThreads >> plan.laneShift;
    const unsigned firstRow = blockIdx.x * rows;
    const unsigned rowInBlock = threadIdx.x >> plan.laneShift;
    const unsigned lane = threadIdx.x & (lanes - 1);

    NetworkItem<T> best[kKept] = {};
    if (firstRow + rowInBlock < batch.rows) {
        SelectInLane(RowAccess<T>(batch, firstRow + rowInBlock).Input(), lane, lanes, batch.ranking, best);
    }
    AdmitNextKernel();
    MergeLanes(lanes, best);

    // The results pass through shared memory, so that neighbouring threads write neighbouring outputs.
    NetworkItem<T>* const results = plan.results.Data<NetworkItem<T>>();
    if (lane == 0) {
#pragma unroll
        for (int i = 0; i < kKept; ++i) results[rowInBlock * kPitch + i] = best[i];
    }
    __syncthreads();
    const bool slotsAreNeighbours = batch.problem.input.inner == 1;
    for (unsigned i = threadIdx.x; i < rows * kKept; i += NetworkPlan::kThreads) {
        const unsigned row = slotsAreNeighbours ? i / kKept : i & (rows - 1);
        const unsigned slot =
            slotsAreNeighbours ? i % kKept : i << plan.laneShift >> __popc(NetworkPlan::kThreads - 1);
        if (slot < batch.problem.K() && firstRow + row < batch.rows) {
            RowAccess<T>(batch, firstRow + row).Output().Write(slot, results[row * kPitch + slot]);
        }
    }
}

template <class T, int kKept = NetworkPlan::kMaxKept>
void LaunchKept(const Batch& batch, const NetworkPlan& plan, cudaStream_t stream) {
    if (plan.kept == kKept) {
        Launch<NetworkKernel<T, kKept>>("TopK: sorting networks",
                                        {plan.Blocks(batch.rows), NetworkPlan::kThreads, plan.sharedBytes},
                                        stream, batch, plan);
    } else if constexpr (kKept > NetworkPlan::kMinKept) {
        LaunchKept<T, kKept / 2>(batch, plan, stream);
    }
}

}  // namespace

void LaunchBatch(const Batch& batch, const NetworkPlan& plan, CUstream_st* stream) {
    DispatchKeyType(batch.problem.input.type,
                    [&]<class T>(std::type_identity<T>) { LaunchKept<T>(batch, plan, stream); });
}

}  // namespace kbest::topk
