// Dense for few rows.
//
// With few rows, a product's time is the latency of its loads. So each warp takes a slice of the inputs that
// it can hold in registers, and asks for all its weights at once, before it waits for the kernel before it.
// A block reads whole rows in any case, so it also finds their means and deviations, and the norm needs no
// kernel of its own.
#pragma once

#include <kbest/block/shared_layout.h>
#include <kbest/launch.cuh>

#include "core/math/integer.h"
#include "core/numbers.h"
#include "core/settled.cuh"
#include "matmul/dense/cuda/activate.cuh"
#include "matmul/dense/cuda/columns.cuh"
#include "matmul/dense/cuda/fragments.cuh"
#include "matmul/dense/cuda/kernels.h"

namespace kbest::dense {

inline constexpr int kLeastSplitWarps = 4;
inline constexpr int kMostSplitWarps = 16;

// How many vectors of each row a lane holds at once. With more rows, or inputs that it has to normalise and
// round, four would pass 128 registers, and lengthen the instructions that a lane runs one by one.
KBEST_HOST_DEVICE constexpr int HeldVectors(int rowFragments, bool roundsInputs) {
    return rowFragments > 1 || roundsInputs ? 2 : 4;
}

struct FewRowsArguments : Tiling {
    core::Table normalised;
    norm::Norm norm;
    bool hasNorm;

    SharedArray<float> sums;      // [warps, rows, pitch]
    SharedArray<float2> moments;  // [warps, rows]
    SharedArray<float> gains, shifts;
};

// T is the weights' type, and Input is T or float.
template <class T, class Input, int kColumnFragments, int kRowFragments>
class FewRowsMultiplier {
public:
    static constexpr int kColumns = kColumnFragments * kFragmentColumns;
    static constexpr int kRows = kRowFragments * kFragmentRows;
    static constexpr int kSumsPitch = kColumns + 4;  // so that a fragment's stores fall in different banks

    __device__ explicit FewRowsMultiplier(const FewRowsArguments& arguments) : a_(arguments) {
        const int columnTile = a_.ColumnTile();
        firstRow_ = a_.RowTile() * kRows;
        part_ = &a_.Part();
        isGated_ = kColumnFragments > 1 && a_.gate.weights != nullptr;
        firstColumn_ = (columnTile - part_->firstTile) * OutputColumns();
        writesNormalised_ = columnTile == 0 && a_.normalised.IsPresent();
        inputs_ = static_cast<int>(a_.input.length);
    }

    __device__ void Run() {
        int first = WarpId() * kWarpItems + LaneId() % kRowLanes * kItems;
        if (!a_.isConstant) AwaitEarlierKernels();
        LoadWeights(first);
        PrefetchLaterWeights();
        LoadVectors();
        AwaitEarlierKernels();
        LoadInputs(first);
        LoadResidual();
        if constexpr (std::is_same_v<Input, float>) {
            if (a_.hasNorm) Normalise(first);
        }
        Multiply();
        for (int done = RoundItems(); done < inputs_; done += RoundItems()) {
            LoadWeights(first + done);
            LoadInputs(first + done);
            Multiply();
        }
        ShareSums();
        WriteOutput();
    }

private:
    static constexpr int kItems = math::kVectorItems<T>;
    static constexpr int kHeld = HeldVectors(kRowFragments, !std::is_same_v<Input, T>);
    static constexpr int kStride = kRowLanes * kItems;  // from one of a lane's vectors to its next
    static constexpr int kWarpItems = kHeld * kStride;
    static constexpr int kThreadOutputs = kColumns * kRows / (kLeastSplitWarps * kWarpSize);
    static constexpr int kInputVectors = sizeof(Input) / sizeof(T);
    // The inputs that meet one vector of weights.
    using InputPack = std::conditional_t<std::is_same_v<Input, float>, math::Pack<float, kItems>, uint4>;

    [[nodiscard]] __device__ static int Warps() { return static_cast<int>(blockDim.x / kWarpSize); }
    [[nodiscard]] __device__ static int RoundItems() { return Warps() * kWarpItems; }
    [[nodiscard]] __device__ static int LaneRow() { return LaneId() / kRowLanes; }
    [[nodiscard]] __device__ int OutputColumns() const { return isGated_ ? kColumns / 2 : kColumns; }

    // Past the last row or column, a tile repeats it, and does not write what it finds.
    [[nodiscard]] __device__ std::int64_t RowAt(int row) const {
        return min(std::int64_t{firstRow_} + row, a_.output.outer - 1);
    }
    [[nodiscard]] __device__ int ColumnAt(int column) const {
        return min(firstColumn_ + column, part_->columns - 1);
    }
    [[nodiscard]] __device__ const T* WeightsOf(int column) const {
        const bool isOfGate = column >= OutputColumns();
        const ColumnRange& range = isOfGate ? a_.gate : *part_;
        return static_cast<const T*>(range.weights) +
               ColumnAt(isOfGate ? column - kColumns / 2 : column) * range.pitch;
    }

    // The thread writes this column, in the rows OutputRow(0), OutputRow(1), ...
    [[nodiscard]] __device__ int OutputColumn() const { return threadIdx.x & (OutputColumns() - 1); }
    [[nodiscard]] __device__ int OutputRow(int i) const {
        const unsigned place = threadIdx.x + i * blockDim.x;
        return isGated_ ? place / (kColumns / 2) : place / kColumns;
    }

    __device__ void LoadWeights(int first) {
#pragma unroll
        for (int i = 0; i < 2 * kColumnFragments; ++i) {
            const T* const row = WeightsOf(i * kFragmentColumns / 2 + LaneRow());
#pragma unroll
            for (int held = 0; held < kHeld; ++held) {
                const int item = first + held * kStride;
                weights_[i][held] =
                    item < inputs_ ? core::LoadSettled(reinterpret_cast<const uint4*>(row + item)) : uint4{};
            }
        }
    }

    __device__ void PrefetchLaterWeights() const {
        constexpr int kLineItems = 128 / sizeof(T);
        const T* const row = WeightsOf(threadIdx.x % kColumns);
        for (int item = RoundItems() + threadIdx.x / kColumns * kLineItems; item < inputs_;
             item += blockDim.x / kColumns * kLineItems)
            PrefetchToL2(row + item);
    }

    // The biases, and the norm's gains and shifts.
    __device__ void LoadVectors() {
        const int column = ColumnAt(OutputColumn());
        bias_ = part_->bias.data != nullptr ? core::SettledFloatAt(part_->bias, column) : 0;
        gateBias_ = isGated_ && a_.gate.bias.data != nullptr ? core::SettledFloatAt(a_.gate.bias, column) : 0;
        if (!std::is_same_v<Input, float> || !a_.hasNorm) return;
        const norm::Norm& norm = a_.norm;
        float gains[kWarpItems / kWarpSize];
        float shifts[kWarpItems / kWarpSize];
#pragma unroll
        for (int i = 0; i < kWarpItems / kWarpSize; ++i) {
            const int item = min(static_cast<int>(threadIdx.x + i * blockDim.x), inputs_ - 1);
            gains[i] = norm.gain.data != nullptr ? core::SettledFloatAt(norm.gain, item) : 1;
            shifts[i] = norm.shift.data != nullptr ? core::SettledFloatAt(norm.shift, item) : 0;
        }
#pragma unroll
        for (int i = 0; i < kWarpItems / kWarpSize; ++i) {
            a_.gains.Data()[threadIdx.x + i * blockDim.x] = gains[i] + norm.gainOffset;
            a_.shifts.Data()[threadIdx.x + i * blockDim.x] = shifts[i];
        }
    }

    __device__ void LoadInputs(int first) {
#pragma unroll
        for (int i = 0; i < kRowFragments; ++i) {
            const Input* const row = a_.input(RowAt(i * kFragmentRows + LaneRow())).template Address<Input>();
#pragma unroll
            for (int held = 0; held < kHeld; ++held) {
                const int item = first + held * kStride;
                uint4 vectors[kInputVectors] = {};
#pragma unroll
                for (int v = 0; v < kInputVectors; ++v) {
                    if (item < inputs_) vectors[v] = __ldca(reinterpret_cast<const uint4*>(row + item) + v);
                }
                rows_[i][held] = math::BitCast<InputPack>(vectors);
            }
        }
    }

    __device__ void LoadResidual() {
        if (!a_.residual.IsPresent()) return;
        const int column = part_->firstColumn + ColumnAt(OutputColumn());
        const auto load = [&](const auto& itemOf) {
#pragma unroll
            for (int i = 0; i < kThreadOutputs; ++i) {
                if (OutputRow(i) < kRows) residuals_[i] = itemOf(a_.residual(RowAt(OutputRow(i))));
            }
        };
        // A conversion would have to wait for its load, which in float32 goes on beside the product.
        if (a_.residual.type == X_FLOAT)
            return load([&](const core::Row& row) { return row.At<float>(column); });
        load([&](const core::Row& row) { return core::FloatAt(row, column); });
    }

    // Sums of the items and of their squares would cancel where the mean is large. So they are taken of each
    // item's distance from the row's first.
    __device__ void Normalise(int first) {
        const bool isRms = a_.norm.kind == NormKind::Rms;
        float pivots[kRowFragments];
#pragma unroll
        for (int i = 0; i < kRowFragments; ++i) {
            pivots[i] = isRms ? 0 : a_.input(RowAt(i * kFragmentRows + LaneRow())).template At<float>();
            const float2 own = MomentsOf(rows_[i], first, pivots[i]);
            if (LaneId() % kRowLanes == 0)
                a_.moments.Data()[WarpId() * kRows + i * kFragmentRows + LaneRow()] = own;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < kRowFragments; ++i) {
            const int row = i * kFragmentRows + LaneRow();
            float2 all = {};
#pragma unroll
            for (int warp = 0; warp < kMostSplitWarps; warp += kRowLanes) {
                const int own = warp + LaneId() % kRowLanes;
                const float2 some = own < Warps() ? a_.moments.Data()[own * kRows + row] : float2{};
                all = {all.x + some.x, all.y + some.y};
            }
            all = AddAlongRow(all);
            const float share = __frcp_rn(static_cast<float>(inputs_));
            const float offset = isRms ? 0 : all.x * share;
            const float variance = all.y * share - offset * offset;
            Rescale(rows_[i], first, row, pivots[i] + offset,
                    rsqrtf((variance < 0 ? 0 : variance) + a_.norm.epsilon));
        }
    }

    [[nodiscard]] __device__ static float2 AddAlongRow(float2 pair) {
#pragma unroll
        for (int distance = 1; distance < kRowLanes; distance *= 2) {
            pair.x += __shfl_xor_sync(kFullWarp, pair.x, distance);
            pair.y += __shfl_xor_sync(kFullWarp, pair.y, distance);
        }
        return pair;
    }

    [[nodiscard]] __device__ float2 MomentsOf(const InputPack (&packs)[kHeld], int first, float pivot) const {
        float2 moments = {};
#pragma unroll
        for (int held = 0; held < kHeld; ++held) {
            float2 own = {};
#pragma unroll
            for (const float item : packs[held].items)
                own = {own.x + (item - pivot), fmaf(item - pivot, item - pivot, own.y)};
            if (first + held * kStride < inputs_) moments = {moments.x + own.x, moments.y + own.y};
        }
        return AddAlongRow(moments);
    }

    __device__ void Rescale(InputPack (&packs)[kHeld], int first, int row, float mean, float scale) const {
#pragma unroll
        for (int held = 0; held < kHeld; ++held) {
            const int item = first + held * kStride;
            if (item >= inputs_) continue;
#pragma unroll
            for (int v = 0; v < kItems; v += 4) {
                const float4 gain = *reinterpret_cast<const float4*>(a_.gains.Data() + item + v);
                const float4 shift = *reinterpret_cast<const float4*>(a_.shifts.Data() + item + v);
                float* const x = packs[held].items + v;
                x[0] = fmaf((x[0] - mean) * scale, gain.x, shift.x);
                x[1] = fmaf((x[1] - mean) * scale, gain.y, shift.y);
                x[2] = fmaf((x[2] - mean) * scale, gain.z, shift.z);
                x[3] = fmaf((x[3] - mean) * scale, gain.w, shift.w);
                if (writesNormalised_ && firstRow_ + row < a_.output.outer)
                    *reinterpret_cast<float4*>(
                        a_.normalised(firstRow_ + row).template Address<float>(item + v)) = {x[0], x[1], x[2],
                                                                                             x[3]};
            }
        }
    }

    __device__ void Multiply() {
#pragma unroll
        for (int held = 0; held < kHeld; ++held) {
#pragma unroll
            for (int row = 0; row < kRowFragments; ++row) {
                uint4 input;
                if constexpr (std::is_same_v<Input, float>) {
                    input = math::BitCast<uint4>(math::NarrowPack<T>(rows_[row][held]));
                } else {
                    input = rows_[row][held];
                }
#pragma unroll
                for (int column = 0; column < kColumnFragments; ++column)
                    sums_[column][row].Add(weights_[2 * column][held], weights_[2 * column + 1][held], input);
            }
        }
    }

    __device__ void ShareSums() const {
        float* const own =
            a_.sums.Data() + (WarpId() * kRows + LaneId() % kRowLanes * 2) * kSumsPitch + LaneRow();
#pragma unroll
        for (int column = 0; column < kColumnFragments; ++column) {
#pragma unroll
            for (int row = 0; row < kRowFragments; ++row) {
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    own[(row * kFragmentRows + i % 2) * kSumsPitch + column * kFragmentColumns +
                        i / 2 * kFragmentColumns / 2] = sums_[column][row].Get(i);
                }
            }
        }
        __syncthreads();
    }

    // The warps' shares add up in a fixed order, so a run repeats exactly.
    [[nodiscard]] __device__ float SumAt(int row, int column) const {
        const float* shares = a_.sums.Data() + row * kSumsPitch + column;
        float sum = 0;
#pragma unroll 1
        for (int warp = 0; warp < Warps();
             warp += kLeastSplitWarps, shares += kLeastSplitWarps * kRows * kSumsPitch) {
#pragma unroll
            for (int i = 0; i < kLeastSplitWarps; ++i) sum += shares[i * kRows * kSumsPitch];
        }
        return sum;
    }

    __device__ void WriteOutput() const {
        const int column = OutputColumn();
        if (firstColumn_ + column >= part_->columns) return;
#pragma unroll
        for (int i = 0; i < kThreadOutputs; ++i) {
            const int row = OutputRow(i);
            if (row >= kRows || firstRow_ + row >= a_.output.outer) return;
            const float sum = fmaf(SumAt(row, column), a_.scale, bias_);
            const float gate = isGated_ ? fmaf(SumAt(row, column + kColumns / 2), a_.scale, gateBias_) : sum;
            const float value = Activate(a_.activation, gate) * (isGated_ ? sum : 1) + residuals_[i];
            core::SetFloat(a_.output(firstRow_ + row), part_->firstColumn + firstColumn_ + column, value);
        }
    }

    const FewRowsArguments& a_;
    const ColumnRange* part_;
    int firstRow_;
    int firstColumn_;  // in the part
    int inputs_;
    bool isGated_;
    bool writesNormalised_;

    uint4 weights_[2 * kColumnFragments][kHeld];
    InputPack rows_[kRowFragments][kHeld];
    FragmentSums<T> sums_[kColumnFragments][kRowFragments];
    float bias_, gateBias_;
    float residuals_[kThreadOutputs] = {};
};

template <class T, class Input, int kColumnFragments, int kRowFragments>
__global__ void __launch_bounds__(kMostSplitWarps* kWarpSize)
    FewRowsKernel(const __grid_constant__ FewRowsArguments arguments) {
    AdmitNextKernel();
    PrefetchArgument(arguments);
    FewRowsMultiplier<T, Input, kColumnFragments, kRowFragments>(arguments).Run();
}

}  // namespace kbest::dense
