// The last few words of an odd vocabulary: a warp for each logit.
#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include "core/math/convert.h"
#include "core/math/integer.h"
#include "matmul/project/problem.h"

namespace kbest::project {
namespace {

constexpr int kThreads = 128;
constexpr int kLoads = 16;  // of each factor, in flight at once

template <class T>
__global__ void __launch_bounds__(kThreads) DotsKernel(const __grid_constant__ Dots dots) {
    const std::int64_t task = std::int64_t{blockIdx.x} * (kThreads / kWarpSize) + WarpId();
    const std::int64_t words = dots.logits.length - dots.first;
    const std::int64_t row = task / words;
    const std::int64_t word = dots.first + task % words;
    const core::Row hidden = dots.hidden[row];
    const core::Row weight = dots.weight(word);
    const T zero = math::Narrow<T>(0.0F);
    AwaitEarlierKernels();
    AdmitNextKernel();
    if (row >= dots.hidden.RowCount()) return;

    const T bias = dots.bias.IsPresent() ? dots.bias(word).At<T>() : zero;
    float sum = 0;
    for (std::int64_t start = 0; start < dots.hidden.length; start += kLoads * kWarpSize) {
        T left[kLoads];
        T right[kLoads];
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
            const std::int64_t place = start + i * kWarpSize + LaneId();
            left[i] = place < dots.hidden.length ? hidden.At<T>(place) : zero;
            right[i] = place < dots.hidden.length ? weight.At<T>(place) : zero;
        }
#pragma unroll
        for (int i = 0; i < kLoads; ++i) sum = fmaf(math::Widen(left[i]), math::Widen(right[i]), sum);
    }
    sum = WarpReduce(sum, SumOp{});
    if (LaneId() == 0) dots.logits[row].At<T>(word) = math::Narrow<T>(sum + math::Widen(bias));
}

}  // namespace

void RunCuda(const Dots& dots, CUstream_st* stream) {
    const std::int64_t tasks = dots.hidden.RowCount() * (dots.logits.length - dots.first);
    const LaunchShape shape{math::CeilDiv<std::int64_t>(tasks, kThreads / kWarpSize), kThreads};
    DispatchDataType<FloatTypes>(dots.hidden.type, [&]<class T>(std::type_identity<T>) {
        Launch<DotsKernel<T>>("Project: the last words", shape, stream, dots);
    });
}

}  // namespace kbest::project
