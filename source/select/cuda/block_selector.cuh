// The phases of a radix select by one block. Bound gives a first window. Count and Narrow shrink it to the
// histogram bin of the k-th best item, as often as needed. Collect or Split gathers the candidates, and Order
// ranks them. All threads of the block, which has whole warps, call each phase with the same arguments.
#pragma once

#include <kbest/block/reduce.cuh>
#include <kbest/block/scan.cuh>

#include "select/cuda/bin_ranker.cuh"
#include "select/cuda/block_sort.cuh"
#include "select/cuda/bound.cuh"
#include "select/cuda/window.cuh"

namespace kbest::select {

template <class K>
class BlockSelector {
public:
    struct State {
        union {
            K parts[kBoundParts];
            Item<K> undecided[kFewItems];
        };
        union {
            K keys[BlockReduceStorage(1024)];
            unsigned counts[BlockExclusiveScanStorage(1024)];
        };
        Window<K> window;
        unsigned collected;
        unsigned undecidedCount;
    };
    static_assert(sizeof(State) <= SelectorStateBytes(sizeof(K)));

    // Takes the arrays of a SelectorLayout for this block's size.
    __device__ BlockSelector(State* state, unsigned* histogram) : state_(state), histogram_(histogram) {}

    // Call it before any phase, with a barrier after it. Collect and Split need only ClearCount.
    __device__ void Clear() const {
#pragma unroll
        for (int i = 0; i < kBinsPerThread; ++i) MyBins()[i] = 0;
#pragma unroll 1
        for (unsigned part = threadIdx.x; part < kBoundParts; part += blockDim.x) state_->parts[part] = 0;
        ClearCount();
    }

    __device__ void ClearCount() const {
        if (threadIdx.x == 0) state_->collected = state_->undecidedCount = 0;
    }

    __device__ static unsigned Bins() { return blockDim.x * kBinsPerThread; }

    // Whether Bound admits little more than k items of a row without ties.
    __device__ static bool HasTightBound(unsigned k) { return k <= kMaxBoundedK; }

    // The first window over a whole row. It may be called once.
    template <class T>
    __device__ Window<K> Bound(const RowSource<T>& source, unsigned k) const {
        if (HasTightBound(k)) {
            TakePartMaxima(source, state_->parts);
            __syncthreads();
            if (WarpId() == 0) {
                const KeyRange<K> range = BisectParts(state_->parts, k);
                if (LaneId() == 0)
                    state_->window = Window<K>::Over(range.best, range.worst, source.row.length);
            }
            __syncthreads();
            return state_->window;
        }
        KeyRange<K> range{kGreatestKey<T>, 0};
        if (k <= source.row.Vectors()) range = RangeOfVectors(source, state_->parts);
        return Window<K>::Over(range.best, range.worst, source.row.length);
    }

    // Adds the items inside the window to the histogram.
    template <class Source>
    __device__ void Count(const Source& source, const Window<K>& window) const {
        const Binning<K> binning(window, Bins());
        source.ForEach([&](const auto& candidates) {
            if (!candidates.IsReal()) return;
            K distances[candidates.kSize];
#pragma unroll
            for (int i = 0; i < candidates.kSize; ++i) distances[i] = window.bestKey - candidates.key[i];
            if (!window.IsOverKeys()) {
#pragma unroll
                for (int i = 0; i < candidates.kSize; ++i) distances[i] = window.DistanceOf(candidates[i]);
            }
            K nearest = distances[0];
#pragma unroll
            for (const K distance : distances) nearest = min(nearest, distance);
            if (!binning.Covers(nearest)) return;
#pragma unroll
            for (const K distance : distances) atomicAdd(&histogram_[binning.BinOf(distance)], 1U);
        });
        __syncthreads();
    }

    // The bin of the histogram that holds the k-th best item, as a window. It empties the histogram,
    // unless another k is to be found in it.
    template <bool kKeepsCounts = false>
    __device__ Window<K> Narrow(const Window<K>& window, unsigned k, unsigned length) const {
        unsigned counts[kBinsPerThread];
        unsigned sum = 0;
#pragma unroll
        for (int i = 0; i < kBinsPerThread; ++i) {
            counts[i] = MyBins()[i];
            sum += counts[i];
            if (!kKeepsCounts) MyBins()[i] = 0;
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
    // than `capacity`, some are missing and the caller must not use them.
    template <class Source>
    __device__ unsigned Collect(const Source& source, const Window<K>& window, Item<K>* out,
                                unsigned capacity) {
        const Item<K> worst = window.WorstAdmitted();
        // A thread that finds the buffer full only counts from then on, so ties do not queue on the atomic.
        bool isFull = false;
        unsigned unstored = 0;
        source.ForEach([&](const auto& candidates) {
            const PassingCandidates wanted(candidates,
                                           [&](const Item<K>& item) { return !worst.Beats(item); });
            unstored += isFull ? wanted.count : 0;
            if (isFull || wanted.count == 0) return;
            const unsigned slot = Reserve(&state_->collected, wanted.count) - collectedBefore_;
            isFull = slot + wanted.count > capacity;
            if (!isFull) wanted.Store(candidates, out + slot);
        });
        if (unstored > 0) Reserve(&state_->collected, unstored);
        __syncthreads();
        const unsigned count = state_->collected - collectedBefore_;
        collectedBefore_ += count;
        __syncthreads();  // the next collection must not add to the counter while a thread still reads it
        return count;
    }

    // Whether few enough items are inside the window for Split.
    __device__ static bool IsNarrow(const Window<K>& window) {
        return window.admitted - window.better <= kFewItems;
    }

    struct SplitCounts {
        unsigned better;
        unsigned undecided;
    };

    // For a narrow window, writes the items that are better than it, and so have won, to `out` in no set
    // order, and those inside it to Undecided().
    template <class Source>
    __device__ SplitCounts Split(const Source& source, const Window<K>& window, Item<K>* out) {
        const Item<K> best = window.BestInside();
        const Item<K> worst = window.WorstAdmitted();
        source.ForEach([&](const auto& candidates) {
            const PassingCandidates winners(candidates,
                                            [&](const Item<K>& item) { return item.Beats(best); });
            if (__any_sync(kFullWarp, winners.count != 0)) {
                constexpr int kMost = std::decay_t<decltype(candidates)>::kSize;
                const unsigned slot =
                    ReserveForWarp<kMost>(&state_->collected, winners.count) - collectedBefore_;
                winners.Store(candidates, out + slot);
            }
            bool hasUndecided = false;
#pragma unroll
            for (const K key : candidates.key) hasUndecided |= best.key - key <= best.key - worst.key;
            if (!hasUndecided || !candidates.IsReal()) return;
#pragma unroll
            for (int i = 0; i < candidates.kSize; ++i) {
                if (candidates[i].Beats(best) || worst.Beats(candidates[i])) continue;
                state_->undecided[atomicAdd(&state_->undecidedCount, 1U) - undecidedBefore_] = candidates[i];
            }
        });
        __syncthreads();
        const SplitCounts counts{state_->collected - collectedBefore_,
                                 state_->undecidedCount - undecidedBefore_};
        collectedBefore_ += counts.better;
        undecidedBefore_ += counts.undecided;
        return counts;  // the barrier that the next collection needs is the caller's
    }

    __device__ Item<K>* Undecided() const { return state_->undecided; }

    // For a narrow window, writes exactly the best k to `out`, in no set order.
    template <class Source>
    __device__ void CollectExactly(const Source& source, const Window<K>& window, unsigned k, Item<K>* out) {
        const SplitCounts counts = Split(source, window, out);
        RankByCounting(Undecided(), counts.undecided, k - counts.better,
                       [&](unsigned rank, const Item<K>& item) { out[counts.better + rank] = item; });
        __syncthreads();
    }

    __device__ K BestKeyOf(const Item<K>* items, unsigned count) const {
        K best = 0;
        for (unsigned i = threadIdx.x; i - LaneId() < count; i += blockDim.x)
            best = max(best, items[min(i, count - 1)].key);
        return BlockReduce(best, MaxOp{}, state_->keys);
    }

    struct Unordered {
        Item<K>* items;
        unsigned count;
        Item<K>* spare;             // with room for BinRankerRoom items at least
        bool hasRoomForAll = true;  // whether `spare` holds `count` items
    };

    // Calls emit(rank, item) for each of the best k items. Without `ordered` the ranks are only distinct and
    // below k. window() returns a window that holds all the items, of a row of `length`. Returns false,
    // having emitted nothing, if it needs the merge sort and lacks the room. Only Clear may follow.
    template <class GetWindow, class Emit>
    __device__ bool Order(Unordered list, unsigned k, bool ordered, GetWindow window, unsigned length,
                          Emit emit) const {
        if (ordered || list.count > k) {
            // Ranking by counting is quadratic, but has no barrier, and close keys do not slow it.
            const unsigned comparisons = list.count * list.count;
            if (comparisons > kComparisonsBeforeBins * blockDim.x) {
                const Window<K> range = window();
                const Positions<K> positions(range, range.IsOverKeys() ? length - 1 : range.lastIndex);
                BinRanker<K> ranker(list.items, list.count, positions, histogram_, state_->counts);
                if (ranker.Rank(k, ordered, list.spare, emit)) return true;
            }
            if (comparisons <= kComparisonsBeforeSort * blockDim.x) {
                RankByCounting(list.items, list.count, k, emit);
                return true;
            }
            if (!list.hasRoomForAll) return false;
            CountPath(Path::GpuBinsCrowded);
            list.items = BlockSort(list.items, list.spare, list.count);
        }
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < k; i += blockDim.x) emit(i, list.items[i]);
        return true;
    }

private:
    // Comparisons for each thread up to which ranking by counting beats the bins, and beats the merge sort.
    static constexpr unsigned kComparisonsBeforeBins = 32;
    static constexpr unsigned kComparisonsBeforeSort = 160;

    __device__ unsigned* MyBins() const { return histogram_ + threadIdx.x * kBinsPerThread; }

    State* state_;
    unsigned* histogram_;
    // The counters only grow, which saves barriers to reset them.
    unsigned collectedBefore_ = 0;
    unsigned undecidedBefore_ = 0;
};

}  // namespace kbest::select
