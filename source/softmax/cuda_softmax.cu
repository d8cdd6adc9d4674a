// Softmax and LogSoftmax on a GPU. Rows that fit in a block are read once. Longer ones are folded first,
// along the same tree, and then read again.
#include "math/exp.cuh"
#include "reduce/cuda/fold.cuh"
#include "softmax/problem.h"

namespace kbest::softmax {
namespace {

using namespace reduce::cuda;

constexpr const char* kWhat = "launching a softmax";

struct alignas(8) Total {
    float maximum;
    float sum;  // of e^(x - maximum)
};

__device__ Total TotalOf(Items<float>& items, const Run& run) {
    items.Pad(run, -INFINITY);
    const float maximum = fmaxf(
        kLeastMaximum, items.Fold([](float x) { return x; }, [](float a, float b) { return fmaxf(a, b); }));
    return {maximum, items.Fold([=](float x) { return math::FastExp(x - maximum); },
                                [](float a, float b) { return a + b; })};
}

struct TotalOp {
    using State = Total;

    reduce::RowView input;
    Total* totals;

    __device__ Total Identity() const { return {kLeastMaximum, 0}; }

    __device__ Total Merge(Total left, Total right) const {
        const Total high = right.maximum > left.maximum ? right : left;
        const Total low = right.maximum > left.maximum ? left : right;
        return {high.maximum, fmaf(low.sum, math::FastExp(low.maximum - high.maximum), high.sum)};
    }

    __device__ Total Leaf(const Tiling& tiling, const Run& run) const {
        Items<float> items;
        items.Load(tiling, input, run);
        return TotalOf(items, run);
    }

    __device__ void Finish(std::int64_t row, Total total) const { totals[row] = total; }
};

// `totals` has one for each row, or is null for whole rows.
__global__ void __launch_bounds__(kMaxThreads)
    NormalizeKernel(const Tiling tiling, const Problem problem, const Total* totals) {
    const Place place = Place::FromTheEnd(tiling);
    const Run run = place.RunAt(tiling);
    select::AwaitEarlierKernels();
    select::AdmitNextKernel();

    Total total = totals != nullptr && run.count > 0 ? totals[run.row] : Total{};
    Items<float> items;
    items.Load(tiling, problem.input, run);
    if (totals == nullptr) total = place.Climb(TotalOp{}, TotalOf(items, run), tiling.laneBits);

    const float normalizer = problem.Normalizer(total.sum);
    if (problem.isLog) {
        items.Map([=](float x) { return x - total.maximum - normalizer; });
    } else {
        items.Map([=](float x) { return math::FastExp(x - total.maximum) * normalizer; });
    }
    items.Store(tiling, problem.output, run);
}

std::size_t TotalBytes(const Problem& problem) {
    return PieceBytes({.rows = problem.input.rows, .pieces = 1}, sizeof(Total));
}

}  // namespace

std::size_t CudaScratchBytes(const Problem& problem, const DeviceLimits& limits) {
    if (PlanMap(problem.input, limits).pieces == 1) return 0;
    return TotalBytes(problem) + FoldBytes(PlanFold(problem.input, limits), sizeof(Total), limits);
}

void RunCuda(const Problem& problem, const DeviceLimits& limits, void* scratch, CUstream_st* stream) {
    const Tiling tiling = PlanMap(problem.input, limits);
    auto* totals = static_cast<Total*>(tiling.pieces > 1 ? scratch : nullptr);
    if (totals != nullptr) {
        FoldRows(kWhat, TotalOp{problem.input, totals}, PlanFold(problem.input, limits), limits,
                 static_cast<std::byte*>(scratch) + TotalBytes(problem), stream);
    }
    LaunchTiles<NormalizeKernel>(kWhat, tiling, stream, problem, static_cast<const Total*>(totals));
}

}  // namespace kbest::softmax
