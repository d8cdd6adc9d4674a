// Plans and launches the tile kernel.
#include <kbest/dtype_traits.h>

#include <limits>

#include "core/alignment.h"
#include "matmul/dense/cuda/tile_kernel.cuh"

namespace kbest::dense {
namespace {

// The architecture of the code that will run, which is below the card's if the build has none of its own.
int CodeArchitecture(const DeviceLimits& gpu) {
    int best = 0;
    for (const int architecture : {__CUDA_ARCH_LIST__}) {
        if (architecture <= 10 * gpu.computeCapability) best = std::max(best, architecture);
    }
    return best;
}

int WarpItems(const TilePlan& plan, TENSOR_DATA_TYPE type) {
    return HeldVectors(plan.columnFragments, plan.rowFragments) * kRowLanes *
           static_cast<int>(sizeof(uint4)) / UnitSize(type);
}

bool CanRead(const Problem& problem) {
    const TENSOR_DATA_TYPE type = problem.parts[0].weight.matrix.type;
    const int items = sizeof(uint4) / UnitSize(type);
    const auto isAligned = [&](const Linear& linear) { return core::IsAligned(linear.weight.matrix, items); };
    const int inputItems = sizeof(uint4) / UnitSize(problem.input.type);
    // Rounds of inputs must add up within an int.
    const bool isShort = problem.input.length < std::numeric_limits<int>::max() / 2;
    return type != X_DOUBLE && isShort && std::ranges::all_of(problem.parts, isAligned) &&
           isAligned(problem.gate) && core::IsAligned(problem.input, inputItems) &&
           core::IsAligned(problem.normalised, inputItems);
}

ColumnRange RangeOf(const Linear& linear, int firstColumn, int firstTile) {
    const core::Table& matrix = linear.weight.matrix;
    return {matrix.data, matrix.strides.outer, linear.bias, static_cast<int>(matrix.outer), firstColumn,
            firstTile};
}

template <class T, class Input, int kColumnFragments, int kRowFragments>
void LaunchTiles(const Problem& problem, const TilePlan& plan, CUstream_st* stream) {
    using Multiplier = TileMultiplier<T, Input, kColumnFragments, kRowFragments>;
    const int tileColumns = Multiplier::kColumns / (problem.gate.weight.IsPresent() ? 2 : 1);
    const std::size_t normItems = problem.norm ? plan.warps * WarpItems(plan, DataTypeOf<T>()) : 0;
    SharedLayout layout;
    TileArguments arguments{
        .input = problem.input,
        .normalised = problem.normalised,
        .residual = problem.residual,
        .output = problem.output,
        .parts = {},
        .gate = RangeOf(problem.gate, 0, 0),
        .norm = problem.norm.value_or(norm::Norm{}),
        .scale = problem.scale,
        .activation = problem.activation,
        .rowTiles = static_cast<int>(math::CeilDiv(problem.output.outer, Multiplier::kRows)),
        .hasNorm = problem.norm.has_value(),
        .isConstant = !problem.gate.weight.IsPresent() || problem.gate.weight.isConstant,
        .sums = layout.Add<float>(plan.warps * Multiplier::kRows * Multiplier::kSumsPitch),
        .moments = layout.Add<float2>(plan.warps * Multiplier::kRows),
        .gains = layout.Add<float>(normItems),
        .shifts = layout.Add<float>(normItems)};
    int columns = 0;
    int tiles = 0;
    for (int i = 0; i < kMostParts; ++i) {
        const Weight& weight = problem.parts[i].weight;
        arguments.parts[i] = RangeOf(problem.parts[i], columns, tiles);
        if (!weight.IsPresent()) continue;
        arguments.isConstant &= weight.isConstant;
        columns += static_cast<int>(weight.Outputs());
        tiles += static_cast<int>(math::CeilDiv(weight.Outputs(), tileColumns));
    }
    const LaunchShape shape{std::int64_t{tiles} * arguments.rowTiles, plan.warps * kWarpSize, layout.Bytes()};
    Launch<TileKernel<T, Input, kColumnFragments, kRowFragments>>("Dense", shape, stream, arguments);
}

template <class T, class Input>
void LaunchPlan(const Problem& problem, const TilePlan& plan, CUstream_st* stream) {
    const bool isNarrow = plan.columnFragments == 1;
    if constexpr (!std::is_same_v<T, float>) {
        if (plan.rowFragments == 2 && isNarrow) return LaunchTiles<T, Input, 1, 2>(problem, plan, stream);
        if (plan.rowFragments == 2) return LaunchTiles<T, Input, 2, 2>(problem, plan, stream);
    }
    if constexpr (!std::is_same_v<Input, float>) {
        if (plan.rowFragments == 4) return LaunchTiles<T, Input, 2, 4>(problem, plan, stream);
    }
    (isNarrow ? LaunchTiles<T, Input, 1, 1> : LaunchTiles<T, Input, 2, 1>)(problem, plan, stream);
}

}  // namespace

std::optional<TilePlan> PlanTiles(const Problem& problem, const DeviceLimits& gpu) {
    if (!CanRead(problem)) return {};
    const TENSOR_DATA_TYPE type = problem.parts[0].weight.matrix.type;
    const bool hasTensorCores =
        type == X_FLOAT16 || (type == X_BFLOAT16 && HasTensorCores<BFloat16>(CodeArchitecture(gpu)));
    const int mostRowFragments = !hasTensorCores ? 1 : problem.input.type == X_FLOAT ? 2 : 4;
    const bool isGated = problem.gate.weight.IsPresent();

    // A larger tile loads less in all, so tiles grow until the blocks fit the card at once.
    TilePlan plan;
    for (const auto& [columns, rows] : {std::pair{1, 1}, {1, 2}, {2, 1}, {2, 2}, {2, 4}}) {
        if (rows > mostRowFragments || (isGated && columns == 1) ||
            (rows > 1 && problem.output.outer <= rows * kFragmentRows / 2))
            continue;
        plan = {columns, rows};
        const std::int64_t blocks =
            math::CeilDiv(problem.output.length * (isGated ? 2 : 1), columns * kFragmentColumns) *
            math::CeilDiv(problem.output.outer, rows * kFragmentRows);
        if (blocks <= gpu.multiprocessors) break;
    }
    const std::int64_t warps =
        math::RoundUp(math::CeilDiv(problem.input.length, WarpItems(plan, type)), kLeastTileWarps);
    if (problem.norm && (warps > kMostTileWarps || problem.norm->kind == NormKind::LayerL1)) return {};
    // The largest tile's sums must fit the 64 KiB of shared memory that every card has.
    plan.warps = static_cast<int>(
        std::min<std::int64_t>(warps, plan.rowFragments == 4 ? kMostTileWarps / 2 : kMostTileWarps));
    return plan;
}

void RunTiles(const Problem& problem, const TilePlan& plan, CUstream_st* stream) {
    DispatchDataType<FloatTypes>(problem.parts[0].weight.matrix.type, [&]<class T>(std::type_identity<T>) {
        (problem.input.type == X_FLOAT ? LaunchPlan<T, float> : LaunchPlan<T, T>)(problem, plan, stream);
    });
}

}  // namespace kbest::dense
