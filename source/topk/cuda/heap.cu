// Shared-memory heaps, for a small k in many strided rows. Neighbouring threads take neighbouring rows, so no
// transposed copy is needed. A row is split into interleaved stripes, and each thread has a heap for one.
//   1. For a long row, a sample gives a first bound.
//   2. Each thread scans its stripe, and offers its heap the items that reach the bound, which keeps rising.
//   3. A row's heaps merge in a tree, and its first thread writes the results.
#include <kbest/dtype_traits.h>
#include <kbest/launch.cuh>

#include "select/cuda/heap.cuh"
#include "select/paths.h"
#include "topk/cuda/row_access.cuh"

namespace kbest::topk {
namespace {

using namespace select;

constexpr int kMaxThreads = 512;

// Elements that a thread has in flight.
template <class T>
constexpr unsigned kLoads = sizeof(T) == 8 ? 8 : 16;

// One thread's share of a row: items stripe, stripe + stripes, and so on.
template <class T>
struct Stripe {
    const Bits<T>* data;
    std::int64_t stride;
    unsigned stripe;
    unsigned stripes;
    unsigned steps;
    Ranking ranking;

    __device__ Bits<T> Load(unsigned step) const { return data[step * stride]; }

    // Loads steps [first, first + kCount), as far as the stripe has them.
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

// A row's bound: the k-th best of the maxima of disjoint parts, of which each of its stripes has a few.
template <class K>
class RowBound {
public:
    __device__ RowBound(const HeapPlan& plan, unsigned k) : plan_(plan), k_(k) {
        if (Exists() && threadIdx.x >> plan.rowShift == 0) Bound() = 0;
    }

    __device__ bool Exists() const { return plan_.parts > 0; }

    __device__ void ClearMaxima() const {
        for (int part = 0; part < plan_.parts; ++part) Maximum(part) = 0;
    }

    // The parts take keys in turn.
    __device__ void AddToNextPart(K key) {
        atomicMax(&Maximum(nextPart_), key);  // unlike a load and a store, an atomic does not stall
        nextPart_ = nextPart_ + 1 < plan_.parts ? nextPart_ + 1 : 0;
    }

    // The whole block calls it. The bound never falls.
    __device__ K Raise() const {
        constexpr int kAtOnce = 4;
        const auto parts = static_cast<unsigned>(plan_.parts);
        const K* const maxima = plan_.maxima.Data<K>() + RowInBlock();
        __syncthreads();
        for (unsigned first = 0; first < parts; first += kAtOnce) {
            K mine[kAtOnce];
            unsigned reach[kAtOnce] = {};
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) mine[i] = Maximum(min(first + i, parts - 1));
#pragma unroll 4
            for (unsigned other = 0; other < parts * (blockDim.x >> plan_.rowShift); ++other) {
                const K maximum = maxima[other << plan_.rowShift];
#pragma unroll
                for (int i = 0; i < kAtOnce; ++i) reach[i] += maximum >= mine[i] ? 1 : 0;
            }
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                if (reach[i] >= k_) atomicMax(&Bound(), mine[i]);
            }
        }
        __syncthreads();
        return Bound();
    }

private:
    __device__ K& Maximum(unsigned part) const {
        return plan_.maxima.Data<K>()[part * blockDim.x + threadIdx.x];
    }
    __device__ unsigned RowInBlock() const { return threadIdx.x & ((1U << plan_.rowShift) - 1); }
    __device__ K& Bound() const { return plan_.bounds.Data<K>()[RowInBlock()]; }

    const HeapPlan& plan_;
    unsigned k_;
    int nextPart_ = 0;
};

// The first bound, from a sample whose parts interleave along the whole row, so that it is as good on sorted
// rows as on random ones. The scan meets the same items again, so the parts are cleared for it.
template <class T>
__device__ Key<T> SampledBound(const Stripe<T>& stripe, const HeapPlan& plan, RowBound<Key<T>>& rowBound) {
    Stripe<T> sample = stripe;
    sample.stride *= plan.sampleStride;
    sample.steps = CeilDiv<unsigned>(stripe.steps, plan.sampleStride);
    rowBound.ClearMaxima();
    for (unsigned first = 0; first < sample.steps; first += kLoads<T>) {
        Bits<T> loaded[kLoads<T>] = {};
        sample.LoadSteps(first, loaded);
#pragma unroll
        for (int i = 0; i < kLoads<T>; ++i) {
            if (first + i < sample.steps) rowBound.AddToNextPart(KeyOf<T>(loaded[i], stripe.ranking));
        }
    }
    const Key<T> bound = rowBound.Raise();
    rowBound.ClearMaxima();
    return bound;
}

// Offers the heap those of `count` keys, from step `first` on, that reach the bound.
template <class T, int kCount>
__device__ void OfferSurvivors(const Stripe<T>& stripe, const Key<T> (&keys)[kCount], unsigned first,
                               unsigned count, Key<T> bound, ThreadHeap<Key<T>>& heap) {
    unsigned survivors = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
        if (keys[i] >= bound) survivors |= 1U << i;
    }
    // Looping over a bit mask lets the lanes insert in step, whichever of their loads survived.
    for (survivors &= (1U << count) - 1; survivors != 0; survivors &= survivors - 1) {
        const unsigned i = __ffs(static_cast<int>(survivors)) - 1;
        heap.Offer(ItemOf<T>::Of(Pick<kCount>(keys, i), stripe.Index(first + i)));
    }
}

// Reads the stripe once. The row's bound is raised each time the steps read have doubled, so that few items
// survive between two raises. `blockSteps` is no less than any stripe's steps.
template <class T>
__device__ void Scan(Stripe<T> stripe, unsigned blockSteps, const HeapPlan& plan, RowBound<Key<T>>& rowBound,
                     ThreadHeap<Key<T>>& heap) {
    Bits<T> loaded[kLoads<T>] = {};
    stripe.LoadSteps(0, loaded);
    Key<T> bound = rowBound.Exists() ? SampledBound(stripe, plan, rowBound) : 0;
    unsigned nextRaise = rowBound.Exists() ? max(blockSteps / 8, plan.parts * kLoads<T>) : blockSteps;

    for (unsigned first = 0; first < blockSteps; first += kLoads<T>) {
        if (first >= nextRaise) {
            CountPath(Path::GpuHeapBoundRaised);
            bound = max(bound, rowBound.Raise());
            nextRaise = 2 * first;
        }
        if (first >= stripe.steps) continue;
        Key<T> keys[kLoads<T>];
        Key<T> best = 0;
#pragma unroll
        for (int i = 0; i < kLoads<T>; ++i) {
            keys[i] = KeyOf<T>(loaded[i], stripe.ranking);
            best = max(best, keys[i]);
        }
        stripe.LoadSteps(first + kLoads<T>, loaded);  // these arrive while the heap is at work
        const unsigned count = min(stripe.steps - first, kLoads<T>);
        if (rowBound.Exists() && count == kLoads<T>) rowBound.AddToNextPart(best);
        if (best < bound) continue;
        OfferSurvivors(stripe, keys, first, count, bound, heap);

        // A stripe is read in index order, so an item that only ties with a full heap's worst has lost.
        const ItemOf<T> worst = heap.Worst();
        if (worst.IsEmpty()) continue;
        CountPath(Path::GpuHeapStripeClosed, worst.key == kGreatestKey<T>);
        if (worst.key == kGreatestKey<T>) stripe.steps = 0;
        bound = max(bound, worst.key + 1);
    }
}

// Folds the heaps of a row's stripes into that of its first. Items under `bound` cannot win.
template <class K>
__device__ void MergeStripes(ThreadHeap<K>& heap, K bound, const HeapPlan& plan, unsigned k) {
    for (unsigned distance = blockDim.x / 2; distance >> plan.rowShift > 0; distance /= 2) {
        __syncthreads();
        if (threadIdx.x >= distance) continue;
        const ThreadHeap<K> other(plan.heaps.Data<Item<K>>(), threadIdx.x + distance, k);
        // Leaves come first, since they are the better items. Each lane skips its losers, then all insert.
        for (unsigned left = k; left > 0;) {
            while (left > 1 && other[left - 1].key < bound) --left;
            heap.Offer(other[--left]);
        }
    }
}

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 2)
    HeapKernel(const __grid_constant__ Batch batch, const __grid_constant__ HeapPlan plan) {
    AwaitEarlierKernels();
    const auto k = static_cast<unsigned>(batch.problem.K());
    const unsigned rowNumber = (blockIdx.x << plan.rowShift) + threadIdx.x % (1U << plan.rowShift);
    const bool hasRow = rowNumber < batch.rows;
    const RowAccess<T> access(batch, hasRow ? rowNumber : 0);
    const Row<T> row = access.Input();
    const unsigned first = threadIdx.x >> plan.rowShift;
    const unsigned stripes = blockDim.x >> plan.rowShift;
    const unsigned steps = hasRow && first < row.length ? CeilDiv(row.length - first, stripes) : 0;
    const Stripe<T> stripe{
        row.data + first * row.stride, row.stride * stripes, first, stripes, steps, batch.ranking};

    RowBound<Key<T>> rowBound(plan, k);
    ThreadHeap<Key<T>> heap(plan.heaps.Data<ItemOf<T>>(), threadIdx.x, k);
    heap.Clear();
    Scan(stripe, CeilDiv(static_cast<unsigned>(batch.problem.N()), stripes), plan, rowBound, heap);
    AdmitNextKernel();
    MergeStripes(heap, rowBound.Exists() ? rowBound.Raise() : 0, plan, k);
    if (first != 0 || !hasRow) return;
    const RowOutput<T> output = access.Output();
    for (unsigned slot = k; slot-- > 0;) output.Write(slot, heap.PopWorst());
}

}  // namespace

void LaunchBatch(const Batch& batch, const HeapPlan& plan, CUstream_st* stream) {
    DispatchKeyType(batch.problem.input.type, [&]<class T>(std::type_identity<T>) {
        Launch<HeapKernel<T>>("TopK: heaps", {plan.Blocks(batch.rows), plan.threads, plan.sharedBytes},
                              stream, batch, plan);
    });
}

}  // namespace kbest::topk
