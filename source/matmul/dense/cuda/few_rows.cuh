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
#include "core/math/lanes.cuh"
#include "core/settled.cuh"
#include "matmul/dense/cuda/activate.cuh"
#include "matmul/dense/cuda/columns.cuh"
#include "matmul/dense/cuda/deferred_norm.cuh"
#include "matmul/dense/cuda/fragments.cuh"
#include "matmul/dense/cuda/kernels.h"

namespace kbest::dense {

inline constexpr int kLeastSplitWarps = 4;
inline constexpr int kMostSplitWarps = 16;
inline constexpr int kMomentsPitch = kMostSplitWarps + 2;  // so that the rows fall in different banks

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
    SharedArray<float2> moments;  // [rows, kMomentsPitch]
    SharedArray<Quad> vectors;    // each quad of gains, and then its shifts
};

// T is the weights' type, and Input is T or float.
template <class T, class Input, int kColumnFragments, int kRowFragments>
class FewRowsMultiplier {
public:
    static constexpr int kColumns = kColumnFragments * kFragmentColumns;
    static constexpr int kRows = kRowFragments * kFragmentRows;
    static constexpr int kSumsPitch = kColumns + 4;  // so that a fragment's stores fall in different banks

    __device__ explicit FewRowsMultiplier(const FewRowsArguments& arguments)
        : a_(arguments), tile_(TileOf(arguments, blockIdx.x, kRows, kColumns)) {
        first_ = WarpId() * kWarpItems + LaneId() % kRowLanes * kItems;
        isGated_ = kColumnFragments > 1 && a_.gate.weights != nullptr;
    }

    __device__ void Run() {
        if (!a_.isConstant) AwaitEarlierKernels();
        LoadWeights(0);
        PrefetchLaterWeights();
        LoadVectors();
        PlanInputs();
        PlanOutput();
        Moments moments(a_, tile_.firstRow + RowsIn(threadIdx.x),
                        kMayDefer && RowsIn(threadIdx.x) < tile_.rows);
        core::AwaitWhenReady();
        LoadInputs(0);
        const Pivots pivots = LoadPivots();
        if (kMayDefer) moments.Load();
        LoadResidual();
        if constexpr (std::is_same_v<Input, float>) {
            if (form_.hasNorm) Normalise(pivots);
        }
        Multiply();
        if (form_.hasMoreRounds) MultiplyRest();
        ShareSums();
        const RowNorm norm = kMayDefer && form_.appliesNorm ? moments.Finish() : RowNorm{};
        __syncthreads();
        WriteOutput(norm);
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

    static constexpr int kWarpSumsBytes = kRows * kSumsPitch * sizeof(float);

    static constexpr bool kMayDefer = kRowFragments == 1 && !std::is_same_v<Input, float>;
    using Moments = MomentReader<kMomentLanes, 4>;
    using Pivots = math::Pack<float, kRowFragments>;

    // What the block decides by after the wait, in one register.
    struct Form {
        unsigned warps : 5;
        unsigned activation : 4;
        unsigned outputType : 8;
        unsigned residualType : 8;
        unsigned hasNorm : 1;
        unsigned isCentred : 1;
        unsigned isGated : 1;
        unsigned hasMoreRounds : 1;
        unsigned appliesNorm : 1;
        unsigned isNormOnResidual : 1;
        unsigned leavesNorm : 1;
    };

    [[nodiscard]] __device__ static int RoundItems() {
        return static_cast<int>(blockDim.x / kWarpSize) * kWarpItems;
    }
    [[nodiscard]] __device__ static int LaneRow() { return LaneId() / kRowLanes; }
    [[nodiscard]] __device__ int Inputs() const { return static_cast<int>(a_.input.length); }

    // Past the last row or column, a tile repeats it, and does not write what it finds.
    [[nodiscard]] __device__ std::int64_t RowAt(int row) const {
        return tile_.firstRow + min(row, tile_.rows - 1);
    }
    [[nodiscard]] __device__ int ColumnAt(int column) const {
        return min(tile_.firstColumn + column, tile_.part->columns - 1);
    }
    [[nodiscard]] __device__ const T* WeightsOf(int column) const {
        const bool isOfGate = isGated_ && column >= kColumns / 2;
        const ColumnRange& range = isOfGate ? a_.gate : *tile_.part;
        return static_cast<const T*>(range.weights) +
               ColumnAt(isOfGate ? column - kColumns / 2 : column) * range.pitch;
    }

    // The thread writes one column, in one row or several.
    [[nodiscard]] __device__ int OutputColumn() const { return threadIdx.x & (tile_.columns - 1); }
    [[nodiscard]] __device__ int RowsIn(unsigned threads) const {
        return isGated_ ? threads / (kColumns / 2) : threads / kColumns;
    }

    // The block has `done` of each row's items behind it.
    __device__ void LoadWeights(int done) {
#pragma unroll
        for (int i = 0; i < 2 * kColumnFragments; ++i) {
            const T* const row = WeightsOf(i * kFragmentColumns / 2 + LaneRow());
#pragma unroll
            for (int held = 0; held < kHeld; ++held) {
                const int item = done + first_ + held * kStride;
                weights_[i][held] = item < Inputs()
                                        ? core::StreamSettled(reinterpret_cast<const uint4*>(row + item))
                                        : uint4{};
            }
        }
    }

    __device__ void PrefetchLaterWeights() const {
        constexpr int kLineItems = 128 / sizeof(T);
        const T* const row = WeightsOf(threadIdx.x % kColumns);
        for (int item = RoundItems() + threadIdx.x / kColumns * kLineItems; item < Inputs();
             item += blockDim.x / kColumns * kLineItems)
            PrefetchToL2(row + item);
    }

    __device__ void LoadVectors() {
        const int column = ColumnAt(OutputColumn());
        const ColumnConstants own(a_, *tile_.part, column);
        const ColumnConstants gate = isGated_ ? ColumnConstants(a_, a_.gate, column) : ColumnConstants{};
        if constexpr (std::is_same_v<Input, float>) {
            if (a_.hasNorm) LoadNormVectors();
        }
        bias_ = own.Shift(*tile_.part);
        gateBias_ = gate.Shift(a_.gate);
        slope_ = own.Slope(a_);
        nextGain_ = own.NextGain(a_);
    }

    // Past the row's end, the gains and shifts keep the inputs at zero.
    __device__ void LoadNormVectors() const {
        const norm::Norm& norm = a_.norm;
        unsigned gains[kWarpItems / kWarpSize];
        unsigned shifts[kWarpItems / kWarpSize];
#pragma unroll
        for (int i = 0; i < kWarpItems / kWarpSize; ++i) {
            const int item = min(static_cast<int>(threadIdx.x + i * blockDim.x), Inputs() - 1);
            gains[i] = core::SettledBitsAt(norm.gain, item);
            shifts[i] = core::SettledBitsAt(norm.shift, item);
        }
#pragma unroll
        for (int i = 0; i < kWarpItems / kWarpSize; ++i) {
            const int item = threadIdx.x + i * blockDim.x;
            const float gain = norm.gain.data != nullptr ? math::WidenBits(norm.gain.type, gains[i]) : 1;
            a_.vectors.Data()[item / 4 * 2].items[item % 4] = item < Inputs() ? gain + norm.gainOffset : 0;
            a_.vectors.Data()[item / 4 * 2 + 1].items[item % 4] =
                item < Inputs() ? math::WidenBits(norm.shift.type, shifts[i]) : 0;
        }
    }

    __device__ void PlanInputs() {
        form_ = core::HeldAlike(Form{blockDim.x / kWarpSize, static_cast<unsigned>(a_.activation),
                                     static_cast<unsigned>(a_.output.type),
                                     static_cast<unsigned>(a_.residual.type), a_.hasNorm,
                                     a_.norm.kind != NormKind::Rms, isGated_, RoundItems() < Inputs(),
                                     a_.applied.IsPresent(), a_.isNormOnResidual, a_.next.IsPresent()});
        itemsLeft_ = core::Held(Inputs() - first_);
#pragma unroll
        for (int i = 0; i < kRowFragments; ++i)
            inputs_[i] =
                core::Held(a_.input(RowAt(i * kFragmentRows + LaneRow())).template Address<Input>(first_));
        if constexpr (std::is_same_v<Input, float>) {
            const bool copies = a_.ColumnTile(blockIdx.x) == 0 && a_.normalised.IsPresent();
#pragma unroll
            for (int i = 0; i < kRowFragments; ++i) {
                const int row = i * kFragmentRows + LaneRow();
                copies_[i] = core::Held(copies && row < tile_.rows
                                            ? a_.normalised(RowAt(row)).template Address<float>(first_)
                                            : nullptr);
            }
            first_ = core::Held(first_);
            moments_ = core::Held(core::SharedAddress(a_.moments.Data() + LaneRow() * kMomentsPitch));
            vectors_ = core::Held(core::SharedAddress(a_.vectors.Data() + first_ / 2));
            share_ = core::HeldAlike(1.0F / static_cast<float>(Inputs()));
            epsilon_ = core::HeldAlike(a_.norm.epsilon);
            // The moments of warps that the block lacks are zero. No thread clears what another will write.
            for (int i = threadIdx.x; a_.hasNorm && i < kRows * kMomentsPitch; i += blockDim.x) {
                if (i % kMomentsPitch >= form_.warps) a_.moments.Data()[i] = {};
            }
        }
    }

    __device__ void PlanOutput() {
        const int row = RowsIn(threadIdx.x);
        const int rowStep = RowsIn(blockDim.x);
        const int column = tile_.firstColumn + OutputColumn();
        const bool writes = row < tile_.rows && column < tile_.part->columns;
        outputs_ =
            core::Held(writes ? (kThreadOutputs > 1 ? math::CeilDiv(tile_.rows - row, rowStep) : 1) : 0);
        target_ = RowWalker::Of(a_.output, tile_.firstRow + row, tile_.part->firstColumn + column, rowStep);
        residual_ =
            RowWalker::Of(a_.residual, tile_.firstRow + row, tile_.part->firstColumn + column, rowStep);
        ownSums_ = core::Held(core::SharedAddress(
            a_.sums.Data() + (WarpId() * kRows + LaneId() % kRowLanes * 2) * kSumsPitch + LaneRow()));
        outputSums_ = core::Held(core::SharedAddress(a_.sums.Data() + row * kSumsPitch + OutputColumn()));
        sumsStep_ = core::HeldAlike(rowStep * kSumsPitch * 4);
        scale_ = core::HeldAlike(a_.scale);
        if (!kMayDefer) return;
        gained_ = RowWalker::Of(a_.gained, tile_.firstRow + row, column, 0).place;
        std::byte* const moments =
            RowWalker::Of(a_.next.moments, tile_.firstRow + row, column / kMomentLanes * 2, 0).place;
        nextMoments_ =
            core::Held(writes && column % kMomentLanes == 0 ? reinterpret_cast<float2*>(moments) : nullptr);
    }

    __device__ void LoadInputs(int done) {
#pragma unroll
        for (int i = 0; i < kRowFragments; ++i) {
#pragma unroll
            for (int held = 0; held < kHeld; ++held) {
                const int item = done + held * kStride;
                uint4 vectors[kInputVectors] = {};
#pragma unroll
                for (int v = 0; v < kInputVectors; ++v) {
                    if (item < itemsLeft_)
                        vectors[v] = __ldca(reinterpret_cast<const uint4*>(inputs_[i] + item) + v);
                }
                rows_[i][held] = math::BitCast<InputPack>(vectors);
            }
        }
    }

    // A conversion would have to wait for its load, so a residual of 16 bits stays as it is for now.
    __device__ void LoadResidual() {
        if (!residual_.IsPresent()) return;
#pragma unroll
        for (int i = 0; i < kThreadOutputs; ++i, residual_.Advance()) {
            if (i < outputs_ && form_.residualType == X_FLOAT)
                residuals_[i] = core::LoadGlobal(residual_.As<unsigned>());
            if (i < outputs_ && form_.residualType != X_FLOAT)
                residuals_[i] = core::LoadGlobal(residual_.As<std::uint16_t>());
        }
    }

    // Sums of the items and of their squares would cancel where the mean is large. So each item first becomes
    // its distance from a pivot, the row's first.
    [[nodiscard]] __device__ Pivots LoadPivots() const {
        Pivots pivots = {};
        if constexpr (std::is_same_v<Input, float>) {
#pragma unroll
            for (int i = 0; i < kRowFragments; ++i)
                pivots.items[i] = form_.isCentred ? __ldca(inputs_[i] - first_) : 0;
        }
        return pivots;
    }

    __device__ void Normalise(const Pivots& pivots) {
        constexpr int kFragmentBytes = kFragmentRows * kMomentsPitch * sizeof(float2);
#pragma unroll
        for (int i = 0; i < kRowFragments; ++i) {
            const float2 own = MomentsOf(rows_[i], pivots.items[i]);
            if (first_ % (kRowLanes * kItems) == 0)
                core::StoreShared(moments_ + i * kFragmentBytes + first_ / kWarpItems * sizeof(float2), own);
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < kRowFragments; ++i) {
            float2 all = {};
#pragma unroll
            for (int warp = 0; warp < kMostSplitWarps; warp += 2) {
                const auto two =
                    core::LoadShared<float4>(moments_ + i * kFragmentBytes + warp * sizeof(float2));
                all = {all.x + (two.x + two.z), all.y + (two.y + two.w)};
            }
            const float mean = form_.isCentred ? all.x * share_ : 0;
            const float variance = all.y * share_ - mean * mean;
            const float scale = rsqrtf((variance < 0 ? 0 : variance) + epsilon_);
            Rescale(rows_[i], copies_[i], scale, -mean * scale);
        }
    }

    [[nodiscard]] __device__ float2 MomentsOf(InputPack (&packs)[kHeld], float pivot) const {
        float2 moments = {};
#pragma unroll
        for (int held = 0; held < kHeld; ++held) {
            float2 own = {};
            const float ownPivot = held * kStride < itemsLeft_ ? pivot : 0;  // zeros past the end stay zeros
#pragma unroll
            for (float& x : packs[held].items) x -= ownPivot, own = {own.x + x, fmaf(x, x, own.y)};
            moments = {moments.x + own.x, moments.y + own.y};
        }
        return {math::SumOfLanes<kRowLanes>(moments.x), math::SumOfLanes<kRowLanes>(moments.y)};
    }

    __device__ void Rescale(InputPack (&packs)[kHeld], float* copy, float scale, float offset) const {
#pragma unroll
        for (int held = 0; held < kHeld; ++held) {
            const bool isInRow = held * kStride < itemsLeft_;
#pragma unroll
            for (int v = 0; v < kItems; v += 4) {
                const int item = held * kStride + v;
                const auto gain = core::LoadShared<Quad>(vectors_ + item / 2 * sizeof(Quad));
                const auto shift = core::LoadShared<Quad>(vectors_ + (item / 2 + 1) * sizeof(Quad));
                float* const x = packs[held].items + v;
#pragma unroll
                for (int i = 0; i < 4; ++i)
                    x[i] = fmaf(fmaf(x[i], scale, offset), gain.items[i], shift.items[i]);
                if (isInRow && copy != nullptr)
                    core::StoreGlobal(reinterpret_cast<Quad*>(copy + item), {x[0], x[1], x[2], x[3]});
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

    __device__ void MultiplyRest() {
        for (int done = RoundItems(); done < Inputs(); done += RoundItems()) {
            LoadWeights(done);
            LoadInputs(done);
            Multiply();
        }
    }

    __device__ void ShareSums() const {
#pragma unroll
        for (int column = 0; column < kColumnFragments; ++column) {
#pragma unroll
            for (int row = 0; row < kRowFragments; ++row) {
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const int place = (row * kFragmentRows + i % 2) * kSumsPitch + column * kFragmentColumns +
                                      i / 2 * kFragmentColumns / 2;
                    core::StoreShared(ownSums_ + place * sizeof(float), sums_[column][row].Get(i));
                }
            }
        }
    }

    // The warps' shares add up in a fixed order, so a run repeats exactly.
    [[nodiscard]] __device__ float SumAt(unsigned address) const {
        float sums[kLeastSplitWarps] = {};
#pragma unroll
        for (int warp = 0; warp < kMostSplitWarps; ++warp) {
            const bool exists =
                warp < kLeastSplitWarps || warp / kLeastSplitWarps * kLeastSplitWarps < form_.warps;
            if (exists)
                sums[warp % kLeastSplitWarps] += core::LoadShared<float>(address + warp * kWarpSumsBytes);
        }
        return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }

    __device__ void WriteOutput(const RowNorm& norm) {
        const bool isOnResidual = kMayDefer && form_.isNormOnResidual;
        const float scale = isOnResidual ? scale_ : scale_ * norm.scale;
        const float bias = kMayDefer ? fmaf(norm.offset, slope_, bias_) : bias_;
        const float residualScale = isOnResidual ? norm.scale * slope_ : 1;
        float2 moments[1] = {};
        const bool isGated = kColumnFragments > 1 && form_.isGated;
#pragma unroll
        for (int i = 0; i < kThreadOutputs; ++i, target_.Advance()) {
            if (i >= outputs_) break;
            const unsigned sums = outputSums_ + i * sumsStep_;
            const float sum = fmaf(SumAt(sums), scale, bias);
            const float gate =
                isGated ? fmaf(SumAt(sums + kColumns / 2 * sizeof(float)), scale, gateBias_) : sum;
            const float value =
                Activate(static_cast<Activation>(form_.activation), gate) * (isGated ? sum : 1) +
                math::WidenBits(static_cast<TENSOR_DATA_TYPE>(form_.residualType), residuals_[i]) *
                    residualScale;
            const std::uint16_t narrow = form_.outputType == X_FLOAT16 ? math::Narrow<Float16>(value).bits
                                                                       : math::Narrow<BFloat16>(value).bits;
            if (form_.outputType == X_FLOAT) core::StoreGlobal(target_.As<float>(), value);
            if (form_.outputType != X_FLOAT) core::StoreGlobal(target_.As<std::uint16_t>(), narrow);
            if (kMayDefer && gained_ != nullptr)
                core::StoreGlobal(reinterpret_cast<T*>(gained_), math::Narrow<T>(value * nextGain_));
            moments[0] = {value, value * value};
        }
        if (!kMayDefer || !form_.leavesNorm) return;
        const float2 all = AddMoments(moments);
        if (nextMoments_ != nullptr) core::StoreGlobal(nextMoments_, all);
    }

    const FewRowsArguments& a_;
    Tile tile_;
    bool isGated_;
    Form form_;
    float scale_;

    int first_;      // the lane's first item in a row
    int itemsLeft_;  // from there on
    const Input* inputs_[kRowFragments];
    float* copies_[kRowFragments];  // null unless the lane writes normalised rows
    unsigned moments_, vectors_;
    float share_, epsilon_;

    int outputs_;  // that the thread writes
    RowWalker target_, residual_;
    std::byte* gained_;
    float2* nextMoments_;
    unsigned ownSums_, outputSums_, sumsStep_;

    uint4 weights_[2 * kColumnFragments][kHeld];
    InputPack rows_[kRowFragments][kHeld];
    FragmentSums<T> sums_[kColumnFragments][kRowFragments];
    float bias_, gateBias_, slope_, nextGain_;
    unsigned residuals_[kThreadOutputs] = {};
};

template <class T, class Input, int kColumnFragments, int kRowFragments>
__global__ void __launch_bounds__(kMostSplitWarps* kWarpSize)
    FewRowsKernel(const __grid_constant__ FewRowsArguments arguments) {
    AdmitNextKernel();
    FewRowsMultiplier<T, Input, kColumnFragments, kRowFragments>(arguments).Run();
}

}  // namespace kbest::dense
