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

// A column's constants. Making one only starts their loads, so a thread makes all of its own before it uses
// any.
class ColumnConstants {
public:
    ColumnConstants() = default;
    __device__ ColumnConstants(const Tiling& t, const ColumnRange& range, int column) {
        const auto load = [&](const float* items) {
            return items != nullptr
                       ? __int_as_float(core::LoadSettled(reinterpret_cast<const int*>(items + column)))
                       : 0;
        };
        bias_ = core::SettledBitsAt(range.bias, column);
        shift_ = load(range.shifts);
        slope_ = load(range.slopes);
        nextGain_ = load(t.nextGains);
    }

    // What is added to the column's sums before the activation, whatever the row.
    [[nodiscard]] __device__ float Shift(const ColumnRange& range) const {
        return math::WidenBits(range.bias.type, bias_) + shift_;
    }
    [[nodiscard]] __device__ float Slope(const Tiling& t) const {
        return slope_ + (t.isNormOnResidual ? t.applied.norm.gainOffset : 0);
    }
    // What the column of the output is multiplied by for the next product.
    [[nodiscard]] __device__ float NextGain(const Tiling& t) const {
        return (nextGain_ + t.next.norm.gainOffset) * t.next.gainScale;
    }

private:
    unsigned bias_;
    float shift_, slope_, nextGain_;
};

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

// Adds up the moments of kRows rows over each half of a warp. Each step halves the rows that a lane keeps, so
// the lanes end with row 0 in the first kMomentLanes / kRows of a half, row 1 in the next, and so on.
template <int kRows>
__device__ float2 AddMoments(float2 (&own)[kRows]) {
#pragma unroll
    for (int half = kRows / 2, distance = kMomentLanes / 2; half > 0; half /= 2, distance /= 2) {
        const bool keepsUpper = (LaneId() & distance) != 0;
#pragma unroll
        for (int i = 0; i < half; ++i) {
            const float2 given = keepsUpper ? own[i] : own[i + half];
            const float2 kept = keepsUpper ? own[i + half] : own[i];
            own[i] = {kept.x + __shfl_xor_sync(kFullWarp, given.x, distance),
                      kept.y + __shfl_xor_sync(kFullWarp, given.y, distance)};
        }
    }
    return {math::SumOfLanes<kMomentLanes / kRows>(own[0].x),
            math::SumOfLanes<kMomentLanes / kRows>(own[0].y)};
}

}  // namespace kbest::dense
