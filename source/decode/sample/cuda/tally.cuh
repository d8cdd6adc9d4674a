// The passes that weigh every word of a slice.
#pragma once

#include "decode/sample/cuda/histogram.cuh"
#include "decode/sample/cuda/slice.cuh"

namespace kbest::sampling {

// Words weigh at least `least` just where their unrounded depth is below this. A whole warp calls it, and
// each step tries 32 depths.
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
__device__ void ForEachDepth(const Slice<T>& slice, DepthGauge gauge, float limit, const Visit& visit) {
    const auto dropped = static_cast<float>(DepthHistogram::DroppedDepth());
    slice.template ForEachVector<8 / Slice<T>::kWidth>(
        [&]<int kVectors>(const select::Vector<T>(&vectors)[kVectors], unsigned /*step*/) {
            constexpr int kCount = kVectors * Slice<T>::kWidth;
            float unrounded[kCount];
            bool hasAny = false;
#pragma unroll
            for (int i = 0; i < kCount; ++i) {
                unrounded[i] = gauge.Unrounded(Slice<T>::Logit(vectors, i));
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

// Adds those words to their bins.
template <class T>
__device__ void TallyWeights(const Slice<T>& slice, DepthGauge gauge, float limit,
                             DepthHistogram& histogram) {
    ForEachDepth(slice, gauge, limit, [&](const auto& depths) { histogram.AddWeights(depths); });
}

// The same with counts. Words that follow one another in one bin are added at once, so that a row of equal
// logits does not queue on it.
template <class T>
__device__ void TallyCounted(const Slice<T>& slice, DepthGauge gauge, float limit,
                             DepthHistogram& histogram) {
    unsigned bin = kBins;
    Tally pending{};
    ForEachDepth(slice, gauge, limit, [&](const auto& depths) {
#pragma unroll
        for (const std::uint32_t depth : depths) {
            if (depth >> kBinShift != bin) {
                if (bin < kBins) histogram.Add(bin, pending);
                bin = depth >> kBinShift;
                pending = {};
            }
            pending = pending + Tally{WeightAt(depth), 1};
        }
    });
    if (bin < kBins) histogram.Add(bin, pending);
}

}  // namespace kbest::sampling
