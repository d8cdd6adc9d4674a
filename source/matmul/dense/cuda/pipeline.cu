// Dense for tens to thousands of rows. A block copies slabs of its tile's inputs and weights into a ring in
// shared memory, several slabs ahead of its products. The first slabs of weights arrive while the kernel
// before it runs.
#include <kbest/block/shared_layout.h>
#include <kbest/dtype_traits.h>
#include <kbest/block/warp.cuh>
#include <kbest/launch.cuh>

#include "core/alignment.h"
#include "core/math/mma.cuh"
#include "core/math/packs.cuh"
#include "core/numbers.h"
#include "core/settled.cuh"
#include "matmul/dense/cuda/activate.cuh"
#include "matmul/dense/cuda/columns.cuh"
#include "matmul/dense/cuda/kernels.h"

namespace kbest::dense {
namespace {

// A slab has 64 inputs of each row, in 8 vectors.
constexpr int kSlabVectors = 8;
constexpr int kSlabRowBytes = kSlabVectors * sizeof(uint4);
constexpr int kWarpColumns = 32;
constexpr int kQuad = 4;
using Quad = math::Pack<float, kQuad>;

// Two warps share a tile's rows, and each has this many fragments of 16.
struct PipelineShape {
    int rowFragments;
    int columnWarps;
    int slabs;  // in the ring, which with at most 96 KiB fits every card, and leaves an H100 room for the
                // next kernel

    [[nodiscard]] KBEST_HOST_DEVICE constexpr int Rows() const { return 2 * 16 * rowFragments; }
    [[nodiscard]] KBEST_HOST_DEVICE constexpr int Columns() const { return columnWarps * kWarpColumns; }
    [[nodiscard]] KBEST_HOST_DEVICE constexpr int Threads() const { return 2 * columnWarps * kWarpSize; }
    [[nodiscard]] KBEST_HOST_DEVICE constexpr int SlabBytes() const {
        return (Rows() + Columns()) * kSlabRowBytes;
    }
};

constexpr PipelineShape kPipelineShapes[] = {{1, 2, 8}, {2, 2, 6}, {2, 4, 4}};

// Starts a copy of 16 bytes to shared memory, or of zeros. Only weights may be copied before the wait.
template <bool kIsSettled>
__device__ void CopyVector([[maybe_unused]] unsigned target, [[maybe_unused]] const void* source,
                           [[maybe_unused]] bool isPresent) {
#if __CUDA_ARCH__ >= 800
    const int bytes = isPresent ? sizeof(uint4) : 0;
    if constexpr (kIsSettled) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; // settled" ::"r"(target), "l"(source),
                     "r"(bytes)
                     : "memory");
    } else {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes)
                     : "memory");
    }
#endif
}

__device__ void EndCopyGroup() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int kPending>
__device__ void AwaitCopyGroups() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// Four matrices of 8 x 8 items, whose rows' addresses the lanes bring.
__device__ uint4 LoadMatrices(unsigned address) {
    uint4 v;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "r"(address)
                 : "memory");
    return v;
}

// Eight rows keep a given vector in eight different places, so that a matrix has no bank conflict.
__device__ unsigned SlabOffset(int row, int vector) {
    return row * kSlabRowBytes + (vector ^ row % kSlabVectors) * sizeof(uint4);
}

template <class T, int kShapeNumber>
class PipelineMultiplier {
public:
    __device__ PipelineMultiplier(const Tiling& tiling, SharedArray<std::byte> ring)
        : t_(tiling),
          part_(tiling.Part()),
          isGated_(tiling.gate.weights != nullptr),
          firstRow_(tiling.RowTile() * kRows),
          firstColumn_((tiling.ColumnTile() - part_.firstTile) * (isGated_ ? kColumns / 2 : kColumns)),
          vectors_(static_cast<int>(tiling.input.length / math::kVectorItems<T>)),
          ring_(static_cast<unsigned>(__cvta_generic_to_shared(ring.Data()))) {}

    __device__ void Run() {
        FindSources();
        if (!t_.isConstant) AwaitEarlierKernels();
#pragma unroll 1
        for (int slab = 0; slab < kAhead; ++slab) CopyWeights(slab, slab);
        LoadBiases();
        AwaitEarlierKernels();
#pragma unroll 1
        for (int slab = 0; slab < kAhead; ++slab) {
            CopyInputs(slab, slab);
            EndCopyGroup();
        }
        LoadResidual();
        MultiplySlabs();
        WriteOutput();
    }

private:
    static constexpr PipelineShape kShape = kPipelineShapes[kShapeNumber];
    static constexpr int kRows = kShape.Rows();
    static constexpr int kColumns = kShape.Columns();
    static constexpr int kRowFragments = kShape.rowFragments;
    static constexpr int kSlabBytes = kShape.SlabBytes();
    static constexpr int kAhead = kShape.slabs - 1;
    static constexpr int kRowsAtOnce = kShape.Threads() / kSlabVectors;  // that the block's threads copy
    static constexpr int kInputCopies = kRows / kRowsAtOnce;
    static constexpr int kWeightCopies = kColumns / kRowsAtOnce;
    static constexpr int kThreadRows = 2 * kRowFragments;

    [[nodiscard]] __device__ static int CopiedRow(int i) {
        return threadIdx.x / kSlabVectors + i * kRowsAtOnce;
    }
    [[nodiscard]] __device__ static int WarpRow() { return WarpId() % 2 * kRowFragments * 16; }

    // A lane ends with 2 sums in each of four fragments. The weights are dealt out so that those are two
    // quads of neighbouring columns, or with a gate one quad and its gates.
    [[nodiscard]] __device__ int QuadColumn(int warp, int rowLane, int quad) const {
        const int lane = warp * math::kRowLanes + rowLane;
        return firstColumn_ + (isGated_ ? lane : 2 * lane + quad) * kQuad;
    }
    [[nodiscard]] __device__ int OwnColumn(int quad) const {
        return QuadColumn(WarpId() / 2, LaneId() % math::kRowLanes, quad);
    }
    [[nodiscard]] __device__ std::int64_t OwnRow(int i) const {
        return std::int64_t{firstRow_} + WarpRow() + 8 * i + LaneId() / math::kRowLanes;
    }
    [[nodiscard]] __device__ const ColumnRange& RangeOf(int quad) const {
        return isGated_ && quad == 1 ? t_.gate : part_;
    }

    // Past the last row or column, a tile repeats it, and does not write what it finds.
    __device__ void FindSources() {
#pragma unroll
        for (int i = 0; i < kInputCopies; ++i)
            inputs_[i] = reinterpret_cast<const uint4*>(
                t_.input(min(std::int64_t{firstRow_} + CopiedRow(i), t_.input.outer - 1))
                    .template Address<T>());
#pragma unroll
        for (int i = 0; i < kWeightCopies; ++i) {
            const int row = CopiedRow(i);
            const int fragment = row % kWarpColumns / 8;
            const int column =
                QuadColumn(row / kWarpColumns, row % 8 / 2, fragment / 2) + fragment % 2 * 2 + row % 2;
            const ColumnRange& range = RangeOf(fragment / 2);
            weights_[i] = reinterpret_cast<const uint4*>(static_cast<const T*>(range.weights) +
                                                         min(column, part_.columns - 1) * range.pitch);
        }
    }

    template <bool kIsSettled, int kCount>
    __device__ void CopyRows(const uint4* const (&rows)[kCount], int slab, unsigned target) const {
        const int vector = slab * kSlabVectors + threadIdx.x % kSlabVectors;
        if (slab * kSlabVectors >= vectors_) return;
        target += SlabOffset(CopiedRow(0), threadIdx.x % kSlabVectors);
#pragma unroll
        for (int i = 0; i < kCount; ++i)
            CopyVector<kIsSettled>(target + i * kRowsAtOnce * kSlabRowBytes,
                                   rows[i] + min(vector, vectors_ - 1), vector < vectors_);
    }
    __device__ void CopyInputs(int slab, int place) const {
        CopyRows<false>(inputs_, slab, ring_ + place * kSlabBytes);
    }
    __device__ void CopyWeights(int slab, int place) const {
        CopyRows<true>(weights_, slab, ring_ + place * kSlabBytes + kRows * kSlabRowBytes);
    }

    // Each lane loads one of its warp's, and they change hands at the end.
    __device__ void LoadBiases() {
        const int quad = LaneId() / kQuad % 2;
        const int column = QuadColumn(WarpId() / 2, LaneId() / (2 * kQuad), quad) + LaneId() % kQuad;
        const core::Row& bias = RangeOf(quad).bias;
        bias_ = bias.data != nullptr ? core::SettledFloatAt(bias, min(column, part_.columns - 1)) : 0;
    }

    [[nodiscard]] __device__ bool IsWritten(int i, int quad) const {
        return OwnRow(i) < t_.output.outer && OwnColumn(quad) < part_.columns && !(isGated_ && quad == 1);
    }

    __device__ void LoadResidual() {
        if (!t_.residual.IsPresent()) return;
        const float* row =
            t_.residual(OwnRow(0)).template Address<float>() + part_.firstColumn + OwnColumn(0);
#pragma unroll
        for (int i = 0; i < kThreadRows; ++i, row += 8 * t_.residual.strides.outer) {
#pragma unroll
            for (int quad = 0; quad < 2; ++quad) {
                if (IsWritten(i, quad)) residuals_[i][quad] = reinterpret_cast<const Quad*>(row)[quad];
            }
        }
    }

    // The barrier shows each thread the others' copies of this slab, and frees the place of the one before.
    __device__ void MultiplySlabs() {
        int place = 0;
        int freePlace = kAhead;
#pragma unroll 1
        for (int slab = 0; slab * kSlabVectors < vectors_; ++slab) {
            AwaitCopyGroups<kAhead - 1>();
            __syncthreads();
            CopyInputs(slab + kAhead, freePlace);
            CopyWeights(slab + kAhead, freePlace);
            EndCopyGroup();
            MultiplySlab(ring_ + place * kSlabBytes);
            freePlace = place;
            place = place == kAhead ? 0 : place + 1;
        }
    }

    __device__ void MultiplySlab(unsigned slab) {
        const int lane = LaneId();
        const int weightRow = kRows + WarpId() / 2 * kWarpColumns + lane % 8 + lane / 16 * 8;
#pragma unroll
        for (int vector = 0; vector < kSlabVectors; vector += 2) {
            const unsigned inputs = slab + SlabOffset(WarpRow() + lane % 16, vector + lane / 16);
            const unsigned weights = slab + SlabOffset(weightRow, vector + lane / 8 % 2);
            const uint4 b[] = {LoadMatrices(weights), LoadMatrices(weights + 16 * kSlabRowBytes)};
            uint4 a[kRowFragments];
#pragma unroll
            for (int i = 0; i < kRowFragments; ++i) a[i] = LoadMatrices(inputs + i * 16 * kSlabRowBytes);
#pragma unroll
            for (int i = 0; i < kRowFragments; ++i) {
#pragma unroll
                for (int quad = 0; quad < 2; ++quad) {
                    math::Mma<T>(sums_[i][2 * quad], a[i], b[quad].x, b[quad].y);
                    math::Mma<T>(sums_[i][2 * quad + 1], a[i], b[quad].z, b[quad].w);
                }
            }
        }
    }

    // A thread runs its instructions one by one, so each phase decides once what to do for all its quads.
    __device__ void WriteOutput() const {
        Quad quads[kThreadRows][2];
        AddBiases(quads);
        if (t_.activation == Activation::Relu) ActivateAll<Activation::Relu>(quads);
        if (t_.activation == Activation::Gelu) ActivateAll<Activation::Gelu>(quads);
        if (t_.activation == Activation::GeluTanh) ActivateAll<Activation::GeluTanh>(quads);
        if (t_.activation == Activation::Silu) ActivateAll<Activation::Silu>(quads);
        if (isGated_)
            ForEachItem([&](int i, int quad, int item) {
                if (quad == 0) quads[i][0].items[item] *= quads[i][1].items[item];
            });
        if (t_.residual.IsPresent())
            ForEachItem([&](int i, int quad, int item) {
                quads[i][quad].items[item] += residuals_[i][quad].items[item];
            });
        if (t_.output.type == X_FLOAT) return Store<float>(quads);
        Store<T>(quads);
    }

    template <class Use>
    __device__ static void ForEachItem(const Use& use) {
#pragma unroll
        for (int i = 0; i < kThreadRows * 2 * kQuad; ++i) use(i / (2 * kQuad), i / kQuad % 2, i % kQuad);
    }

    template <Activation kActivation>
    __device__ void ActivateAll(Quad (&quads)[kThreadRows][2]) const {
        ForEachItem([&](int i, int quad, int item) {
            float& sum = quads[i][quad].items[item];
            sum = quad == 0 && isGated_ ? sum : Activate(kActivation, sum);
        });
    }

    __device__ void AddBiases(Quad (&quads)[kThreadRows][2]) const {
        float biases[2 * kQuad];
#pragma unroll
        for (int i = 0; i < 2 * kQuad; ++i)
            biases[i] = __shfl_sync(kFullWarp, bias_, LaneId() % math::kRowLanes * 2 * kQuad + i);
        ForEachItem([&](int i, int quad, int item) {
            quads[i][quad].items[item] = fmaf(sums_[i / 2][2 * quad + item / 2][i % 2 * 2 + item % 2],
                                              t_.scale, biases[quad * kQuad + item]);
        });
    }

    template <class Output>
    __device__ void Store(const Quad (&quads)[kThreadRows][2]) const {
        Output* row = t_.output(OwnRow(0)).template Address<Output>() + part_.firstColumn + OwnColumn(0);
#pragma unroll
        for (int i = 0; i < kThreadRows; ++i, row += 8 * t_.output.strides.outer) {
#pragma unroll
            for (int quad = 0; quad < 2; ++quad) {
                if (IsWritten(i, quad))
                    reinterpret_cast<math::Stored<Output, kQuad>*>(row)[quad] =
                        math::NarrowPack<Output>(quads[i][quad]);
            }
        }
    }

    const Tiling& t_;
    const ColumnRange& part_;
    bool isGated_;
    int firstRow_;
    int firstColumn_;  // in the part
    int vectors_;      // in a row of inputs
    unsigned ring_;

    const uint4* inputs_[kInputCopies];
    const uint4* weights_[kWeightCopies];
    float bias_;
    float sums_[kRowFragments][4][4] = {};
    Quad residuals_[kThreadRows][2] = {};
};

template <class T, int kShapeNumber>
__global__ void __launch_bounds__(kPipelineShapes[kShapeNumber].Threads(), 2)
    PipelineKernel(const __grid_constant__ Tiling tiling, SharedArray<std::byte> ring) {
    AdmitNextKernel();
    PrefetchArgument(tiling);
    PipelineMultiplier<T, kShapeNumber>(tiling, ring).Run();
}

template <class T, int kShapeNumber = 0>
void LaunchShapeNumber(const Problem& problem, int number, CUstream_st* stream) {
    constexpr PipelineShape kShape = kPipelineShapes[kShapeNumber];
    if constexpr (kShapeNumber + 1 < std::ssize(kPipelineShapes)) {
        if (number > kShapeNumber) return LaunchShapeNumber<T, kShapeNumber + 1>(problem, number, stream);
    }
    const Tiling tiling(problem, kShape.Rows(), kShape.Columns());
    SharedLayout layout;
    const SharedArray<std::byte> ring = layout.AddBytes(kShape.slabs * kShape.SlabBytes());
    Launch<PipelineKernel<T, kShapeNumber>>("Dense", {tiling.Blocks(), kShape.Threads(), layout.Bytes()},
                                            stream, tiling, ring);
}

}  // namespace

std::optional<PipelinePlan> PlanPipeline(const Problem& problem, const DeviceLimits& gpu) {
    const auto isInQuads = [](const Linear& part) {
        return !part.weight.IsPresent() || part.weight.Outputs() % kQuad == 0;
    };
    const core::Table& residual = problem.residual;
    if (problem.input.type == X_FLOAT || gpu.codeCapability < 80 ||
        !std::ranges::all_of(problem.parts, isInQuads) || !core::IsAligned(problem.output, kQuad) ||
        !core::IsAligned(residual, kQuad) || (residual.IsPresent() && residual.type != X_FLOAT) ||
        (problem.output.type != X_FLOAT && problem.output.type != problem.input.type))
        return {};
    // A larger tile loads less in all, so tiles grow until the blocks fit the card at once.
    int shape = 0;
    for (; shape + 1 < std::ssize(kPipelineShapes); ++shape) {
        const PipelineShape& own = kPipelineShapes[shape];
        const bool addsOnlyPadding =
            kPipelineShapes[shape + 1].Rows() > own.Rows() && problem.output.outer <= own.Rows();
        if (addsOnlyPadding || Tiling(problem, own.Rows(), own.Columns()).Blocks() <= gpu.multiprocessors)
            break;
    }
    return PipelinePlan{shape};
}

void RunPipeline(const Problem& problem, const PipelinePlan& plan, CUstream_st* stream) {
    (problem.input.type == X_FLOAT16 ? LaunchShapeNumber<Float16>
                                     : LaunchShapeNumber<BFloat16>)(problem, plan.shape, stream);
}

}  // namespace kbest::dense
