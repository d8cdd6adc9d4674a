// The histogram of a row's depths, to which each block of a cluster adds its own words.
#pragma once

#include "decode/sample/cuda/mass.cuh"

namespace kbest::sampling {

// It lies in shared memory. Its bins form runs of 32, so that a warp finds one in two steps and never reads
// all bins of all blocks.
class alignas(16) DepthHistogram {
public:
    // Each lane has a bin past the last, in which to drop a word without a branch or a queue.
    __device__ static std::uint32_t DroppedDepth() { return kZeroDepth + (LaneId() << kBinShift); }

    // A barrier must follow.
    __device__ void Clear() {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < sizeof bins_ / sizeof(uint4); i += blockDim.x)
            reinterpret_cast<uint4*>(&bins_)[i] = {};
    }

    // For a histogram whose counts are not used. The carries wait until all the additions are under way.
    template <int kCount>
    __device__ void AddWeights(const std::uint32_t (&depths)[kCount]) {
        bool carries[kCount];
        std::uint32_t weights[kCount];
#pragma unroll
        for (int i = 0; i < kCount; ++i) weights[i] = WeightAt(depths[i]);
#pragma unroll
        for (int i = 0; i < kCount; ++i)
            carries[i] = atomicAdd(&bins_.lows[depths[i] >> kBinShift], weights[i]) > ~weights[i];
        bool anyCarries = false;
#pragma unroll
        for (const bool carry : carries) anyCarries |= carry;
        if (!anyCarries) return;
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            if (carries[i]) atomicAdd(&bins_.highs[depths[i] >> kBinShift], 1U);
        }
    }

    __device__ void Add(unsigned bin, Tally tally) {
        atomicAdd(&bins_.counts[bin], tally.count);
        AddMass(bins_.lows[bin], bins_.highs[bin], tally.mass);
    }

    // The whole cluster calls it once the words are added. Then the first warp of each block may call the
    // rest.
    __device__ void Publish(bool withCounts) {
        __syncthreads();
        const bool isFirstWarp = UniformWarpId() == 0;
        if (isFirstWarp) {
            runMasses_[LaneId()] =
                SumOfRun<std::uint64_t>(bins_.lows) + Joined(0, SumOfRun<unsigned>(bins_.highs));
            if (withCounts) runCounts_[LaneId()] = SumOfRun<unsigned>(bins_.counts);
        }
        Cluster::Sync();
        if (!isFirstWarp) return;
        const Tally own{Cluster::Fold<std::uint64_t>(runMasses_ + LaneId(), SumOp{}),
                        withCounts ? Cluster::Fold<unsigned>(runCounts_ + LaneId(), SumOp{}) : 0};
        runEnds_[LaneId()] = WarpScan(own, withCounts);
        __syncwarp();
    }

    __device__ Tally Total() const { return runEnds_[kWarpSize - 1]; }

    __device__ Bin Find(Target target) const {
        const unsigned run = __ffs(__ballot_sync(kFullWarp, target.IsIn(runEnds_[LaneId()]))) - 1;
        const unsigned own = run * kWarpSize + LaneId();
        const Bin bin = FindAmongLanes(bins_.lows + own, bins_.highs + own, bins_.counts + own, target,
                                       run > 0 ? runEnds_[run - 1] : Tally{});
        return {run * kWarpSize + bin.index, bin.before};
    }

private:
    static_assert(kBins == kWarpSize * kWarpSize);

    // Of the lane's run. Lanes start at different places in theirs, which lie in different banks.
    template <class Sum>
    __device__ static Sum SumOfRun(const unsigned* bins) {
        constexpr int kLoads = kWarpSize / 4;
        Sum sums[2] = {};
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            const uint4 four =
                reinterpret_cast<const uint4*>(bins)[LaneId() * kLoads + (LaneId() ^ i) % kLoads];
            sums[0] += Sum{four.x} + four.y;
            sums[1] += Sum{four.z} + four.w;
        }
        return sums[0] + sums[1];
    }

    struct {
        unsigned lows[kBins + kWarpSize];
        unsigned highs[kBins + kWarpSize];
        unsigned counts[kBins];
    } bins_;
    std::uint64_t runMasses_[kWarpSize];  // of this block's words
    unsigned runCounts_[kWarpSize];
    Tally runEnds_[kWarpSize];  // of the cluster's, up to the end of each run
};

}  // namespace kbest::sampling
