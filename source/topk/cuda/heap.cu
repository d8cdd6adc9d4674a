// The heap kernel. Lanes run along the contiguous axis, so a `dim` that is not last needs no transposed copy.
#include <kbest/dtype_traits.h>

#include "select/cuda/heap.cuh"
#include "select/cuda/launch.cuh"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {
namespace {

using namespace select;

constexpr int kMaxThreads = 512;

// One thread's share of a row: items stripe, stripe + stripes, and so on.
template <class T>
struct Stripe {
    const Bits<T>* data;
    std::int64_t stride;
    unsigned stripe;
    unsigned stripes;
    unsigned steps;
    bool largest;

    __device__ Bits<T> Load(unsigned step) const { return data[step * stride]; }

    // Those of the steps from `first` on that the stripe has.
    template <int kCount>
    __device__ void LoadSteps(unsigned first, Bits<T> (&loaded)[kCount]) const {
        const Bits<T>* next = data + first * stride;
        if (first + kCount <= steps) {
#pragma unroll
            for (int i = 0; i < kCount; ++i, next += stride) loaded[i] = *next;
        } else {
#pragma unroll
            for (int i = 0; i < kCount; ++i, next += stride) {
                if (first + i < steps) loaded[i] = *next;
            }
        }
    }

    __device__ unsigned Index(unsigned step) const { return stripe + step * stripes; }
};

// keys[i] for an `i` known only at run time, without leaving the registers.
template <int kCount, class K>
__device__ K Pick(const K* keys, unsigned i) {
    if constexpr (kCount == 1) {
        return keys[0];
    } else {
        const K lower = Pick<kCount / 2>(keys, i);
        const K upper = Pick<kCount / 2>(keys + kCount / 2, i);
        return (i & kCount / 2) != 0 ? upper : lower;
    }
}

// A proven bound for the row: the k-th best of the maxima of disjoint samples. The samples interleave along
// the whole row, so the bound is as good on sorted rows as on random ones.
template <class T>
__device__ Key<T> Seed(const Stripe<T>& stripe, const HeapPlan& plan, unsigned k) {
    const unsigned rows = 1U << plan.rowShift;
    const unsigned rowInBlock = threadIdx.x % rows;
    const auto mine = static_cast<unsigned>(plan.seedMaxima);
    Key<T>* const maxima = plan.heaps.Data<Key<T>>();
    Key<T>* const seeds = plan.seeds.Data<Key<T>>();
    if (threadIdx.x < rows) seeds[threadIdx.x] = 0;
    for (unsigned sample = 0; sample < mine; ++sample) {
        Key<T> best = 0;
#pragma unroll 8
        for (unsigned step = sample * plan.sampleStride; step < stripe.steps;
             step += mine * plan.sampleStride) {
            best = max(best, KeyOf<T>(stripe.Load(step), stripe.largest));
        }
        maxima[sample * blockDim.x + threadIdx.x] = best;
    }
    __syncthreads();

    Key<T> seed = 0;
    for (unsigned sample = 0; sample < mine; ++sample) {
        const Key<T> candidate = maxima[sample * blockDim.x + threadIdx.x];
        unsigned noWorse = 0;
#pragma unroll 8
        for (unsigned other = rowInBlock; other < mine * blockDim.x; other += rows) {
            noWorse += maxima[other] >= candidate ? 1 : 0;
        }
        if (noWorse >= k) seed = max(seed, candidate);
    }
    atomicMax(&seeds[rowInBlock], seed);
    __syncthreads();
    return seeds[rowInBlock];
}

// Offers the heap every item that reaches the bound. A stripe is read in index order, so an item that only
// ties with a full heap's worst has lost.
template <class T>
__device__ void Scan(const Stripe<T>& stripe, Key<T> bound, ThreadHeap<Key<T>>& heap) {
    constexpr int kLoads = sizeof(T) == 8 ? 8 : 16;
    Bits<T> loaded[kLoads] = {};
    stripe.LoadSteps(0, loaded);
    for (unsigned first = 0; first < stripe.steps; first += kLoads) {
        const unsigned count = min(stripe.steps - first, unsigned{kLoads});
        Key<T> keys[kLoads];
        unsigned survivors = 0;
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            keys[i] = KeyOf<T>(loaded[i], stripe.largest);
            if (keys[i] >= bound) survivors |= 1U << i;
        }
        stripe.LoadSteps(first + kLoads, loaded);  // these arrive while the heap is at work

        // Lanes insert together however their survivors are spread over the loads.
        for (survivors &= (1U << count) - 1; survivors != 0; survivors &= survivors - 1) {
            const unsigned i = __ffs(static_cast<int>(survivors)) - 1;
            heap.Offer(ItemOf<T>::Of(Pick<kLoads>(keys, i), stripe.Index(first + i)));
        }
        const ItemOf<T> worst = heap.Worst();
        if (worst.IsEmpty()) continue;
        if (worst.key == kGreatestKey<T>) return;
        bound = worst.key + 1;
    }
}

// Folds the heaps of a row's stripes into that of its first.
template <class K>
__device__ void MergeStripes(ThreadHeap<K>& heap, const HeapPlan& plan, unsigned k) {
    for (unsigned distance = blockDim.x / 2; distance >> plan.rowShift > 0; distance /= 2) {
        __syncthreads();
        if (threadIdx.x >= distance) continue;
        const ThreadHeap<K> other(plan.heaps.Data<Item<K>>(), threadIdx.x + distance, k);
        // Leaves first: they are the better items, and raise the bar for the rest.
        for (unsigned slot = k; slot-- > 0;) heap.Offer(other[slot]);
    }
}

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 2)
    HeapKernel(const __grid_constant__ Batch batch, const __grid_constant__ HeapPlan plan) {
    AwaitEarlierKernels();
    const auto k = static_cast<unsigned>(batch.problem.k);
    const unsigned rowNumber = (blockIdx.x << plan.rowShift) + threadIdx.x % (1U << plan.rowShift);
    const bool hasRow = rowNumber < batch.rows;
    const RowAccess<T> access(batch, hasRow ? rowNumber : 0);
    const Row<T> row = access.Input();
    const unsigned first = threadIdx.x >> plan.rowShift;
    const unsigned stripes = blockDim.x >> plan.rowShift;
    const unsigned steps = hasRow && first < row.length ? CeilDiv(row.length - first, stripes) : 0;
    const Stripe<T> stripe{row.data + first * row.stride, row.stride * stripes, first, stripes, steps,
                           batch.problem.largest};

    const Key<T> bound = plan.seedMaxima > 0 ? Seed(stripe, plan, k) : 0;
    ThreadHeap<Key<T>> heap(plan.heaps.Data<ItemOf<T>>(), threadIdx.x, k);
    heap.Clear();
    Scan(stripe, bound, heap);
    AdmitNextKernel();
    MergeStripes(heap, plan, k);
    if (first != 0 || !hasRow) return;
    const RowOutput<T> output = access.Output();
    for (unsigned slot = k; slot-- > 0;) output.Write(slot, heap.PopWorst());
}

}  // namespace

void LaunchHeap(const Batch& batch, const HeapPlan& plan, CUstream_st* stream) {
    const LaunchShape shape{CeilDiv(batch.rows, std::int64_t{1} << plan.rowShift), plan.threads,
                            plan.sharedBytes};
    DispatchDataType(batch.problem.dataType, [&]<class T>(std::type_identity<T>) {
        Launch<HeapKernel<T>>("TopK: heaps", shape, stream, batch, plan);
    });
}

}  // namespace kbest::topk
