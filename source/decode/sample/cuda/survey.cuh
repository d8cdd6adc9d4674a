// What a cluster learns from one pass over some words, in up to 32 bins: their tally and the range of their
// keys.
#pragma once

#include "decode/sample/cuda/mass.cuh"

namespace kbest::sampling {

// Keys lie in this range, ends included.
struct KeyRange {
    std::uint64_t least;
    std::uint64_t greatest;
};

// Of some words.
struct Findings {
    // The greatest upper and lower halves of the keys, and then of their complements. All zero for no key.
    unsigned extremes[4];
    Tally tally;

    __device__ void Include(std::uint64_t key, std::uint32_t weight) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
            extremes[i] =
                max(extremes[i], static_cast<unsigned>((i < 2 ? key : ~key) >> (i % 2 == 0 ? 32 : 0)));
        tally = tally + Tally{weight, 1};
    }
};

struct alignas(16) SurveyBins {
    unsigned extremes[kWarpSize][4];
    unsigned lows[kWarpSize];
    unsigned highs[kWarpSize];
    unsigned counts[kWarpSize];
};

// Two sets of bins take turns, so that a block can start a survey while others still read its last.
class Surveyor {
public:
    // A barrier must follow.
    __device__ explicit Surveyor(SurveyBins (&bins)[2]) : bins_(bins) { Clear(); }

    __device__ void Add(unsigned bin, const Findings& findings) const {
        SurveyBins& bins = bins_[turn_];
#pragma unroll
        for (int i = 0; i < 4; ++i) atomicMax(&bins.extremes[bin][i], findings.extremes[i]);
        atomicAdd(&bins.counts[bin], findings.tally.count);
        AddMass(bins.lows[bin], bins.highs[bin], findings.tally.mass);
    }

    // These two are for a survey of one number. A whole warp calls them.
    __device__ void AddToGreatest(unsigned number) const {
        number = WarpReduce(number, MaxOp{});
        if (LaneId() == 0) atomicMax(&bins_[turn_].extremes[0][0], number);
    }
    __device__ void AddToMass(std::uint64_t mass) const {
        AddMass(bins_[turn_].lows[LaneId()], bins_[turn_].highs[LaneId()], mass);
    }

    // All threads of the cluster call it. The first warp may then ask for results, and a barrier must come
    // before the next survey.
    __device__ void Finish() {
        Cluster::Sync();
        turn_ ^= 1;
        Clear();
    }

    __device__ unsigned Greatest() const {
        return WarpReduce(*Cluster::At(&Last().extremes[0][0], OwnRank()), MaxOp{});
    }
    __device__ std::uint64_t Mass() const {
        return WarpReduce(ClusterMass(Last().lows + LaneId(), Last().highs + LaneId()), SumOp{});
    }

    __device__ Bin Find(Target target, Tally before) const {
        return FindAmongLanes(Last().lows + LaneId(), Last().highs + LaneId(), Last().counts + LaneId(),
                              target, before);
    }

    // Among words with one logit, its ends are keys of the bin.
    __device__ KeyRange RangeOf(unsigned bin) const {
        const uint4 own = *Cluster::At(reinterpret_cast<const uint4*>(Last().extremes[bin]), OwnRank());
        return {~Joined(WarpReduce(own.w, MaxOp{}), WarpReduce(own.z, MaxOp{})),
                Joined(WarpReduce(own.y, MaxOp{}), WarpReduce(own.x, MaxOp{}))};
    }

private:
    __device__ const SurveyBins& Last() const { return bins_[turn_ ^ 1]; }
    // The block that a lane reads.
    __device__ static unsigned OwnRank() { return LaneId() & (Cluster::Size() - 1); }

    // The last threads do it, since the first are the ones that others wait for.
    __device__ void Clear() const {
#pragma unroll 1
        for (unsigned i = blockDim.x - 1 - threadIdx.x; i < sizeof(SurveyBins) / sizeof(uint4);
             i += blockDim.x)
            reinterpret_cast<uint4*>(&bins_[turn_])[i] = {};
    }

    SurveyBins* bins_;
    unsigned turn_ = 0;
};

}  // namespace kbest::sampling
