// Sums and means on a GPU.
#include "fold/reduce/cuda/sum.h"

#include "fold/reduce/cuda/narrow_rows.cuh"

namespace kbest::fold {
namespace cuda {
namespace {

constexpr const char* kWhat = "launching a sum";

// Not inlined, since a run would hold 32 copies of each.
template <class Real>
struct Curves {
    __device__ __noinline__ static Real Exp(Real x) { return exp(x); }
    __device__ __noinline__ static Real Pow(Real x, Real power) { return pow(x, power); }
};

template <class Wide, class Source = Wide>
struct SumOp {
    using State = Wide;
    static constexpr bool kFinishes = true;

    SumProblem problem;

    __device__ Wide Identity() const { return 0; }
    __device__ Wide Merge(Wide left, Wide right) const { return Plus(left, right); }

    __device__ Wide Leaf(const Tiling& tiling, const Run& run) const {
        Items<Wide> items;
        items.template Load<Source>(tiling, problem.input, run);
        if (run.count == 0) return 0;
        if constexpr (!std::is_integral_v<Source>)
            problem.ForEachStep<Wide>(run.row, Curves<Wide>{}, [&](auto step) { items.Map(step); });
        items.Pad(run, 0);
        return items.Fold([](Wide x) { return x; }, [](Wide a, Wide b) { return Plus(a, b); });
    }

    template <class T>
    __device__ std::uint16_t Padding() const {
        return 0;
    }

    // For a sum with no steps.
    template <class T>
    __device__ float Leaf(const NarrowTile<T>& tile) const {
        float sums[tile.kLoads];
#pragma unroll
        for (int i = 0; i < tile.kLoads; ++i) {
            const auto item = [&](int j) { return math::Widen(math::BitCast<T>(tile.vectors[i][j])); };
            sums[i] =
                ((item(0) + item(1)) + (item(2) + item(3))) + ((item(4) + item(5)) + (item(6) + item(7)));
        }
        // Two lanes that add their sums split the work: each keeps every other load. So the lanes' low bits
        // come to number the loads, whose sums meet last.
        int distance = 1;
#pragma unroll
        for (int kept = tile.kLoads / 2; kept > 0; kept /= 2, distance *= 2) {
            const bool keepsOdd = (LaneId() & distance) != 0;
#pragma unroll
            for (int i = 0; i < kept; ++i)
                sums[i] = (keepsOdd ? sums[2 * i + 1] : sums[2 * i]) +
                          __shfl_xor_sync(kFullWarp, keepsOdd ? sums[2 * i] : sums[2 * i + 1], distance);
        }
#pragma unroll
        for (const int other : {8, 16, 1, 2, 4}) sums[0] += __shfl_xor_sync(kFullWarp, sums[0], other);
        return sums[0];
    }

    __device__ void Finish(std::int64_t row, Wide sum) const {
        // Padding turns -0 into +0 in some plans, so this does in all.
        if constexpr (!std::is_integral_v<Wide>) sum = (sum + 0) / static_cast<Wide>(problem.divisor);
        WriteWide(problem.output[row], sum);
    }
};

}  // namespace

void LaunchPieceSums(const Table& input, const Tiling& tiling, void* sums, CUstream_st* stream) {
    DispatchDataType<WideTypes>(WideType(input.type), [&]<class Wide>(std::type_identity<Wide>) {
        SumOp<Wide> op{};
        op.problem.input = input;
        LaunchTiles<FoldKernel<SumOp<Wide>>>(kWhat, tiling, stream, op, static_cast<const Wide*>(nullptr),
                                             static_cast<Wide*>(sums));
    });
}

}  // namespace cuda

void RunCuda(core::Stages& stages, const SumProblem& problem) {
    if (cuda::SuitsNarrowRows(problem.input) && !problem.HasSteps())
        return cuda::FoldNarrowRows(stages, cuda::kWhat, cuda::SumOp<float>{problem});
    const auto run = [&](const auto& op) { cuda::FoldRows(stages, cuda::kWhat, op, problem.input); };
    if (WideType(problem.input.type) != WideType(problem.output.type))
        return run(cuda::SumOp<double, std::int64_t>{problem});
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        run(cuda::SumOp<Wide>{problem});
    });
}

}  // namespace kbest::fold
