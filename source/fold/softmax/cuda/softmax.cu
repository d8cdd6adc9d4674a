// Softmax and LogSoftmax on a GPU. Rows that fit in a block are read once. Longer ones are folded first,
// along the same tree, and then read again.
#include "core/math/exp.cuh"
#include "fold/cuda/fold.cuh"
#include "fold/softmax/problem.h"

namespace kbest::softmax {
namespace {

using namespace fold::cuda;

constexpr const char* kWhat = "launching a softmax";

__device__ float Exp(float x) { return math::FastExp(x); }
// Not inlined, since a run's 16 copies would not fit in registers together.
__device__ __noinline__ double Exp(double x) { return exp(x); }

// The same number, which the compiler cannot tell.
__device__ float Opaque(float x) {
    asm volatile("" : "+f"(x));
    return x;
}
__device__ double Opaque(double x) {
    asm volatile("" : "+d"(x));
    return x;
}

template <class Wide>
struct alignas(2 * sizeof(Wide)) Total {
    Wide maximum;
    Wide rest;  // see core/math/log_sum.h
};

template <class Wide>
__device__ Total<Wide> TotalOf(Items<Wide>& items, const Run& run, bool isLog) {
    items.Pad(run, -INFINITY);
    const Wide maximum = fmax(
        kLeastMaximum<Wide>, items.Fold([](Wide x) { return x; }, [](Wide a, Wide b) { return fmax(a, b); }));
    const auto add = [](Wide a, Wide b) { return a + b; };
    const Wide sum = items.Fold([=](Wide x) { return Exp(x - maximum); }, add);
    if (!isLog || run.count == 1 || !math::IsDominated(sum)) return {maximum, sum - 1};
    // A compiler that saw the same terms twice would keep them all, in registers that it does not have.
    const Wide again = Opaque(maximum);
    return {maximum, items.Fold([=](Wide x) { return x == again ? 0 : Exp(x - again); }, add)};
}

template <class Wide>
struct TotalOp {
    using State = Total<Wide>;
    static constexpr bool kFinishes = false;

    core::Table input;
    bool isLog;

    __device__ State Identity() const { return {kLeastMaximum<Wide>, -1}; }

    __device__ State Merge(State left, State right) const {
        const State high = right.maximum > left.maximum ? right : left;
        const State low = right.maximum > left.maximum ? left : right;
        return {high.maximum, fma(1 + low.rest, Exp(low.maximum - high.maximum), high.rest)};
    }

    __device__ State Leaf(const Tiling& tiling, const Run& run) const {
        Items<Wide> items;
        items.Load(tiling, input, run);
        return TotalOf(items, run, isLog);
    }
};

constexpr int kPiecesPerThread = 2;

// Each 2^levels neighbouring threads share out all pieces of their row.
template <class Wide>
__device__ void LoadPieces(const Tiling& tiling, const Place& place, const PieceStates<Total<Wide>>& pieces,
                           int levels, Total<Wide> (&own)[kPiecesPerThread]) {
    const int first = (place.rowThread & ((1 << levels) - 1)) * kPiecesPerThread;
#pragma unroll
    for (int i = 0; i < kPiecesPerThread; ++i) {
        const bool exists = place.row < tiling.rows && first + i < pieces.count;
        own[i] = exists ? pieces.states[place.row * pieces.count + first + i] : TotalOp<Wide>{}.Identity();
    }
}

// Whole rows have no `pieces`. Otherwise every block merges its rows' pieces for itself, which saves a
// launch.
template <class Wide>
__global__ void __launch_bounds__(kMaxThreads)
    NormalizeKernel(const Tiling tiling, const Problem problem, const PieceStates<Total<Wide>> pieces) {
    const Place place = Place::FromTheEnd(tiling);
    const Run run = place.RunAt(tiling);
    const bool isWhole = pieces.states == nullptr;
    const int levels =
        isWhole ? tiling.rowThreadBits : Place::LevelsFor((pieces.count + 1) / kPiecesPerThread);
    Total<Wide> pair[kPiecesPerThread] = {};
    Items<Wide> items;
    items.AwaitAndLoad(tiling, problem.input, run, [&] {
        if (!isWhole) LoadPieces(tiling, place, pieces, levels, pair);
    });

    const Total<Wide> own =
        isWhole ? TotalOf(items, run, problem.isLog) : TotalOp<Wide>{}.Merge(pair[0], pair[1]);
    const Total<Wide> total = place.Climb(TotalOp<Wide>{}, own, levels);

    const Wide normalizer = problem.Normalizer(total.rest);
    if (problem.isLog) {
        items.Map([=](Wide x) { return x - total.maximum - normalizer; });
    } else {
        items.Map([=](Wide x) { return Exp(x - total.maximum) * normalizer; });
    }
    items.Store(tiling, problem.output, run);
}

template <class Wide>
void Run(core::Stages& stages, const Problem& problem) {
    const Tiling tiling = PlanMap(problem.input, *stages.Gpu());
    PieceStates<Total<Wide>> pieces;
    if (tiling.pieces > 1) {
        pieces = FoldRows(stages, kWhat, TotalOp<Wide>{problem.input, problem.isLog}, problem.input,
                          kPiecesPerThread << tiling.rowThreadBits);
    }
    if (stages.IsRunning())
        LaunchTiles<NormalizeKernel<Wide>>(kWhat, tiling, stages.GpuStream(), problem, pieces);
}

}  // namespace

void RunCuda(core::Stages& stages, const Problem& problem) {
    (problem.input.type == X_DOUBLE ? Run<double> : Run<float>)(stages, problem);
}

}  // namespace kbest::softmax
