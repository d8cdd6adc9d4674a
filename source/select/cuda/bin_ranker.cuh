// Ranking many items of one block: a pass deals them into bins, and each finds its rank among the few of its
// bin.
#pragma once

#include <kbest/block/scan.cuh>

#include "select/cuda/sizes.h"
#include "select/cuda/window.cuh"
#include "select/paths.h"

namespace kbest::select {

// Maps the items of a window onto 32 bits, best first. Where the keys leave bits over, the index fills them,
// which spreads ties as well.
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

// Bins are first cut evenly. Keys are seldom spread that way: floats crowd away from zero, and a tail towards
// its start. If some bin is then too full, the range is cut again, into bins that hold about as many each.
// All threads of the block make the same calls.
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
    // k. Returns false, having emitted nothing, if a bin stays crowded.
    template <class Emit>
    __device__ bool Rank(unsigned k, bool ordered, Item<K>* spare, Emit emit) {
        // Unordered items are compared in one bin only.
        if (!Count(ordered ? kFullBin + count_ / blockDim.x : kFewItems)) {
            CountPath(Path::GpuBinsEvenedOut);
            EvenOut();
            if (!Count(kFewItems)) return false;
            BlockScan<unsigned, kEvenBinsPerThread>::InPlace(counters_, ScanKind::Exclusive, SumOp{}, 0, 0,
                                                             storage_);
        } else {
            BlockScan<unsigned, kBinsPerThread>::InPlace(counters_, ScanKind::Exclusive, SumOp{}, 0, 0,
                                                         storage_);
        }
        const unsigned room = BinRankerRoom(count_, k, blockDim.x);
        Deal(spare, room);
        RankInBins(spare, room, k, ordered, emit);
        return true;
    }

private:
    // Past this many items in a bin, comparing them costs more than the pass that evens the bins out.
    static constexpr unsigned kFullBin = 24;
    // Fewer than before, which leaves room for the table that defines them.
    static constexpr int kEvenBinsPerThread = kBinsPerThread - 2;

    // Rounded down by more than the division can err.
    __device__ static unsigned ScaleFor(unsigned lastPosition) {
        return static_cast<unsigned>(
            __fdividef(0.9999F * 0x1p32F * static_cast<float>(blockDim.x), static_cast<float>(lastPosition)));
    }

    // A stretch is one thread's even cuts. This is the first evened bin of each, and then their number.
    __device__ unsigned* FirstBins() const { return counters_ + kEvenBinsPerThread * blockDim.x; }

    __device__ unsigned BinOf(const Item<K>& item) const {
        const unsigned position = positions_.Of(item);
        if (!isEvened_) return __umulhi(position, kBinsPerThread * scale_);
        const unsigned* const first = FirstBins() + __umulhi(position, scale_);
        return first[0] + __umulhi(position * scale_, first[1] - first[0]);
    }

    // Returns whether no bin holds more than `most`.
    __device__ bool Count(unsigned most) const {
        bool isCrowded = false;
#pragma unroll 2
        for (unsigned i = threadIdx.x; i < count_; i += blockDim.x)
            isCrowded |= atomicAdd(&counters_[BinOf(items_[i])], 1U) >= most;
        return __syncthreads_or(isCrowded) == 0;
    }

    // Gives each stretch its share of the bins, and empties those.
    __device__ void EvenOut() {
        unsigned own = 0;
#pragma unroll
        for (int i = 0; i < kBinsPerThread; ++i) own += counters_[threadIdx.x * kBinsPerThread + i];
        const unsigned before = BlockExclusiveScan(own, SumOp{}, 0U, storage_).before;
        const unsigned lastBin = kEvenBinsPerThread * blockDim.x - 1;
        FirstBins()[threadIdx.x] = before * lastBin / count_;
        if (threadIdx.x == 0) FirstBins()[blockDim.x] = lastBin;
#pragma unroll
        for (int i = 0; i < kEvenBinsPerThread; ++i) counters_[threadIdx.x * kEvenBinsPerThread + i] = 0;
        isEvened_ = true;
        __syncthreads();
    }

    // It moves each bin's counter from its start to its end.
    __device__ void Deal(Item<K>* dealt, unsigned room) const {
#pragma unroll 2
        for (unsigned i = threadIdx.x; i < count_; i += blockDim.x) {
            const Item<K> item = items_[i];
            const unsigned slot = atomicAdd(&counters_[BinOf(item)], 1U);
            if (slot < room) dealt[slot] = item;
        }
        __syncthreads();
    }

    template <class Emit>
    __device__ void RankInBins(const Item<K>* dealt, unsigned room, unsigned k, bool ordered,
                               Emit emit) const {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < room; i += blockDim.x) {
            const Item<K> item = dealt[i];
            const unsigned bin = BinOf(item);
            const unsigned first = bin == 0 ? 0 : counters_[bin - 1];
            const unsigned end = counters_[bin];
            unsigned rank = i;
            if (first < k && (ordered || end > k)) {
                rank = first;
#pragma unroll 1
                for (unsigned other = first; other < end; ++other) rank += dealt[other].Beats(item) ? 1 : 0;
            }
            if (rank < k) emit(rank, item);
        }
    }

    const Item<K>* items_;
    unsigned count_;
    Positions<K> positions_;
    unsigned scale_;  // from a position to its stretch, in units of 2^-32
    unsigned* counters_;
    unsigned* storage_;
    bool isEvened_ = false;
};

}  // namespace kbest::select
