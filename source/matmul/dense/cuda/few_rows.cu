// Plans and launches the kernel for few rows.
#include <kbest/dtype_traits.h>

#include "matmul/dense/cuda/few_rows.cuh"

namespace kbest::dense {
namespace {

int WarpItems(const Problem& problem, const FewRowsPlan& plan) {
    const TENSOR_DATA_TYPE type = problem.parts[0].weight.matrix.type;
    return HeldVectors(plan.rowFragments, problem.input.type != type) * kRowLanes *
           static_cast<int>(sizeof(uint4)) / UnitSize(type);
}

template <class T, class Input, int kColumnFragments, int kRowFragments>
void LaunchFewRows(const Problem& problem, const FewRowsPlan& plan, CUstream_st* stream) {
    using Multiplier = FewRowsMultiplier<T, Input, kColumnFragments, kRowFragments>;
    const std::size_t normItems = problem.norm ? plan.warps * WarpItems(problem, plan) : 0;
    SharedLayout layout;
    const FewRowsArguments arguments{
        Tiling(problem, Multiplier::kRows, Multiplier::kColumns),
        problem.normalised,
        problem.norm.value_or(norm::Norm{}),
        problem.norm.has_value(),
        layout.Add<float>(plan.warps * Multiplier::kRows * Multiplier::kSumsPitch),
        layout.Add<float2>(Multiplier::kRows * kMomentsPitch),
        layout.Add<Quad>(2 * normItems / kQuadItems)};
    const LaunchShape shape{arguments.Blocks(), plan.warps * kWarpSize, layout.Bytes()};
    Launch<FewRowsKernel<T, Input, kColumnFragments, kRowFragments>>("Dense", shape, stream, arguments);
}

template <class T, class Input>
void LaunchPlan(const Problem& problem, const FewRowsPlan& plan, CUstream_st* stream) {
    if constexpr (!std::is_same_v<T, float>) {
        if (plan.rowFragments == 2) return LaunchFewRows<T, Input, 2, 2>(problem, plan, stream);
    }
    (plan.columnFragments == 1 ? LaunchFewRows<T, Input, 1, 1> : LaunchFewRows<T, Input, 2, 1>)(problem, plan,
                                                                                                stream);
}

}  // namespace

std::optional<FewRowsPlan> PlanFewRows(const Problem& problem, const DeviceLimits& gpu) {
    const TENSOR_DATA_TYPE type = problem.parts[0].weight.matrix.type;
    const bool mayHoldMoreRows =
        problem.output.outer > kFragmentRows && math::HasMma(type, gpu.codeCapability);

    // A larger tile loads less in all, so tiles grow until the blocks fit the card at once.
    FewRowsPlan plan;
    for (const auto& [columns, rows] : {std::pair{1, 1}, {2, 1}, {2, 2}}) {
        if ((rows > 1 && !mayHoldMoreRows) || (columns == 1 && problem.gate.weight.IsPresent())) continue;
        plan = {.columnFragments = columns,
                .rowFragments = rows,
                .blocks = Tiling(problem, rows * kFragmentRows, columns * kFragmentColumns).Blocks()};
        if (plan.blocks <= gpu.multiprocessors) break;
    }
    const std::int64_t warps =
        math::RoundUp(math::CeilDiv(problem.input.length, WarpItems(problem, plan)), kLeastSplitWarps);
    if (problem.norm && (warps > kMostSplitWarps || problem.norm->kind == NormKind::LayerL1)) return {};
    plan.warps = static_cast<int>(std::min<std::int64_t>(warps, kMostSplitWarps));
    // With a deferred norm, a thread has only one output.
    if (problem.inputNorm.IsPresent() || problem.residualNorm.IsPresent() || problem.nextNorm.IsPresent())
        plan.warps = std::max(plan.warps, plan.columnFragments * kLeastSplitWarps);
    return plan;
}

void RunFewRows(const Problem& problem, const FewRowsPlan& plan, CUstream_st* stream) {
    DispatchDataType<FloatTypes>(problem.parts[0].weight.matrix.type, [&]<class T>(std::type_identity<T>) {
        (problem.input.type == X_FLOAT ? LaunchPlan<T, float> : LaunchPlan<T, T>)(problem, plan, stream);
    });
}

}  // namespace kbest::dense
