// A bucket sort within one block: count the items into bins, scatter them by bin, and let each item find its
// rank among the few of its own bin.
#pragma once

#include <kbest/block/scan.cuh>

#include "select/cuda/sizes.h"
#include "select/cuda/window.cuh"
#include "select/paths.h"

namespace kbest::select {

// Maps the items of a window to 32-bit positions, the best to the least. The index fills any low bits that
// the range of keys leaves over, which spreads equal keys over the bins too.
template <class K>
class Positions {
public:
    // No index is above `lastIndex`.
    __device__ Positions(const Window<K>& window, unsigned lastIndex)
        : bestKey_(window.bestKey),
          keyShift_(8 * sizeof(K) - BitLength(window.bestKey - window.worstKey)),
          indexShift_(32 - BitLength(lastIndex | 1)),
          last_(Of(Item<K>::Of(window.worstKey, lastIndex | 1))) {}

    __device__ unsigned Of(const Item<K>& item) const {
        const K distance = bestKey_ - item.key;
        const unsigned index = item.Index() << indexShift_;
        if constexpr (sizeof(K) == 4) {
            return __funnelshift_lc(index, distance, keyShift_);
        } else {
            if (keyShift_ < 32) return static_cast<unsigned>(distance >> (32 - keyShift_));
            return __funnelshift_lc(index, static_cast<unsigned>(distance), keyShift_ - 32);
        }
    }

    // At least 2^31.
    __device__ unsigned Last() const { return last_; }

private:
    K bestKey_;
    unsigned keyShift_;
    unsigned indexShift_;
    unsigned last_;
};

// The bins start with equal widths. Keys are seldom uniform, so if a bin is too full the histogram is
// equalised: it is cut again into bins that hold about as many items each. All threads make the same calls.
template <class K>
class BinRanker {
public:
    // `counters` is an empty histogram, and `storage` is BlockExclusiveScan's.
    __device__ BinRanker(const Item<K>* items, unsigned count, const Positions<K>& positions,
                         unsigned* counters, unsigned* storage)
        : items_(items),
          count_(count),
          positions_(positions),
          scale_(ScaleFor(positions.Last())),
          counters_(counters),
          storage_(storage) {}

    // Calls emit(rank, item) for each of the best k. Without `ordered` the ranks are only distinct and below
    // k. Returns false, having emitted nothing, if a bin is still too full after equalising.
    template <class Emit>
    __device__ bool Rank(unsigned k, bool ordered, Item<K>* spare, Emit emit) {
        // Without `ordered`, only the bin that holds rank k needs comparisons, so fuller bins are bearable.
        if (!Count(ordered ? kFullBin + count_ / blockDim.x : kFewItems)) {
            CountPath(Path::GpuBinsEvenedOut);
            Equalise();
            if (!Count(kFewItems)) return false;
            BlockScan<unsigned, kEqualisedBinsPerThread>::InPlace(counters_, ScanKind::Exclusive, SumOp{}, 0,
                                                                  0, storage_);
        } else {
            BlockScan<unsigned, kBinsPerThread>::InPlace(counters_, ScanKind::Exclusive, SumOp{}, 0, 0,
                                                         storage_);
        }
        const unsigned room = BinRankerRoom(count_, k, blockDim.x);
        Scatter(spare, room);
        RankInBins(spare, room, k, ordered, emit);
        return true;
    }

private:
    // Past this many items in a bin, comparing them costs more than the pass that equalises the bins.
    static constexpr unsigned kFullBin = 24;
    // Equalised bins are fewer, which leaves room in the histogram for the table FirstBins.
    static constexpr int kEqualisedBinsPerThread = kBinsPerThread - 2;

    // Rounded down by more than the division can err.
    __device__ static unsigned ScaleFor(unsigned lastPosition) {
        return static_cast<unsigned>(
            __fdividef(0.9999F * 0x1p32F * static_cast<float>(blockDim.x), static_cast<float>(lastPosition)));
    }

    // A segment is the range of one thread's equal-width bins. This table holds the first equalised bin of
    // each segment, and one more entry that ends the last.
    __device__ unsigned* FirstBins() const { return counters_ + kEqualisedBinsPerThread * blockDim.x; }

    __device__ unsigned BinOf(const Item<K>& item) const {
        const unsigned position = positions_.Of(item);
        if (!isEqualised_) return __umulhi(position, kBinsPerThread * scale_);
        const unsigned* const first = FirstBins() + __umulhi(position, scale_);
        return first[0] + __umulhi(position * scale_, first[1] - first[0]);
    }

    // Returns whether no bin holds more than `most`.
    __device__ bool Count(unsigned most) const {
        bool isTooFull = false;
#pragma unroll 2
        for (unsigned i = threadIdx.x; i < count_; i += blockDim.x)
            isTooFull |= atomicAdd(&counters_[BinOf(items_[i])], 1U) >= most;
        return __syncthreads_or(isTooFull) == 0;
    }

    // Gives each segment a number of bins in proportion to its items, and empties the bins.
    __device__ void Equalise() {
        unsigned own = 0;
#pragma unroll
        for (int i = 0; i < kBinsPerThread; ++i) own += counters_[threadIdx.x * kBinsPerThread + i];
        const unsigned before = BlockExclusiveScan(own, SumOp{}, 0U, storage_).before;
        const unsigned lastBin = kEqualisedBinsPerThread * blockDim.x - 1;
        FirstBins()[threadIdx.x] = before * lastBin / count_;
        if (threadIdx.x == 0) FirstBins()[blockDim.x] = lastBin;
#pragma unroll
        for (int i = 0; i < kEqualisedBinsPerThread; ++i)
            counters_[threadIdx.x * kEqualisedBinsPerThread + i] = 0;
        isEqualised_ = true;
        __syncthreads();
    }

    // Copies the items into the order of their bins. That moves each bin's counter from its start to its end.
    __device__ void Scatter(Item<K>* binned, unsigned room) const {
#pragma unroll 2
        for (unsigned i = threadIdx.x; i < count_; i += blockDim.x) {
            const Item<K> item = items_[i];
            const unsigned slot = atomicAdd(&counters_[BinOf(item)], 1U);
            if (slot < room) binned[slot] = item;
        }
        __syncthreads();
    }

    template <class Emit>
    __device__ void RankInBins(const Item<K>* binned, unsigned room, unsigned k, bool ordered,
                               Emit emit) const {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < room; i += blockDim.x) {
            const Item<K> item = binned[i];
            const unsigned bin = BinOf(item);
            const unsigned first = bin == 0 ? 0 : counters_[bin - 1];
            const unsigned end = counters_[bin];
            unsigned rank = i;
            if (first < k && (ordered || end > k)) {
                rank = first;
#pragma unroll 1
                for (unsigned other = first; other < end; ++other) rank += binned[other].Beats(item) ? 1 : 0;
            }
            if (rank < k) emit(rank, item);
        }
    }

    const Item<K>* items_;
    unsigned count_;
    Positions<K> positions_;
    unsigned scale_;  // from a position to its segment, in units of 2^-32
    unsigned* counters_;
    unsigned* storage_;
    bool isEqualised_ = false;
};

}  // namespace kbest::select
