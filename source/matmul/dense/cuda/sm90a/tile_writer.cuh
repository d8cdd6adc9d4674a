// From a tile's sums to its output. The sums pass through shared memory, so that each thread gets quads of
// neighbouring columns, and the blocks of a cluster can add up their shares.
#pragma once

#include "core/held.cuh"
#include "core/settled.cuh"
#include "matmul/dense/cuda/activate.cuh"
#include "matmul/dense/cuda/deferred_norm.cuh"
#include "matmul/dense/cuda/sm90a/wgmma.cuh"
#include "select/cuda/cluster.cuh"

namespace kbest::dense {

using select::Cluster;

inline constexpr int kTileThreads = 256;  // that write a tile's output
inline constexpr int kSumsPadding = 4;    // so that a warp's sums fall in different banks

// The whole block makes each call. A thread has the same quad in several rows, and a cluster's blocks take
// the rows in turns.
template <class T, int kRows, int kPanels>
class TileWriter {
public:
    // Before the wait. The sums will lie at `sums`, as [rows, kPitch], and each row's RowNorm at `norms`.
    __device__ TileWriter(const Tiling& t, const Tile& tile, unsigned sums, unsigned norms)
        : t_(t),
          tile_(tile),
          sums_(sums),
          norms_(norms),
          moments_(t, tile.firstRow + threadIdx.x / kRowLanes, threadIdx.x / kRowLanes < tile.rows) {
        const bool isGated = kPanels > 1 && t.gate.weights != nullptr;
        const bool writesNorm = threadIdx.x % kRowLanes == 0 && threadIdx.x < kTileThreads;
        form_ = core::HeldAlike(Form{Cluster::Size(), static_cast<unsigned>(t.activation), isGated,
                                     t.output.type == X_FLOAT, t.applied.IsPresent(), t.isNormOnResidual,
                                     t.next.IsPresent()});
        ownSums_ = core::Held(sums + (LaneId() % 4 * 2 * kPitch + 16 * WarpId() + LaneId() / 4) * 4);
        ownNorm_ = core::Held(writesNorm ? norms + threadIdx.x / kRowLanes * kNormBytes : 0);
        LoadConstants(isGated);
        if (kHasSpareRegisters) PlanQuads();
    }

    // After the wait, so that the first residuals arrive during the products.
    __device__ void Start() {
        if (form_.appliesNorm) moments_.Load();
        if (kHasSpareRegisters) LoadResidual();
        if (!form_.appliesNorm) return;
        const RowNorm norm = moments_.Finish();
        if (ownNorm_ != 0) core::StoreShared(ownNorm_, norm);
    }

    __device__ void Share(const float (&sums)[kRows / 2], bool hasSums) {
        if (hasSums) {
#pragma unroll
            for (int i = 0; i < kRows / 2; ++i)
                core::StoreShared(ownSums_ + ((i / 4 * 8 + i % 2) * kPitch + i / 2 % 2 * 8) * 4, sums[i]);
        }
        if (!kHasSpareRegisters) {
            PlanQuads();
            LoadResidual();
        }
        form_.splits == 1 ? __syncthreads() : Cluster::Sync();
    }

    __device__ void Write() {
#pragma unroll 1
        while (__any_sync(kFullWarp, quads_ > 0)) {
            RowNorm norms[kBatch];
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
                if (form_.appliesNorm && i < quads_)
                    norms[i] = core::LoadShared<RowNorm>(norms_ + i * rowStep_ * kNormBytes);
            }
            Batch batch = Activated(norms);
            if (residual_.IsPresent()) AddResidual(norms, batch);
            form_.isFloat ? Store<float>(batch) : Store<T>(batch);
            if (form_.leavesNorm) LeaveNorm(batch);
            quads_ -= kBatch;
            if (kQuads <= kBatch) break;
            sums_ += kBatch * rowStep_ * kPitchBytes;
            norms_ += kBatch * rowStep_ * kNormBytes;
            LoadResidual();
        }
        if (form_.splits == 1) return;
        // No block leaves while another may read its sums.
        __syncwarp();
        Cluster::Arrive();
        Cluster::Wait();
    }

private:
    static constexpr int kRowLanes = kTileThreads / kRows;  // that find a row's norm
    static constexpr int kPitch = kPanels * kPanelColumns + kSumsPadding;
    static constexpr unsigned kPitchBytes = kPitch * sizeof(float);
    static constexpr unsigned kNormBytes = sizeof(RowNorm);
    static constexpr int kQuads = math::CeilDiv(kRows * kPanels * kPanelColumns / kQuadItems, kTileThreads);
    static constexpr int kBatch = kQuads < 4 ? kQuads : 4;
    static constexpr int kRanksAtOnce = kBatch > 2 ? 1 : 2;
    static constexpr int kBatchItems = kBatch * kQuadItems;
    static constexpr bool kHasSpareRegisters = kRows * kPanels < kMostTileRows;

    struct Batch {
        float items[kBatchItems];
    };
    struct Form {
        unsigned splits : 8;
        unsigned activation : 8;
        unsigned isGated : 1;
        unsigned isFloat : 1;
        unsigned appliesNorm : 1;
        unsigned isNormOnResidual : 1;
        unsigned leavesNorm : 1;
    };

    [[nodiscard]] __device__ int TileColumn() const { return threadIdx.x * kQuadItems & (tile_.columns - 1); }

    // The quad of a batch whose moments the lane ends with.
    [[nodiscard]] __device__ static int MomentsQuad() {
        return LaneId() % kMomentLanes / (kMomentLanes / kBatch);
    }

    __device__ void LoadConstants(bool isGated) {
        const ColumnRange& activated = isGated ? t_.gate : *tile_.part;
        ColumnConstants own[kQuadItems];
        ColumnConstants factors[kQuadItems] = {};
#pragma unroll
        for (int i = 0; i < kQuadItems; ++i) {
            const int column = min(tile_.firstColumn + TileColumn() + i, tile_.part->columns - 1);
            own[i] = ColumnConstants(t_, activated, column);
            if (isGated) factors[i] = ColumnConstants(t_, *tile_.part, column);
        }
#pragma unroll
        for (int i = 0; i < kQuadItems; ++i) {
            bias_.items[i] = own[i].Shift(activated);
            slope_.items[i] = own[i].Slope(t_);
            extra_.items[i] = isGated ? factors[i].Shift(*tile_.part) : own[i].NextGain(t_);
        }
    }

    __device__ void PlanQuads() {
        const int rowShift = tile_.columns == kPanelColumns ? 4 : 5;  // for the threads of a row
        const int row = (threadIdx.x >> rowShift << Cluster::SizeShift()) + Cluster::Rank();
        const int rowStep = kTileThreads >> rowShift << Cluster::SizeShift();
        const int column = tile_.firstColumn + TileColumn();
        const auto walk = [&](const core::Table& table, std::int64_t first) {
            return RowWalker::Of(table, tile_.firstRow + row, first, rowStep);
        };
        items_ = core::Held(threadIdx.x < kTileThreads ? tile_.part->columns - column : 0);
        quads_ = core::Held(items_ > 0 ? (tile_.rows - row + rowStep - 1) >> (__ffs(rowStep) - 1) : 0);
        scale_ = core::HeldAlike(t_.scale);
        rowStep_ = core::HeldAlike(rowStep);
        sums_ = core::Held(sums_ + row * kPitchBytes + TileColumn() * 4);
        norms_ = core::Held(norms_ + row * kNormBytes);
        target_ = walk(t_.output, tile_.part->firstColumn + column);
        residual_ = walk(t_.residual, tile_.part->firstColumn + column);
        gained_ = walk(t_.gained, column);
        nextMoments_ = RowWalker::Of(t_.next.moments, tile_.firstRow + row + MomentsQuad() * rowStep,
                                     column / (kMomentLanes * kQuadItems) * 2, kBatch * rowStep);
    }

    // That of the thread's next batch of quads.
    __device__ void LoadResidual() {
        if (!residual_.IsPresent()) return;
#pragma unroll
        for (int i = 0; i < kBatch; ++i, residual_.Advance()) {
            if (i < quads_) residuals_[i] = core::LoadGlobal(residual_.As<Quad>());
        }
    }

    __device__ static Quad LoadOfBlock(unsigned address, int rank) {
        Quad quad;
        asm volatile(
            "{ .reg .u32 other; mapa.shared::cluster.u32 other, %4, %5;"
            " ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [other]; }"
            : "=f"(quad.items[0]), "=f"(quad.items[1]), "=f"(quad.items[2]), "=f"(quad.items[3])
            : "r"(address), "r"(rank)
            : "memory");
        return quad;
    }

    // The blocks' shares add up in a fixed order, so a run repeats exactly.
    [[nodiscard]] __device__ Batch SumsAt(unsigned address, const Quad& bias,
                                          const RowNorm (&norms)[kBatch]) const {
        Quad quads[kBatch] = {};
        if (form_.splits == 1) {
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
                if (i < quads_) quads[i] = core::LoadShared<Quad>(address + i * rowStep_ * kPitchBytes);
            }
        } else {
#pragma unroll 1
            for (int rank = 0; rank < form_.splits; rank += kRanksAtOnce) AddShares(address, rank, quads);
        }
        Batch batch;
#pragma unroll
        for (int i = 0; i < kBatchItems; ++i) {
            const RowNorm& norm = norms[i / kQuadItems];
            const int item = i % kQuadItems;
            batch.items[i] =
                fmaf(quads[i / kQuadItems].items[item], form_.isNormOnResidual ? scale_ : scale_ * norm.scale,
                     fmaf(norm.offset, slope_.items[item], bias.items[item]));
        }
        return batch;
    }

    __device__ void AddShares(unsigned address, int rank, Quad (&quads)[kBatch]) const {
        Quad shares[kRanksAtOnce][kBatch] = {};
#pragma unroll
        for (int i = 0; i < kRanksAtOnce * kBatch; ++i) {
            if (i % kBatch < quads_)
                shares[i / kBatch][i % kBatch] =
                    LoadOfBlock(address + i % kBatch * rowStep_ * kPitchBytes, rank + i / kBatch);
        }
#pragma unroll
        for (int i = 0; i < kRanksAtOnce * kBatchItems; ++i) {
            const int quad = i / kQuadItems % kBatch;
            quads[quad].items[i % kQuadItems] += shares[i / kBatchItems][quad].items[i % kQuadItems];
        }
    }

    [[nodiscard]] __device__ Batch Activated(const RowNorm (&norms)[kBatch]) const {
        const bool isGated = kPanels > 1 && form_.isGated;
        Batch batch = SumsAt(sums_ + (isGated ? kPanelColumns * 4 : 0), bias_, norms);
        ActivateAll(static_cast<Activation>(form_.activation), batch.items);
        if (!isGated) return batch;
        const Batch factors = SumsAt(sums_, extra_, norms);
#pragma unroll
        for (int i = 0; i < kBatchItems; ++i) batch.items[i] *= factors.items[i];
        return batch;
    }

    __device__ void AddResidual(const RowNorm (&norms)[kBatch], Batch& batch) const {
#pragma unroll
        for (int i = 0; i < kBatchItems; ++i) {
            const float factor = form_.isNormOnResidual ? slope_.items[i % kQuadItems] : 1;
            const float scale = form_.isNormOnResidual ? norms[i / kQuadItems].scale : 1;
            batch.items[i] =
                fmaf(residuals_[i / kQuadItems].items[i % kQuadItems] * scale, factor, batch.items[i]);
        }
    }

    __device__ void LeaveNorm(const Batch& batch) {
        float2 moments[kBatch] = {};
#pragma unroll
        for (int i = 0; i < kBatch; ++i, gained_.Advance()) {
            Quad gained;
#pragma unroll
            for (int item = 0; item < kQuadItems; ++item) {
                const float x = batch.items[i * kQuadItems + item];
                gained.items[item] = x * extra_.items[item];
                moments[i] = {moments[i].x + x, fmaf(x, x, moments[i].y)};
            }
            if (i < quads_)
                core::StoreGlobal(gained_.As<math::Stored<T, kQuadItems>>(), math::NarrowPack<T>(gained));
        }
        const float2 all = AddMoments(moments);
        if (MomentsQuad() < quads_ && LaneId() % (kMomentLanes / kBatch) == 0)
            core::StoreGlobal(nextMoments_.As<float2>(), all);
        nextMoments_.Advance();
    }

    template <class Output>
    __device__ void Store(const Batch& batch) {
        if (items_ >= kQuadItems) {
#pragma unroll
            for (int i = 0; i < kBatch; ++i, target_.Advance()) {
                const float* const items = batch.items + i * kQuadItems;
                const auto pack = math::NarrowPack<Output>(Quad{items[0], items[1], items[2], items[3]});
                if (i < quads_) core::StoreGlobal(target_.As<math::Stored<Output, kQuadItems>>(), pack);
            }
            return;
        }
#pragma unroll
        for (int i = 0; i < kBatch; ++i, target_.Advance()) {
#pragma unroll
            for (int item = 0; item + 1 < kQuadItems; ++item) {
                if (i < quads_ && item < items_)
                    core::StoreGlobal(target_.As<Output>() + item,
                                      math::Narrow<Output>(batch.items[i * kQuadItems + item]));
            }
        }
    }

    const Tiling& t_;
    const Tile& tile_;
    unsigned sums_, norms_;  // from PlanQuads on, those of the thread's next batch
    MomentReader < kRowLanes, kRowLanes<8 ? 8 : 4> moments_;
    int items_;  // from the thread's quad to the part's end
    int quads_;  // that it has yet to write
    int rowStep_;
    unsigned ownSums_;
    RowWalker target_, residual_;
    float scale_;
    Form form_;
    Quad bias_;  // of what is activated, which with a gate is the gate
    Quad slope_;
    Quad extra_;        // with a gate the part's bias, and else the next norm's gains
    unsigned ownNorm_;  // where the lane writes the norm that it finds, or 0
    RowWalker gained_, nextMoments_;
    Quad residuals_[kBatch] = {};
};

}  // namespace kbest::dense
