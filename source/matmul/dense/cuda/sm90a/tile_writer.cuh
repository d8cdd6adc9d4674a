// From a tile's sums to its output. The sums pass through shared memory, so that each thread gets quads of
// neighbouring columns, and the blocks of a cluster can add up their shares.
#pragma once

#include "core/held.cuh"
#include "core/settled.cuh"
#include "matmul/dense/cuda/activate.cuh"
#include "matmul/dense/cuda/columns.cuh"
#include "matmul/dense/cuda/sm90a/wgmma.cuh"
#include "select/cuda/cluster.cuh"

namespace kbest::dense {

using select::Cluster;

inline constexpr int kTileThreads = 256;  // that write a tile's output
inline constexpr int kSumsPadding = 4;    // so that a warp's sums fall in different banks

// The whole block makes each call. A thread has the same quad in several rows, and a cluster's blocks take the
// rows in turns.
template <class T, int kRows, int kPanels>
class TileWriter {
public:
    // Before the wait. The sums will lie at `sums`, as [rows, kPitch].
    __device__ TileWriter(const Tiling& t, const Tile& tile, unsigned sums) {
        const int rowThreads = tile.columns / kQuadItems;
        const int row = (threadIdx.x / rowThreads << Cluster::SizeShift()) + Cluster::Rank();
        const int rowStep = kTileThreads / rowThreads << Cluster::SizeShift();
        const int tileColumn = threadIdx.x % rowThreads * kQuadItems;
        const int column = tile.firstColumn + tileColumn;
        const int items = threadIdx.x < kTileThreads ? tile.part->columns - column : 0;
        const std::int64_t outputColumn = tile.part->firstColumn + column;

        items_ = core::Held(items);
        quads_ = core::Held(items > 0 && row < tile.rows ? math::CeilDiv(tile.rows - row, rowStep) : 0);
        ownSums_ = core::Held(sums + (LaneId() % 4 * 2 * kPitch + 16 * WarpId() + LaneId() / 4) * 4);
        sums_ = core::Held(sums + (row * kPitch + tileColumn) * 4);
        sumsStep_ = core::HeldAlike(rowStep * kPitch * 4);
        target_ = RowWalker::Of(t.output, tile.firstRow + row, outputColumn, rowStep);
        residual_ = RowWalker::Of(t.residual, tile.firstRow + row, outputColumn, rowStep);
        scale_ = core::HeldAlike(t.scale);
        form_ = core::HeldAlike(Form{Cluster::Size(), static_cast<unsigned>(t.activation),
                             t.gate.weights != nullptr, t.output.type == X_FLOAT});
        bias_ = BiasOf(tile.part->bias, column, tile.part->columns);
        if (kPanels == 1 || t.gate.weights == nullptr) return;
        factorBias_ = bias_;
        bias_ = BiasOf(t.gate.bias, column, tile.part->columns);
    }

    // After the wait, so that the first residuals arrive during the products.
    __device__ void Start() {
        if (kHasSpareRegisters) LoadResidual();
    }

    __device__ void Share(const float (&sums)[kRows / 2], bool hasSums) {
        if (hasSums) {
#pragma unroll
            for (int i = 0; i < kRows / 2; ++i)
                core::StoreShared(ownSums_ + ((i / 4 * 8 + i % 2) * kPitch + i / 2 % 2 * 8) * 4, sums[i]);
        }
        if (!kHasSpareRegisters) LoadResidual();
        form_.splits == 1 ? __syncthreads() : Cluster::Sync();
    }

    __device__ void Write() {
#pragma unroll 1
        while (quads_ > 0) {
            Batch batch = Activated();
#pragma unroll
            for (int i = 0; i < kBatchItems; ++i) batch.items[i] += residuals_[i / kQuadItems].items[i % kQuadItems];
            form_.isFloat ? Store<float>(batch) : Store<T>(batch);
            quads_ -= kBatch;
            if (kQuads <= kBatch || quads_ <= 0) break;
            sums_ += kBatch * sumsStep_;
            LoadResidual();
        }
        if (form_.splits == 1) return;
        // No block leaves while another may read its sums.
        __syncwarp();
        Cluster::Arrive();
        Cluster::Wait();
    }

private:
    static constexpr int kPitch = kPanels * kPanelColumns + kSumsPadding;
    static constexpr int kQuads = math::CeilDiv(kRows * kPanels * kPanelColumns / kQuadItems, kTileThreads);
    static constexpr int kBatch = kQuads < 4 ? kQuads : 4;
    static constexpr int kBatchItems = kBatch * kQuadItems;
    static constexpr bool kHasSpareRegisters = kRows < kMostTileRows;

    struct Batch {
        float items[kBatchItems];
    };
    struct Form {
        unsigned splits : 8;
        unsigned activation : 8;
        unsigned isGated : 1;
        unsigned isFloat : 1;
    };

    __device__ static Quad BiasOf(const core::Row& bias, int column, int columns) {
        Quad quad = {};
#pragma unroll
        for (int i = 0; i < kQuadItems; ++i) {
            if (bias.data != nullptr) quad.items[i] = core::SettledFloatAt(bias, min(column + i, columns - 1));
        }
        return quad;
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
        asm volatile("{ .reg .u32 other; mapa.shared::cluster.u32 other, %4, %5;"
                     " ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [other]; }"
                     : "=f"(quad.items[0]), "=f"(quad.items[1]), "=f"(quad.items[2]), "=f"(quad.items[3])
                     : "r"(address), "r"(rank)
                     : "memory");
        return quad;
    }

    // The blocks' shares add up in a fixed order, so a run repeats exactly.
    [[nodiscard]] __device__ Batch SumsAt(unsigned address, const Quad& bias) const {
        Quad quads[kBatch] = {};
        if (form_.splits == 1) {
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
                if (i < quads_) quads[i] = core::LoadShared<Quad>(address + i * sumsStep_);
            }
        } else {
#pragma unroll 1
            for (int rank = 0; rank < form_.splits; rank += 2) AddShares(address, rank, quads);
        }
        Batch batch;
#pragma unroll
        for (int i = 0; i < kBatchItems; ++i)
            batch.items[i] = fmaf(quads[i / kQuadItems].items[i % kQuadItems], scale_, bias.items[i % kQuadItems]);
        return batch;
    }

    __device__ void AddShares(unsigned address, int rank, Quad (&quads)[kBatch]) const {
        Quad shares[kBatch][2] = {};
#pragma unroll
        for (int i = 0; i < 2 * kBatch; ++i) {
            if (i / 2 < quads_) shares[i / 2][i % 2] = LoadOfBlock(address + i / 2 * sumsStep_, rank + i % 2);
        }
#pragma unroll
        for (int i = 0; i < kBatchItems; ++i) {
            const Quad(&pair)[2] = shares[i / kQuadItems];
            quads[i / kQuadItems].items[i % kQuadItems] += pair[0].items[i % kQuadItems] + pair[1].items[i % kQuadItems];
        }
    }

    [[nodiscard]] __device__ Batch Activated() const {
        const bool isGated = kPanels > 1 && form_.isGated;
        Batch batch = SumsAt(sums_ + (isGated ? kPanelColumns * 4 : 0), bias_);
        ActivateAll(static_cast<Activation>(form_.activation), batch.items);
        if (!isGated) return batch;
        const Batch factors = SumsAt(sums_, factorBias_);
#pragma unroll
        for (int i = 0; i < kBatchItems; ++i) batch.items[i] *= factors.items[i];
        return batch;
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
                    core::StoreGlobal(target_.As<Output>() + item, math::Narrow<Output>(batch.items[i * kQuadItems + item]));
            }
        }
    }

    int items_;  // from the thread's quad to the part's end
    int quads_;  // that it has yet to write
    unsigned ownSums_, sums_, sumsStep_;
    RowWalker target_, residual_;
    float scale_;
    Form form_;
    Quad bias_;  // of what is activated, which with a gate is the gate
    Quad factorBias_ = {};
    Quad residuals_[kBatch] = {};
};

}  // namespace kbest::dense
