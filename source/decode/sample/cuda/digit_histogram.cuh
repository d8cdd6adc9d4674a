// The histogram of one pass of the radix select. Each of its 32 bins has the totals of its words and the
// range of their keys. It also serves to reduce one number over the cluster.
#pragma once

#include "decode/sample/cuda/bin_totals.cuh"

namespace kbest::sampling {

// Keys lie in this range, ends included.
struct KeyRange {
    std::uint64_t least;
    std::uint64_t greatest;
};

// What a thread adds to one bin.
struct KeyStats {
    // The maxima of the keys' upper and lower halves, and then of their complements, which give the minima.
    // Halves suit 32-bit atomics. All four are 0 if there is no key.
    unsigned extremes[4];
    Totals totals;

    __device__ void Include(std::uint64_t key, std::uint32_t weight) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
            extremes[i] =
                max(extremes[i], static_cast<unsigned>((i < 2 ? key : ~key) >> (i % 2 == 0 ? 32 : 0)));
        totals = totals + Totals{weight, 1};
    }
};

struct alignas(16) DigitBins {
    unsigned extremes[kWarpSize][4];
    unsigned lows[kWarpSize];
    unsigned highs[kWarpSize];
    unsigned counts[kWarpSize];
};

// Two sets of bins take turns, so that a block can start a pass while other blocks still read its last.
class DigitHistogram {
public:
    // A barrier must follow.
    __device__ explicit DigitHistogram(DigitBins (&bins)[2]) : bins_(bins) { Clear(); }

    __device__ void Add(unsigned bin, const KeyStats& stats) const {
        DigitBins& bins = bins_[turn_];
#pragma unroll
        for (int i = 0; i < 4; ++i) atomicMax(&bins.extremes[bin][i], stats.extremes[i]);
        atomicAdd(&bins.counts[bin], stats.totals.count);
        AtomicAddHalves(bins.lows[bin], bins.highs[bin], stats.totals.sum);
    }

    // These two are for a pass that only reduces one number. A whole warp calls them.
    __device__ void AddToGreatest(unsigned number) const {
        number = WarpReduce(number, MaxOp{});
        if (LaneId() == 0) atomicMax(&bins_[turn_].extremes[0][0], number);
    }
    __device__ void AddToSum(std::uint64_t sum) const {
        AtomicAddHalves(bins_[turn_].lows[LaneId()], bins_[turn_].highs[LaneId()], sum);
    }

    // Ends a pass, in all threads of the cluster. The first warp may then ask for results, and a barrier must
    // come before the next pass.
    __device__ void Finish() {
        Cluster::Sync();
        turn_ ^= 1;
        Clear();
    }

    __device__ unsigned Greatest() const {
        return WarpReduce(*Cluster::At(&Last().extremes[0][0], OwnRank()), MaxOp{});
    }
    __device__ std::uint64_t Sum() const {
        return WarpReduce(ClusterSum(Last().lows + LaneId(), Last().highs + LaneId()), SumOp{});
    }

    __device__ Bin Find(Target target, Totals before) const {
        return FindAmongLanes(Last().lows + LaneId(), Last().highs + LaneId(), Last().counts + LaneId(),
                              target, before);
    }

    // Bounds for the bin's keys, from their halves. The bounds are exact if all its words have one logit.
    __device__ KeyRange RangeOf(unsigned bin) const {
        const uint4 own = *Cluster::At(reinterpret_cast<const uint4*>(Last().extremes[bin]), OwnRank());
        return {~JoinHalves(WarpReduce(own.w, MaxOp{}), WarpReduce(own.z, MaxOp{})),
                JoinHalves(WarpReduce(own.y, MaxOp{}), WarpReduce(own.x, MaxOp{}))};
    }

private:
    __device__ const DigitBins& Last() const { return bins_[turn_ ^ 1]; }
    // The block that a lane reads.
    __device__ static unsigned OwnRank() { return LaneId() & (Cluster::Size() - 1); }

    // The block's last threads clear the bins, since all threads wait for the first warp.
    __device__ void Clear() const {
#pragma unroll 1
        for (unsigned i = blockDim.x - 1 - threadIdx.x; i < sizeof(DigitBins) / sizeof(uint4);
             i += blockDim.x)
            reinterpret_cast<uint4*>(&bins_[turn_])[i] = {};
    }

    DigitBins* bins_;
    unsigned turn_ = 0;
};

}  // namespace kbest::sampling
