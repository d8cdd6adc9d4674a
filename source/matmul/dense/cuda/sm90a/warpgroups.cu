// Dense in 16 bits on Hopper. One warp copies slabs of a tile's weights and inputs into a ring in shared
// memory, and a warpgroup for each panel of 64 columns multiplies them. The ring's first weights arrive while
// the kernels before this one run, so a tile of few rows has little left to wait for.
//
// Where tiles are few, the blocks of a cluster split one tile's slabs, and then add up each other's sums.
#include <kbest/block/shared_layout.h>
#include <kbest/dtype_traits.h>

#include "matmul/dense/cuda/sm90a/tile_writer.cuh"
#include "matmul/dense/cuda/sm90a/tma.cuh"

namespace kbest::dense {
namespace {

constexpr int kGroupWarps = 4;
constexpr int kTileWarps = kTileThreads / kWarpSize;
constexpr int kPanelBytes = kPanelColumns * kSlabRowBytes;
constexpr int kStageBarrierBytes = 2 * sizeof(std::uint64_t);

struct WarpgroupArguments {
    CUtensorMap inputMap;
    CUtensorMap weightMaps[kMostParts];  // with a gate, the second is the gate's
    Tiling tiling;
    int slabs;
    int stages;
    bool prefetches;
    SharedArray<std::uint64_t>
        barriers;  // for each stage: one that tells that it is full, and one that it is free
    SharedArray<RowNorm> norms;
    SharedArray<std::byte> ring;  // the weights' stages and then the inputs', which the sums replace
};

// A place in the ring, which each warp keeps for itself.
struct Stage {
    int number = 0;
    int parity = 0;

    __device__ void Advance(int stages) {
        if (++number == stages) number = 0, parity ^= 1;
    }
};

template <class T, int kRows, int kPanels>
class WarpgroupMultiplier {
public:
    __device__ explicit WarpgroupMultiplier(const WarpgroupArguments& arguments)
        : a_(arguments),
          tile_(TileOf(arguments.tiling, Cluster::Id(), kRows, kPanels * kPanelColumns)),
          warp_(UniformWarpId()) {
        firstSlab_ = core::HeldAlike(a_.slabs * Cluster::Rank() >> Cluster::SizeShift());
        slabs_ = core::HeldAlike((a_.slabs * (Cluster::Rank() + 1) >> Cluster::SizeShift()) - firstSlab_);
        stages_ = core::HeldAlike(a_.stages);
        barriers_ = core::HeldAlike(core::SharedAddress(a_.barriers.Data()));
        ring_ = core::HeldAlike(math::CeilDiv(core::SharedAddress(a_.ring.Data()), kSlabAlignment) *
                                kSlabAlignment);
        inputs_ = ring_ + stages_ * kWeightBytes;
        isLeader_ = core::Held(LaneId()) == 0;
    }

    __device__ void Run() {
        const bool copies = warp_ == kTileWarps;
        const bool multiplies = warp_ < kPanels * kGroupWarps;
        if (!a_.tiling.isConstant) AwaitEarlierKernels();
        if (copies) StartRing();
        TileWriter<T, kRows, kPanels> writer(a_.tiling, tile_, ring_, core::SharedAddress(a_.norms.Data()));
        __syncthreads();  // after which all warps see the ring's barriers
        core::AwaitWhenReady();
        if (copies) FillRing();
        writer.Start();
        float sums[kRows / 2] = {};
        if (multiplies) Multiply(sums);
        __syncthreads();  // after which no product reads the ring
        writer.Share(sums, multiplies);
        writer.Write();
    }

private:
    static constexpr int kWeightBytes = kPanels * kPanelBytes;
    static constexpr int kInputBytes = kRows * kSlabRowBytes;

    [[nodiscard]] __device__ PhaseBarrier Full(int stage) const {
        return {barriers_ + stage * kStageBarrierBytes};
    }
    [[nodiscard]] __device__ PhaseBarrier Free(int stage) const {
        return {Full(stage).address + kStageBarrierBytes / 2};
    }

    __device__ void StartRing() {
        const bool isGated = a_.tiling.gate.weights != nullptr;
        inputMap_ = core::HeldAlike(&a_.inputMap);
        weightMap_ = core::HeldAlike(&a_.weightMaps[tile_.part - a_.tiling.parts]);
        gateMap_ = kPanels > 1 ? core::HeldAlike(isGated ? &a_.weightMaps[1] : nullptr) : nullptr;
        if (!IsElected()) return;
        PrefetchMap(*inputMap_);
#pragma unroll 1
        for (int stage = 0; stage < stages_; ++stage) {
            Full(stage).Init(1);
            Free(stage).Init(kPanels * kGroupWarps);
        }
        FenceForAsyncWork();
#pragma unroll 1
        for (int slab = 0; slab < min(slabs_, stages_); ++slab) CopyWeights(slab, slab);
        if (a_.prefetches) PrefetchLaterWeights();
    }

    // The tiles that have the same weights take turns.
    __device__ void PrefetchLaterWeights() const {
#pragma unroll 1
        for (int slab = stages_ + tile_.firstRow / kRows; slab < slabs_; slab += a_.tiling.rowTiles) {
            PrefetchSlabToL2(*weightMap_, firstSlab_ + slab, tile_.firstColumn, core::StreamingPolicy());
            if (gateMap_ != nullptr)
                PrefetchSlabToL2(*gateMap_, firstSlab_ + slab, tile_.firstColumn, core::StreamingPolicy());
        }
    }

    __device__ void FillRing() const {
        if (!IsElected()) return;
#pragma unroll 1
        for (int slab = 0; slab < min(slabs_, stages_); ++slab) CopyInputs(slab, slab);
        Stage stage;
#pragma unroll 1
        for (int slab = stages_; slab < slabs_; ++slab, stage.Advance(stages_)) {
            Free(stage.number).AwaitPhase(stage.parity);
            CopyWeights(slab, stage.number);
            CopyInputs(slab, stage.number);
        }
    }

    __device__ void CopyWeights(int slab, int stage) const {
        const unsigned target = ring_ + stage * kWeightBytes;
        const std::uint64_t policy = core::StreamingPolicy();
        Full(stage).ArriveAndExpect(kWeightBytes + kInputBytes);
        CopySettledSlab(target, *weightMap_, firstSlab_ + slab, tile_.firstColumn, Full(stage), policy);
        if (gateMap_ != nullptr)
            CopySettledSlab(target + kPanelBytes, *gateMap_, firstSlab_ + slab, tile_.firstColumn,
                            Full(stage), policy);
    }

    __device__ void CopyInputs(int slab, int stage) const {
        CopySlab(inputs_ + stage * kInputBytes, *inputMap_, firstSlab_ + slab, tile_.firstRow, Full(stage));
    }

    // A slab's stage is free once the next slab's product is the only one that is still running.
    __device__ void Multiply(float (&sums)[kRows / 2]) const {
        const unsigned weights = OperandAt(ring_ + (kPanels > 1 ? warp_ / kGroupWarps * kPanelBytes : 0));
        const unsigned inputs = OperandAt(inputs_);
        Stage stage;
        int last = 0;
        int slab = 0;
#pragma unroll 1
        do {
            Full(stage.number).AwaitPhase(stage.parity);
            StartSlabProduct<T>(sums, weights + stage.number * (kWeightBytes / kOperandUnit),
                                inputs + stage.number * (kInputBytes / kOperandUnit));
            AwaitProducts<1>();
            Free(last).ArriveIf(isLeader_ && slab > 0);
            last = stage.number;
            stage.Advance(stages_);
        } while (++slab < slabs_);
        AwaitSums(sums);
    }

    const WarpgroupArguments& a_;
    Tile tile_;
    int warp_;
    bool isLeader_;          // of its warp
    int firstSlab_, slabs_;  // this block's
    int stages_;
    unsigned barriers_, ring_, inputs_;
    const CUtensorMap *inputMap_, *weightMap_, *gateMap_;  // only in the warp that copies
};

template <class T, int kRows, int kPanels>
__global__ void __launch_bounds__(kTileThreads + kWarpSize, 2)
    WarpgroupKernel(const __grid_constant__ WarpgroupArguments arguments) {
    AdmitNextKernel();
    WarpgroupMultiplier<T, kRows, kPanels>(arguments).Run();
}

WarpgroupArguments ArgumentsOf(const Problem& problem, const WarpgroupPlan& plan, SharedLayout& layout) {
    const bool isGated = problem.gate.weight.IsPresent();
    const int sumsBytes = plan.rows * (plan.panels * kPanelColumns + kSumsPadding) * sizeof(float);
    WarpgroupArguments arguments{
        .inputMap = SlabMapOf(problem.input, plan.rows),
        .weightMaps = {},
        .tiling = Tiling(problem, plan.rows, plan.panels * kPanelColumns),
        .slabs = math::CeilDiv(static_cast<int>(problem.input.length), kSlabItems),
        .stages = plan.stages,
        .prefetches = plan.prefetches,
        .barriers = layout.Add<std::uint64_t>(2 * plan.stages),
        .norms = layout.Add<RowNorm>(plan.rows),
        .ring = layout.AddBytes(kSlabAlignment + std::max(plan.stages * plan.StageBytes(), sumsBytes))};
    for (int i = 0; i < kMostParts; ++i) {
        const Linear& part = isGated && i == 1 ? problem.gate : problem.parts[i];
        arguments.weightMaps[i] = SlabMapOf(part.weight.matrix, (isGated ? 1 : plan.panels) * kPanelColumns);
    }
    return arguments;
}

template <class T, int kRows = kLeastTileRows>
void LaunchRows(const Problem& problem, const WarpgroupPlan& plan, CUstream_st* stream) {
    if constexpr (kRows < kMostTileRows) {
        if (plan.rows > kRows) return LaunchRows<T, 2 * kRows>(problem, plan, stream);
    }
    SharedLayout layout;
    const WarpgroupArguments arguments = ArgumentsOf(problem, plan, layout);
    const LaunchShape shape{arguments.tiling.Blocks(), kTileThreads + kWarpSize, layout.Bytes(), plan.splits};
    if (plan.panels == 1) return Launch<WarpgroupKernel<T, kRows, 1>>("Dense", shape, stream, arguments);
    Launch<WarpgroupKernel<T, kRows, 2>>("Dense", shape, stream, arguments);
}

}  // namespace

void RunWarpgroups(const Problem& problem, const WarpgroupPlan& plan, CUstream_st* stream) {
    (problem.parts[0].weight.matrix.type == X_FLOAT16 ? LaunchRows<Float16>
                                                      : LaunchRows<BFloat16>)(problem, plan, stream);
}

}  // namespace kbest::dense
