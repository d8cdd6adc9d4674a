// The phases of a radix select by one block: bound, count, narrow, collect.
//
// Every thread of the block, which has whole warps, calls each phase with the same arguments.
#pragma once

#include <kbest/block/reduce.cuh>
#include <kbest/block/scan.cuh>

#include "select/cuda/source.cuh"
#include "select/cuda/window.cuh"

namespace kbest::select {

template <class K>
class BlockSelector {
public:
    struct State {
        Window<K> window;
        unsigned collected;
        union {
            K keys[BlockReduceStorage(1024)];
            unsigned counts[BlockExclusiveScanStorage(1024)];
        };
    };
    static_assert(sizeof(State) <= kSelectorStateBytes);

    // `histogram` has kBinsPerThread bins a thread. A barrier must follow before the first phase but Bound.
    __device__ BlockSelector(State* state, unsigned* histogram) : state_(state), histogram_(histogram) {
#pragma unroll
        for (int i = 0; i < kBinsPerThread; ++i) histogram[threadIdx.x * kBinsPerThread + i] = 0;
        if (threadIdx.x == 0) state->collected = 0;
    }

    __device__ static unsigned Bins() { return blockDim.x * kBinsPerThread; }

    // A first window for a whole row. The least of k or more maxima of disjoint parts is a proven bound; the
    // parts are the threads' shares if there are enough of those, or else the vectors.
    template <class T>
    __device__ Window<K> Bound(const RowSource<T>& source, unsigned k) const {
        K best = 0;
        K worst = kGreatestKey<T>;
        source.ForEachVector([&](const Vector<T>& vector, unsigned, bool isReal) {
            const K key = BestKey(vector, source.largest);
            best = isReal ? max(best, key) : best;
            worst = isReal ? min(worst, key) : worst;
        });
        const unsigned vectors = source.row.Vectors();
        if (k <= blockDim.x && threadIdx.x < vectors) worst = best;
        if (k > vectors) worst = 0;
        return Window<K>::Over(BlockReduce(best, MaxOp{}, state_->keys),
                               BlockReduce(worst, MinOp{}, state_->keys), source.row.length);
    }

    // Adds the items inside the window to the histogram.
    template <class Source>
    __device__ void Count(const Source& source, const Window<K>& window) const {
        const Binning<K> binning(window, Bins());
        source.ForEach([&](const typename Source::Batch& batch) {
            if (window.IsOverKeys()) {
#pragma unroll
                for (int i = 0; i < batch.kSize; ++i) {
                    const K distance = window.bestKey - batch.key[i];
                    if (binning.Covers(distance) && batch.IsReal(i)) CountIn(binning.BinOf(distance));
                }
            } else {
#pragma unroll
                for (int i = 0; i < batch.kSize; ++i) {
                    const K distance = batch.Index(i) - window.firstIndex;
                    if (binning.Covers(distance) && batch.key[i] == window.worstKey)
                        CountIn(binning.BinOf(distance));
                }
            }
        });
        __syncthreads();
    }

    // The bin of the histogram that holds the k-th best item, as a window. Leaves the histogram empty.
    __device__ Window<K> Narrow(const Window<K>& window, unsigned k, unsigned length) const {
        unsigned counts[kBinsPerThread];
        unsigned sum = 0;
#pragma unroll
        for (int i = 0; i < kBinsPerThread; ++i) {
            unsigned& bin = histogram_[threadIdx.x * kBinsPerThread + i];
            counts[i] = bin;
            sum += bin;
            bin = 0;
        }
        unsigned before = BlockExclusiveScan(sum, SumOp{}, 0U, state_->counts).before;
        const unsigned wanted = k - window.better;
        if (before < wanted && wanted <= before + sum) {
            unsigned bin = threadIdx.x * kBinsPerThread;
            unsigned count = counts[0];
#pragma unroll
            for (int i = 1; i < kBinsPerThread; ++i) {
                if (before + count >= wanted) break;
                before += count;
                count = counts[i];
                ++bin;
            }
            state_->window = Binning<K>(window, Bins()).Narrowed(window, bin, before, count, length);
        }
        __syncthreads();
        return state_->window;
    }

    // Writes the admitted items to `out` in no set order, and returns how many there are. If that is more
    // than `capacity`, some are missing and the caller must narrow the window and try again.
    template <class Source>
    __device__ unsigned Collect(const Source& source, const Window<K>& window, Item<K>* out,
                                unsigned capacity) {
        const Item<K> worst = window.WorstAdmitted();
        source.ForEach([&](const typename Source::Batch& batch) {
            bool admits[batch.kSize];
            unsigned mine = 0;
#pragma unroll
            for (int i = 0; i < batch.kSize; ++i) {
                admits[i] = batch.IsReal(i) && !worst.Beats(Item<K>::Of(batch.key[i], batch.Index(i)));
                mine += admits[i] ? 1 : 0;
            }
            unsigned slot = Reserve<batch.kSize>(mine);
            if (slot + mine > capacity) return;
#pragma unroll
            for (int i = 0; i < batch.kSize; ++i) {
                if (admits[i]) out[slot++] = Item<K>::Of(batch.key[i], batch.Index(i));
            }
        });
        __syncthreads();
        const unsigned count = state_->collected - collectedBefore_;
        collectedBefore_ += count;
        __syncthreads();  // the next collection must not add to the counter while a thread still reads it
        return count;
    }

private:
    __device__ void CountIn(unsigned bin) const { atomicAdd(&histogram_[bin], 1U); }

    // The first of `mine` <= kMost output slots, with one atomic a warp. Votes on the bits of `mine` do not
    // wait for each other as the steps of a shuffle scan do.
    template <int kMost>
    __device__ unsigned Reserve(unsigned mine) const {
        const unsigned lowerLanes = (1U << LaneId()) - 1;
        unsigned before = 0;
#pragma unroll
        for (unsigned bit = 1; bit <= kMost; bit *= 2) {
            before += bit * __popc(__ballot_sync(kFullWarp, (mine & bit) != 0) & lowerLanes);
        }
        unsigned base = 0;
        if (LaneId() == kWarpSize - 1 && before + mine > 0)
            base = atomicAdd(&state_->collected, before + mine);
        return __shfl_sync(kFullWarp, base, kWarpSize - 1) - collectedBefore_ + before;
    }

    State* state_;
    unsigned* histogram_;
    unsigned collectedBefore_ = 0;  // the counter only grows, which saves a barrier to reset it
};

}  // namespace kbest::select
