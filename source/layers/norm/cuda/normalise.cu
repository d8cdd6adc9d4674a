// A norm on a GPU: a block for each row. A step waits for it, and a thread runs its instructions one by one.
// So each thread takes only one pack of a usual row, and keeps it in registers.
#include <kbest/launch.cuh>

#include "core/alignment.h"
#include "core/held.cuh"
#include "core/math/integer.h"
#include "core/math/lanes.cuh"
#include "core/math/packs.cuh"
#include "core/settled.cuh"
#include "layers/norm/stage.h"

namespace kbest::norm {
namespace {

constexpr int kMostRowThreads = 1024;
constexpr int kRowThreadGroup = 4 * kWarpSize;  // a block has whole groups, whose totals are one vector

// A row of floats whose address and type are held in registers, from the thread's first pack on.
template <int kItems>
class HeldRow {
public:
    using Pack = math::Pack<float, kItems>;

    __device__ explicit HeldRow(const core::Row& row) : type_(core::HeldAlike(row.type)) {
        std::byte* const first = static_cast<std::byte*>(row.data) +
                                 (row.start + threadIdx.x * kItems) * (row.type == X_FLOAT ? 4 : 2);
        first_ = core::Held(row.data != nullptr ? first : nullptr);
    }

    [[nodiscard]] __device__ Pack Load(std::int64_t i) const { return math::PackAt<kItems>(AsRow(), i); }
    __device__ void Store(std::int64_t i, const Pack& pack) const {
        if (first_ != nullptr) math::SetPack(AsRow(), i, pack);
    }

private:
    [[nodiscard]] __device__ core::Row AsRow() const { return {first_, 0, 1, type_}; }

    TENSOR_DATA_TYPE type_;
    std::byte* first_;
};

// A pack's number counts from the thread's first.
template <int kItems, bool kHasLaterPacks>
class RowNormaliser {
public:
    __device__ RowNormaliser(const Problem& problem, std::int64_t row)
        : p_(problem), input_(problem.input[row]), output_(problem.output[row]), copy_(problem.copy[row]) {
        packsLeft_ = core::Held(problem.input.length / kItems - threadIdx.x);
        threads_ = core::HeldAlike(blockDim.x);
        kind_ = core::HeldAlike(problem.norm.kind);
        length_ = core::HeldAlike(static_cast<float>(problem.input.length));
        epsilon_ = core::HeldAlike(problem.norm.epsilon);
    }

    __device__ void Run() const {
        if (!p_.isConstant) AwaitEarlierKernels();
        const Vectors vectors = packsLeft_ > 0 ? LoadVectors(0) : Vectors{};
        core::AwaitWhenReady();
        const Pack first = packsLeft_ > 0 ? input_.Load(0) : Pack{};
        const float mean = kind_ == NormKind::Rms ? 0 : Mean<0>(first, [](float x) { return x; });
        const bool isL1 = kind_ == NormKind::LayerL1;
        const float spread =
            Mean<1>(first, [&](float x) { return isL1 ? fabsf(x - mean) : (x - mean) * (x - mean); });
        const float scale = isL1 ? __frcp_rn(spread + epsilon_) : rsqrtf(spread + epsilon_);
        if (packsLeft_ > 0) Write(0, first, vectors, mean, scale);
        ForEachLaterPack([&](std::int64_t i) { Write(i, input_.Load(i), LoadVectors(i), mean, scale); });
    }

private:
    using Pack = math::Pack<float, kItems>;

    struct Vectors {
        Pack gains, shifts;
    };

    template <class Use>
    __device__ void ForEachLaterPack(const Use& use) const {
#pragma unroll 1
        for (std::int64_t i = threads_; kHasLaterPacks && i < packsLeft_; i += threads_) use(i);
    }

    [[nodiscard]] __device__ Vectors LoadVectors(std::int64_t i) const {
        const Norm& norm = p_.norm;
        const auto load = [&](const core::Row& vector) {
            return vector.data != nullptr ? core::SettledPackAt<kItems>(vector, threadIdx.x + i) : Pack{};
        };
        Vectors vectors{load(norm.gain), load(norm.shift)};
#pragma unroll
        for (float& gain : vectors.gains.items)
            gain += norm.gainOffset + (norm.gain.data != nullptr ? 0.0F : 1.0F);
        return vectors;
    }

    // Each use has totals of its own, so that one barrier is enough.
    template <int kUse, class Term>
    __device__ float Mean(const Pack& first, const Term& term) const {
        __shared__ float4 totals[kMostRowThreads / kWarpSize / 4];
        float sum = 0;
        const auto add = [&](const Pack& pack) {
#pragma unroll
            for (const float item : pack.items) sum += term(item);
        };
        if (packsLeft_ > 0) add(first);
        ForEachLaterPack([&](std::int64_t i) { add(input_.Load(i)); });
        sum = math::SumOfLanes<kWarpSize>(sum);
        if (LaneId() == 0) reinterpret_cast<float*>(totals)[WarpId()] = sum;
        __syncthreads();
        sum = 0;
        unsigned group = 0;
#pragma unroll 1
        do {
            const float4 four = totals[group];
            sum += (four.x + four.y) + (four.z + four.w);
        } while (++group * kRowThreadGroup < threads_);
        return sum / length_;
    }

    __device__ void Write(std::int64_t i, Pack pack, const Vectors& vectors, float mean, float scale) const {
#pragma unroll
        for (int item = 0; item < kItems; ++item)
            pack.items[item] = fmaf((pack.items[item] - mean) * scale, vectors.gains.items[item],
                                    vectors.shifts.items[item]);
        output_.Store(i, pack);
        copy_.Store(i, pack);
    }

    const Problem& p_;
    HeldRow<kItems> input_, output_, copy_;
    std::int64_t packsLeft_;
    unsigned threads_;
    NormKind kind_;
    float length_, epsilon_;
};

template <int kItems, bool kHasLaterPacks>
__global__ void __launch_bounds__(kMostRowThreads) NormKernel(const __grid_constant__ Problem problem) {
    AdmitNextKernel();
    for (std::int64_t row = blockIdx.x;; row += gridDim.x) {
        const bool isLast = core::HeldAlike(problem.input.RowCount() - row - gridDim.x) <= 0;
        RowNormaliser<kItems, kHasLaterPacks>(problem, row).Run();
        if (isLast) return;
        __syncthreads();  // before the next row's totals
    }
}

}  // namespace

void RunCuda(const Problem& problem, CUstream_st* stream) {
    constexpr int kItems = 4;
    constexpr std::int64_t kMostBlocks = 1 << 20;
    const bool isInPacks = core::IsAligned(problem.input, kItems) &&
                           core::IsAligned(problem.output, kItems) && core::IsAligned(problem.copy, kItems) &&
                           core::IsAligned(problem.norm.gain, kItems) &&
                           core::IsAligned(problem.norm.shift, kItems);
    const std::int64_t groups =
        math::CeilDiv(problem.input.length, (isInPacks ? kItems : 1) * kRowThreadGroup);
    const LaunchShape shape{
        std::min(problem.input.RowCount(), kMostBlocks),
        static_cast<int>(std::min<std::int64_t>(groups * kRowThreadGroup, kMostRowThreads))};
    if (!isInPacks) return Launch<NormKernel<1, true>>("a norm", shape, stream, problem);
    if (groups * kRowThreadGroup > kMostRowThreads)
        return Launch<NormKernel<kItems, true>>("a norm", shape, stream, problem);
    Launch<NormKernel<kItems, false>>("a norm", shape, stream, problem);
}

}  // namespace kbest::norm
