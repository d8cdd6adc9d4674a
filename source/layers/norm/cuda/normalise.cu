// A norm on a GPU: a block for each row. A step waits for it, and a thread runs its instructions one by one.
// So each thread takes only one pack of a usual row, and keeps it in registers.
#include <kbest/block/reduce.cuh>
#include <kbest/launch.cuh>

#include "core/alignment.h"
#include "core/math/integer.h"
#include "core/math/packs.cuh"
#include "layers/norm/stage.h"

namespace kbest::norm {
namespace {

constexpr int kMostRowThreads = 1024;

template <int kItems>
class RowNormaliser {
public:
    __device__ RowNormaliser(const Problem& problem, std::int64_t row)
        : norm_(problem.norm),
          input_(problem.input[row]),
          output_(problem.output[row]),
          copy_(problem.copy[row]),
          packs_(problem.input.length / kItems) {}

    // The model's other weights have long pushed these out of L2.
    __device__ void PrefetchVectors() const {
        for (const core::Row& vector : {norm_.gain, norm_.shift}) {
            if (vector.data != nullptr && threadIdx.x < packs_)
                math::WithItemsOf(vector,
                                  [](const auto* items) { PrefetchToL2(items + threadIdx.x * kItems); });
        }
    }

    __device__ void Run() const {
        const Operands first = threadIdx.x < packs_ ? Load(threadIdx.x) : Operands{};
        const float mean = norm_.kind == NormKind::Rms ? 0 : Mean(first.items, [](float x) { return x; });
        const bool isL1 = norm_.kind == NormKind::LayerL1;
        const float spread =
            Mean(first.items, [&](float x) { return isL1 ? fabsf(x - mean) : (x - mean) * (x - mean); });
        const float scale = isL1 ? __frcp_rn(spread + norm_.epsilon) : rsqrtf(spread + norm_.epsilon);
        if (threadIdx.x < packs_) Write(threadIdx.x, first, mean, scale);
        ForEachLaterPack([&](std::int64_t i) { Write(i, Load(i), mean, scale); });
    }

private:
    using Pack = math::Pack<float, kItems>;

    struct Operands {
        Pack items, gains, shifts;
    };

    template <class Use>
    __device__ void ForEachLaterPack(const Use& use) const {
#pragma unroll 1
        for (std::int64_t i = threadIdx.x + blockDim.x; i < packs_; i += blockDim.x) use(i);
    }

    [[nodiscard]] __device__ Operands Load(std::int64_t i) const {
        return {math::PackAt<kItems>(input_, i),
                norm_.gain.data != nullptr ? math::PackAt<kItems>(norm_.gain, i) : Pack{},
                norm_.shift.data != nullptr ? math::PackAt<kItems>(norm_.shift, i) : Pack{}};
    }

    template <class Term>
    __device__ float Mean(const Pack& first, const Term& term) const {
        __shared__ float storage[BlockReduceStorage(kMostRowThreads)];
        float sum = 0;
        const auto add = [&](const Pack& pack) {
#pragma unroll
            for (const float item : pack.items) sum += term(item);
        };
        if (threadIdx.x < packs_) add(first);
        ForEachLaterPack([&](std::int64_t i) { add(math::PackAt<kItems>(input_, i)); });
        // Whole warps spare BlockReduce its care for a partial one.
        __builtin_assume(LaneCount() == kWarpSize);
        return BlockReduce(sum, SumOp{}, storage) / static_cast<float>(packs_ * kItems);
    }

    __device__ void Write(std::int64_t i, Operands operands, float mean, float scale) const {
        const float gainOffset = norm_.gainOffset + (norm_.gain.data != nullptr ? 0.0F : 1.0F);
#pragma unroll
        for (int item = 0; item < kItems; ++item) {
            float& x = operands.items.items[item];
            x = fmaf((x - mean) * scale, operands.gains.items[item] + gainOffset,
                     operands.shifts.items[item]);
        }
        math::SetPack(output_, i, operands.items);
        if (copy_.data != nullptr) math::SetPack(copy_, i, operands.items);
    }

    const Norm& norm_;
    core::Row input_, output_, copy_;
    std::int64_t packs_;
};

template <int kItems>
__global__ void __launch_bounds__(kMostRowThreads) NormKernel(const __grid_constant__ Problem problem) {
    AdmitNextKernel();
    PrefetchArgument(problem);
    std::int64_t row = blockIdx.x;
    do {
        const RowNormaliser<kItems> normaliser(problem, row);
        if (row == 0) normaliser.PrefetchVectors();
        AwaitEarlierKernels();
        normaliser.Run();
    } while ((row += gridDim.x) < problem.input.RowCount());
}

}  // namespace

void RunCuda(const Problem& problem, CUstream_st* stream) {
    constexpr int kItems = 4;
    constexpr std::int64_t kMostBlocks = 1 << 20;
    const bool isInPacks = core::IsAligned(problem.input, kItems) &&
                           core::IsAligned(problem.output, kItems) && core::IsAligned(problem.copy, kItems) &&
                           core::IsAligned(problem.norm.gain, kItems) &&
                           core::IsAligned(problem.norm.shift, kItems);
    const std::int64_t warps = math::CeilDiv(problem.input.length, (isInPacks ? kItems : 1) * kWarpSize);
    const LaunchShape shape{std::min(problem.input.RowCount(), kMostBlocks),
                            static_cast<int>(std::min<std::int64_t>(warps * kWarpSize, kMostRowThreads))};
    if (isInPacks) return Launch<NormKernel<kItems>>("a norm", shape, stream, problem);
    Launch<NormKernel<1>>("a norm", shape, stream, problem);
}

}  // namespace kbest::norm
