// Chooses the tiles of Dense's kernel for Hopper. The rules come from timing every plan on an H100, in the
// steps of Marian-base and NLLB-600M with 1 to 256 sentences. There a product takes about 2 µs, plus what all
// its blocks load at L2's 5.5 TB/s.
#include <algorithm>

#include "core/alignment.h"
#include "core/math/integer.h"
#include "matmul/dense/cuda/kernels.h"

namespace kbest::dense {
namespace {

using std::int64_t;

constexpr int kHopper = 90;
constexpr int kLeastSplitSlabs = 8;  // fewer do not earn back the cluster's barriers
constexpr int kMostSplits = 4;
constexpr int kLongRowSlabs = 32;

// A copy names its rows by an int, and cannot go backwards or stand still.
bool CanCopy(const core::Table& matrix) {
    constexpr int64_t kMost = int64_t{1} << 30;
    return !matrix.IsPresent() || matrix.outer == 1 ||
           (matrix.outer < kMost && matrix.strides.outer >= matrix.length && matrix.strides.outer < kMost);
}

// Only the output's last quad may be partial, and then only with no residual.
bool CanWrite(const Problem& problem) {
    const auto& [first, second, third] = problem.parts;
    const auto isWhole = [](const Linear& part) {
        return !part.weight.IsPresent() || part.weight.Outputs() % kQuadItems == 0;
    };
    const bool isOnePart = !second.weight.IsPresent() && !third.weight.IsPresent();
    const core::Table& residual = problem.residual;
    return (isOnePart || std::ranges::all_of(problem.parts, isWhole)) &&
           core::IsAligned(problem.output.Slice(0, 0), kQuadItems) &&
           (problem.output.type == X_FLOAT || problem.output.type == first.weight.matrix.type) &&
           core::IsAligned(residual, kQuadItems) && (!residual.IsPresent() || residual.type == X_FLOAT);
}

}  // namespace

std::optional<WarpgroupPlan> PlanWarpgroups(const Problem& problem, const DeviceLimits& gpu) {
    const TENSOR_DATA_TYPE type = problem.parts[0].weight.matrix.type;
    const auto canCopyWeights = [](const Linear& part) { return CanCopy(part.weight.matrix); };
    if (gpu.computeCapability != kHopper || (type != X_FLOAT16 && type != X_BFLOAT16) || !CanWrite(problem) ||
        !CanCopy(problem.input) || !std::ranges::all_of(problem.parts, canCopyWeights) ||
        !canCopyWeights(problem.gate))
        return {};

    const bool isGated = problem.gate.weight.IsPresent();
    const int64_t rows = problem.output.outer;
    const int64_t slabs = math::CeilDiv(problem.input.length, kSlabItems);
    const int64_t wave = gpu.multiprocessors;
    WarpgroupPlan plan{.panels = isGated ? 2 : 1};
    const auto blocks = [&] {
        return math::CeilDiv(rows, plan.rows) *
               math::CeilDiv(problem.output.length, (isGated ? 1 : plan.panels) * kPanelColumns) *
               plan.splits;
    };

    // A short tile has the least to load after the wait, and a tall one makes the blocks load the least in
    // all.
    const auto mayGrow = [&] { return plan.rows < std::min<int64_t>(rows, kMostTileRows); };
    while (mayGrow() && blocks() > (plan.rows == kLeastTileRows ? wave * 3 / 4 : wave)) plan.rows *= 2;
    if (mayGrow() && slabs >= kLongRowSlabs && plan.rows < kPanelColumns) plan.rows *= 2;
    if (plan.rows >= kPanelColumns && blocks() > 2 * wave) plan.panels = 2;

    // Blocks that share their weights leave half of the card to the next kernel, which can then start early.
    const int64_t mostBlocks = rows <= plan.rows ? wave : wave / 2;
    while (plan.splits < kMostSplits && 2 * blocks() <= mostBlocks &&
           slabs >= int64_t{2} * plan.splits * kLeastSplitSlabs)
        plan.splits *= 2;

    // For the same reason a ring takes half of a multiprocessor's shared memory, unless it would be too
    // short.
    constexpr int kOtherBytes = 6 << 10;
    const int64_t ownSlabs = math::CeilDiv(slabs, plan.splits);
    const bool takesAll = plan.rows >= kPanelColumns && ownSlabs >= kLongRowSlabs / 2 && blocks() <= wave;
    const auto room =
        static_cast<int64_t>(gpu.sharedBytesPerMultiprocessor) * (takesAll ? 7 : 4) / 8 - kOtherBytes;
    plan.stages = static_cast<int>(std::max<int64_t>(std::min(ownSlabs, room / plan.StageBytes()), 2));
    plan.prefetches = blocks() <= 2 * wave;
    return plan;
}

}  // namespace kbest::dense
