// A norm on a GPU: a block for each row. It reads the row three times, and finds it in L1 after the first.
#include <kbest/dtype_traits.h>
#include <kbest/block/reduce.cuh>
#include <kbest/launch.cuh>

#include "core/alignment.h"
#include "core/math/integer.h"
#include "core/math/packs.cuh"
#include "layers/norm/stage.h"

namespace kbest::norm {
namespace {

using math::Pack;

constexpr int kMostRowThreads = 512;
constexpr int kPacksInFlight = 4;

template <class T, int kItems>
class RowNormaliser {
public:
    __device__ RowNormaliser(const Problem& problem, std::int64_t row)
        : problem_(problem),
          row_(row),
          input_(reinterpret_cast<const Pack<T, kItems>*>(problem.input[row].Address<T>())),
          packs_(problem.input.length / kItems) {}

    __device__ void Run() const {
        const Norm& norm = problem_.norm;
        const float mean = norm.kind == NormKind::Rms ? 0 : Mean([](float x) { return x; });
        const bool isL1 = norm.kind == NormKind::LayerL1;
        const float spread = Mean([&](float x) { return isL1 ? fabsf(x - mean) : (x - mean) * (x - mean); });
        Write(mean, 1 / (isL1 ? spread + norm.epsilon : sqrtf(spread + norm.epsilon)));
    }

private:
    // Calls use(i, load(i)) for each of the thread's packs, with several loads in flight.
    template <class Load, class Use>
    __device__ void ForEachPack(const Load& load, const Use& use) const {
        for (std::int64_t first = threadIdx.x; first < packs_; first += kPacksInFlight * blockDim.x) {
            decltype(load(0)) loaded[kPacksInFlight];
#pragma unroll
            for (int i = 0; i < kPacksInFlight; ++i)
                loaded[i] = load(min(first + i * blockDim.x, packs_ - 1));
#pragma unroll
            for (int i = 0; i < kPacksInFlight; ++i) {
                if (first + i * blockDim.x < packs_) use(first + i * blockDim.x, loaded[i]);
            }
        }
    }

    template <class Term>
    __device__ float Mean(const Term& term) const {
        __shared__ float storage[BlockReduceStorage(kMostRowThreads)];
        float sum = 0;
        ForEachPack([&](std::int64_t i) { return input_[i]; },
                    [&](std::int64_t /*i*/, const Pack<T, kItems>& pack) {
#pragma unroll
                        for (const T item : pack.items) sum += term(math::Widen(item));
                    });
        sum = blockDim.x == kWarpSize ? WarpReduce(sum, SumOp{}) : BlockReduce(sum, SumOp{}, storage);
        return sum / static_cast<float>(problem_.input.length);
    }

    __device__ void Write(float mean, float scale) const {
        const Norm& norm = problem_.norm;
        const auto normalise = [&](std::int64_t i) {
            // In place, the last pack may belong to a thread that is writing it. Its result is then not used.
            Pack<float, kItems> pack = math::WidenPack(Pack<T, kItems>(input_[i]));
            const auto gain =
                norm.gain.data != nullptr ? math::PackAt<kItems>(norm.gain, i) : Pack<float, kItems>{};
            const auto shift =
                norm.shift.data != nullptr ? math::PackAt<kItems>(norm.shift, i) : Pack<float, kItems>{};
            const float gainOffset = norm.gainOffset + (norm.gain.data != nullptr ? 0.0F : 1.0F);
#pragma unroll
            for (int item = 0; item < kItems; ++item)
                pack.items[item] =
                    (pack.items[item] - mean) * scale * (gain.items[item] + gainOffset) + shift.items[item];
            return pack;
        };
        ForEachPack(normalise, [&](std::int64_t i, const Pack<float, kItems>& pack) {
            math::SetPack(problem_.output[row_], i, pack);
            if (problem_.copy.IsPresent()) math::SetPack(problem_.copy[row_], i, pack);
        });
    }

    const Problem& problem_;
    std::int64_t row_;
    const Pack<T, kItems>* input_;
    std::int64_t packs_;
};

template <class T, int kItems>
__global__ void __launch_bounds__(kMostRowThreads) NormKernel(const __grid_constant__ Problem problem) {
    AdmitNextKernel();
    PrefetchArgument(problem);
    AwaitEarlierKernels();
    for (std::int64_t row = blockIdx.x; row < problem.input.RowCount(); row += gridDim.x)
        RowNormaliser<T, kItems>(problem, row).Run();
}

}  // namespace

void RunCuda(const Problem& problem, CUstream_st* stream) {
    constexpr int kItems = 4;
    constexpr std::int64_t kMostBlocks = 1 << 20;
    const bool isInPacks = core::IsAligned(problem.input, kItems) &&
                           core::IsAligned(problem.output, kItems) && core::IsAligned(problem.copy, kItems) &&
                           core::IsAligned(problem.norm.gain, kItems) &&
                           core::IsAligned(problem.norm.shift, kItems);
    const std::int64_t warps =
        math::CeilDiv(problem.input.length, (isInPacks ? kItems : 1) * kPacksInFlight * kWarpSize);
    const LaunchShape shape{std::min(problem.input.RowCount(), kMostBlocks),
                            static_cast<int>(std::min<std::int64_t>(warps * kWarpSize, kMostRowThreads))};
    DispatchDataType<FloatTypes>(problem.input.type, [&]<class T>(std::type_identity<T>) {
        if (isInPacks) return Launch<NormKernel<T, kItems>>("a norm", shape, stream, problem);
        Launch<NormKernel<T, 1>>("a norm", shape, stream, problem);
    });
}

}  // namespace kbest::norm
