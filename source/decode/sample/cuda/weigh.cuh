// The passes that compute the weight of every word of a slice, and fill the depth histogram.
#pragma once

#include "decode/sample/cuda/depth_histogram.cuh"
#include "decode/sample/cuda/slice.cuh"

namespace kbest::sampling {

// A word weighs at least `least` if and only if its unrounded depth is below the result. A whole warp calls
// this, and searches by trying 32 depths at a time.
__device__ inline float DepthLimit(std::uint32_t least) {
    if (least <= 1) return static_cast<float>(kZeroDepth);
    std::uint32_t deepest = 0;
#pragma unroll 1
    for (int shift = kHalvingShift; shift >= 0; shift -= 5)
        deepest += (__popc(__ballot_sync(kFullWarp, WeightAt(deepest + (LaneId() << shift)) >= least)) - 1)
                   << shift;
    return __uint2float_ru(deepest + 1);
}

// Calls visit(depths) with the depths of a few of the thread's words at a time. Any that is not below the
// limit is replaced by DroppedDepth, whose weight is 0.
template <class T, class Visit>
__device__ void ForEachDepth(const Slice<T>& slice, LogitScaling scaling, float limit, const Visit& visit) {
    const auto dropped = static_cast<float>(DepthHistogram::DroppedDepth());
    slice.template ForEachVector<8 / Slice<T>::kWidth>(
        [&]<int kVectors>(const select::Vector<T>(&vectors)[kVectors], unsigned /*step*/) {
            constexpr int kCount = kVectors * Slice<T>::kWidth;
            float unrounded[kCount];
            bool hasAny = false;
#pragma unroll
            for (int i = 0; i < kCount; ++i) {
                unrounded[i] = scaling.UnroundedDepth(Slice<T>::Logit(vectors, i));
                hasAny |= unrounded[i] < limit;
            }
            if (!hasAny) return;
            std::uint32_t depths[kCount];
#pragma unroll
            for (int i = 0; i < kCount; ++i)
                depths[i] = static_cast<std::uint32_t>(unrounded[i] < limit ? unrounded[i] : dropped);
            visit(depths);
        });
}

// Adds the weight of each word whose depth is below the limit to its bin.
template <class T>
__device__ void AddWeightsToBins(const Slice<T>& slice, LogitScaling scaling, float limit,
                                 DepthHistogram& histogram) {
    ForEachDepth(slice, scaling, limit, [&](const auto& depths) { histogram.AddWeights(depths); });
}

// Adds counts too. Consecutive words of one bin are added together, so that a row of equal logits does not
// contend for that bin's atomics.
template <class T>
__device__ void AddTotalsToBins(const Slice<T>& slice, LogitScaling scaling, float limit,
                                DepthHistogram& histogram) {
    unsigned bin = kBins;
    Totals pending{};
    ForEachDepth(slice, scaling, limit, [&](const auto& depths) {
#pragma unroll
        for (const std::uint32_t depth : depths) {
            if (depth >> kBinShift != bin) {
                if (bin < kBins) histogram.Add(bin, pending);
                bin = depth >> kBinShift;
                pending = {};
            }
            pending = pending + Totals{WeightAt(depth), 1};
        }
    });
    if (bin < kBins) histogram.Add(bin, pending);
}

}  // namespace kbest::sampling
