// The histogram of a row's depths, to which each block of a cluster adds its own words.
#pragma once

#include "decode/sample/cuda/bin_totals.cuh"

namespace kbest::sampling {

// It lies in shared memory. Its bins form groups of 32. A warp finds the target's group and then its bin, and
// so never reads all bins of all blocks.
class alignas(16) DepthHistogram {
public:
    // Each lane has a spare bin past the last, where it discards words with no branch and no contention.
    __device__ static std::uint32_t DroppedDepth() { return kZeroDepth + (LaneId() << kBinShift); }

    // A barrier must follow.
    __device__ void Clear() {
#pragma unroll 1
        for (unsigned i = threadIdx.x; i < sizeof bins_ / sizeof(uint4); i += blockDim.x)
            reinterpret_cast<uint4*>(&bins_)[i] = {};
    }

    // Adds weights but no counts. Carries into the upper halves come last, so that the additions overlap.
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

    __device__ void Add(unsigned bin, Totals totals) {
        atomicAdd(&bins_.counts[bin], totals.count);
        AtomicAddHalves(bins_.lows[bin], bins_.highs[bin], totals.sum);
    }

    // Computes the cluster's prefix sums over the groups. All its threads call this once the words are added.
    // The first warp of each block may then call Total and Find.
    __device__ void ScanGroups(bool withCounts) {
        __syncthreads();
        const bool isFirstWarp = UniformWarpId() == 0;
        if (isFirstWarp) {
            groupSums_[LaneId()] =
                SumOfGroup<std::uint64_t>(bins_.lows) + JoinHalves(0, SumOfGroup<unsigned>(bins_.highs));
            if (withCounts) groupCounts_[LaneId()] = SumOfGroup<unsigned>(bins_.counts);
        }
        Cluster::Sync();
        if (!isFirstWarp) return;
        const Totals own{Cluster::Fold<std::uint64_t>(groupSums_ + LaneId(), SumOp{}),
                         withCounts ? Cluster::Fold<unsigned>(groupCounts_ + LaneId(), SumOp{}) : 0};
        groupEnds_[LaneId()] = WarpScan(own, withCounts);
        __syncwarp();
    }

    __device__ Totals Total() const { return groupEnds_[kWarpSize - 1]; }

    __device__ Bin Find(Target target) const {
        const unsigned group = __ffs(__ballot_sync(kFullWarp, target.IsIn(groupEnds_[LaneId()]))) - 1;
        const unsigned own = group * kWarpSize + LaneId();
        const Bin bin = FindAmongLanes(bins_.lows + own, bins_.highs + own, bins_.counts + own, target,
                                       group > 0 ? groupEnds_[group - 1] : Totals{});
        return {group * kWarpSize + bin.index, bin.before};
    }

private:
    static_assert(kBins == kWarpSize * kWarpSize);

    // Each lane sums one group. The lanes start at different offsets, which avoids bank conflicts.
    template <class Sum>
    __device__ static Sum SumOfGroup(const unsigned* bins) {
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
    std::uint64_t groupSums_[kWarpSize];  // of this block's words
    unsigned groupCounts_[kWarpSize];
    Totals groupEnds_[kWarpSize];  // of the cluster's words, up to the end of each group
};

}  // namespace kbest::sampling
