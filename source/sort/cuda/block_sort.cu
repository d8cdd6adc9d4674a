// Rows that fit in shared memory: one read, a merge sort, one write. Short rows share a block.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include "select/cuda/block_sort.cuh"
#include "select/row_keys.h"
#include "sort/cuda/kernels.h"

namespace kbest::sort {
namespace {

using select::Bits;
using select::ItemOf;
using select::kSortGrain;
using select::Share;

template <class T>
__device__ void Load(const Row& input, bool descending, Share share, ItemOf<T>* items) {
    const auto ranking = select::Ranking::Of(input.type, descending);
    for (unsigned first = share.thread; first < share.count; first += kSortGrain * share.threads) {
        // All of a thread's loads are in flight at once.
        Bits<T> loaded[kSortGrain];
#pragma unroll
        for (int step = 0; step < kSortGrain; ++step)
            loaded[step] = input.At<Bits<T>>(min(first + step * share.threads, share.count - 1));
#pragma unroll
        for (int step = 0; step < kSortGrain; ++step) {
            const unsigned i = first + step * share.threads;
            if (i < share.count) items[i] = ItemOf<T>::Of(select::KeyOf<T>(loaded[step], ranking), i);
        }
    }
    __syncthreads();
}

// Puts each item's bits in the place of its key. After the barrier nobody reads the input, so it may be the
// output.
template <class T>
__device__ void RestoreValues(const Row& input, bool descending, Share share, ItemOf<T>* items) {
    for (unsigned i = share.thread; i < share.count; i += share.threads) {
        const ItemOf<T> item = items[i];
        items[i].key = select::BitsAt<T>(input, item.Index(), static_cast<Bits<T>>(item.key), descending);
    }
    __syncthreads();
}

template <class T>
__device__ void Store(const ItemOf<T>* items, Share share, const Row& values, const Row& index) {
    for (unsigned i = share.thread; i < share.count; i += share.threads) {
        const ItemOf<T> item = items[i];
        values.At<Bits<T>>(i) = static_cast<Bits<T>>(item.key);
        index.Set(i, item.Index());
    }
}

template <class T>
__global__ void __launch_bounds__(BlockPlan::kMaxThreads)
    BlockSortKernel(const __grid_constant__ Problem problem, const __grid_constant__ BlockPlan plan) {
    AwaitEarlierKernels();
    const unsigned ownRow = plan.isAcross ? threadIdx.x % plan.rows : threadIdx.x / plan.threadsPerRow;
    const unsigned thread = plan.isAcross ? threadIdx.x / plan.rows : threadIdx.x % plan.threadsPerRow;
    const std::int64_t row = std::int64_t{blockIdx.x} * plan.rows + ownRow;
    const auto length = static_cast<unsigned>(problem.input.length);
    const Share share{thread, plan.threadsPerRow, row < problem.input.RowCount() ? length : 0U};
    ItemOf<T>* items = plan.buffers[0].Data<ItemOf<T>>() + ownRow * plan.pitch;
    ItemOf<T>* const spare = plan.buffers[1].Data<ItemOf<T>>() + ownRow * plan.pitch;

    const Row input = problem.input[row];
    Load<T>(input, problem.descending, share, items);
    items = select::BlockSort(items, spare, length, share);
    RestoreValues<T>(input, problem.descending, share, items);
    Store<T>(items, share, problem.values[row], problem.index[row]);
}

}  // namespace

void LaunchBlockSort(const Problem& problem, const BlockPlan& plan, CUstream_st* stream) {
    const LaunchShape shape{select::CeilDiv<std::int64_t>(problem.input.RowCount(), plan.rows),
                            static_cast<int>(plan.rows * plan.threadsPerRow), plan.sharedBytes};
    select::DispatchKeyType(problem.input.type, [&]<class T>(std::type_identity<T>) {
        Launch<BlockSortKernel<T>>("Sort: block sort", shape, stream, problem, plan);
    });
}

}  // namespace kbest::sort
