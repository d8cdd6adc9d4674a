// The last few words of an odd vocabulary: a warp for each logit.
#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>
#include <kbest/loop.cuh>

#include "core/math/convert.h"
#include "matmul/project/problem.h"

namespace kbest::project {
namespace {

constexpr int kLoads = 4;  // of each factor, in flight at once

// This lane's part of the sum. With several items a pack, the rows are contiguous and aligned.
template <class T, int kItems>
__device__ float PartialDot(const core::Row& left, const core::Row& right, unsigned packs) {
    using Unit = detail::Pack<T, kItems>;
    float sum = 0;
#pragma unroll 1
    for (unsigned first = LaneId(); first < packs; first += kLoads * kWarpSize) {
        Unit factors[kLoads][2];
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            // A load under a branch would have to finish before the next began.
            const unsigned place = min(first + i * kWarpSize, packs - 1) * kItems;
            factors[i][0] = *reinterpret_cast<const Unit*>(left.Address<T>(place));
            factors[i][1] = *reinterpret_cast<const Unit*>(right.Address<T>(place));
        }
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            float own = 0;
#pragma unroll
            for (int item = 0; item < kItems; ++item)
                own =
                    fmaf(math::Widen(factors[i][0].items[item]), math::Widen(factors[i][1].items[item]), own);
            sum += first + i * kWarpSize < packs ? own : 0;
        }
    }
    return sum;
}

template <class T>
__device__ bool IsInPacks(const core::Row& row, int bytes) {
    return row.stride == 1 && reinterpret_cast<std::uintptr_t>(row.Address<T>()) % bytes == 0;
}

// A block for each row of hidden states.
template <class T>
__global__ void DotsKernel(const __grid_constant__ Dots dots) {
    constexpr int kItems = 16 / sizeof(T);
    const std::int64_t word = dots.first + WarpId();
    const core::Row hidden = dots.hidden[blockIdx.x];
    const core::Row weight = dots.weight(word);
    T* const logit = dots.logits[blockIdx.x].Address<T>(word);
    const auto width = static_cast<unsigned>(dots.hidden.length);
    const bool isInPacks = width % kItems == 0 && IsInPacks<T>(hidden, 16) && IsInPacks<T>(weight, 16);
    AwaitEarlierKernels();
    AdmitNextKernel();

    const T bias = dots.bias.IsPresent() ? dots.bias(word).At<T>() : math::Narrow<T>(0.0F);
    const float part = isInPacks ? PartialDot<T, kItems>(hidden, weight, width / kItems)
                                 : PartialDot<T, 1>(hidden, weight, width);
    const float sum = WarpReduce(part, SumOp{});
    if (LaneId() == 0) *logit = math::Narrow<T>(sum + math::Widen(bias));
}

}  // namespace

void RunCuda(const Dots& dots, CUstream_st* stream) {
    const LaunchShape shape{dots.hidden.RowCount(),
                            static_cast<int>(dots.logits.length - dots.first) * kWarpSize};
    DispatchDataType<FloatTypes>(dots.hidden.type, [&]<class T>(std::type_identity<T>) {
        Launch<DotsKernel<T>>("Project: the last words", shape, stream, dots);
    });
}

}  // namespace kbest::project
