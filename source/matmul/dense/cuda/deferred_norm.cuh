// The parts of a deferred norm that both of Dense's kernels have: see DeferredNorm.
//
// A row's scale and offset turn its items into normalised ones. A column has a slope and a shift. With
// a norm on the input, output = scale x sum + offset x slope + shift, where those are the weights' products
// with the gains and the shifts. With one on the residual, that becomes (scale x residual + offset) x slope +
// shift.
#pragma once

#include "core/held.cuh"
#include "core/math/lanes.cuh"
#include "core/settled.cuh"
#include "matmul/dense/cuda/columns.cuh"

namespace kbest::dense {

struct alignas(8) RowNorm {
    float scale = 1;
    float offset = 0;
};

// What is added to a column's sums before the activation, whatever the row.
__device__ inline float ShiftOf(const Tiling& t, const ColumnRange& range, int column) {
    const core::Row shifts = t.isNormOnResidual
                                 ? t.applied.norm.shift
                                 : core::Row{const_cast<float*>(range.shiftSums), 0, 1, X_FLOAT};
    const float shift =
        t.applied.IsPresent() && shifts.data != nullptr ? core::SettledFloatAt(shifts, column) : 0;
    return shift + (range.bias.data != nullptr ? core::SettledFloatAt(range.bias, column) : 0);
}

__device__ inline float SlopeOf(const Tiling& t, const ColumnRange& range, int column) {
    const core::Row slopes = t.isNormOnResidual
                                 ? t.applied.norm.gain
                                 : core::Row{const_cast<float*>(range.gainSums), 0, 1, X_FLOAT};
    if (!t.applied.IsPresent() || slopes.data == nullptr) return 0;
    return core::SettledFloatAt(slopes, column) + (t.isNormOnResidual ? t.applied.norm.gainOffset : 0);
}

// What the column of the output is multiplied by for the next product.
__device__ inline float NextGainOf(const Tiling& t, int column) {
    if (!t.next.IsPresent()) return 0;
    return (core::SettledFloatAt(t.next.norm.gain, column) + t.next.norm.gainOffset) * t.next.gainScale;
}

// kLanes neighbouring lanes add up one row's moments. A whole warp makes each call.
template <int kLanes, int kLoads>
class MomentReader {
public:
    // Before the wait. A lane that `reads` nothing gets a norm with no meaning.
    __device__ MomentReader(const Tiling& t, std::int64_t row, bool reads) {
        const int lane = threadIdx.x % kLanes;
        const DeferredNorm& applied = t.applied;
        moments_ = core::Held(reinterpret_cast<const float2*>(applied.moments(row).Address<float>()) + lane);
        left_ = core::Held(reads && applied.IsPresent() ? static_cast<int>(applied.moments.length / 2) - lane
                                                        : 0);
        share_ = core::HeldAlike(1 / static_cast<float>((t.isNormOnResidual ? t.output : t.input).length));
        meanShare_ = core::HeldAlike(applied.norm.kind == NormKind::Rms ? 0 : share_);
        epsilon_ = core::HeldAlike(applied.norm.epsilon);
    }

    __device__ void Load() {
#pragma unroll
        for (int i = 0; i < kLoads; ++i)
            loaded_[i] = i * kLanes < left_ ? __ldca(moments_ + i * kLanes) : float2{};
    }

    // After Load.
    __device__ RowNorm Finish() const {
        float2 all = {};
#pragma unroll
        for (const float2& some : loaded_) all = {all.x + some.x, all.y + some.y};
#pragma unroll 1
        for (int i = kLoads * kLanes; i < left_; i += kLanes) {
            const float2 some = __ldca(moments_ + i);
            all = {all.x + some.x, all.y + some.y};
        }
        const float mean = math::SumOfLanes<kLanes>(all.x) * meanShare_;
        const float variance = math::SumOfLanes<kLanes>(all.y) * share_ - mean * mean;
        const float scale = rsqrtf((variance < 0 ? 0 : variance) + epsilon_);
        return {scale, -mean * scale};
    }

private:
    const float2* moments_;
    int left_;
    float share_, meanShare_, epsilon_;
    float2 loaded_[kLoads];
};

// The lanes of half a warp call it, with the sum of their items in one row and that of their squares.
__device__ inline void WriteMoments(float2 own, float2* target) {
    const unsigned half = 0xFFFFU << (LaneId() & kMomentLanes);
#pragma unroll
    for (int distance = 1; distance < kMomentLanes; distance *= 2)
        own = {own.x + __shfl_xor_sync(half, own.x, distance),
               own.y + __shfl_xor_sync(half, own.y, distance)};
    if (target != nullptr) core::StoreGlobal(target, own);
}

}  // namespace kbest::dense
