// Sums and means on a GPU.
#include "fold/reduce/cuda/sum.h"

#include "fold/cuda/fold.cuh"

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
    const auto run = [&](const auto& op) { cuda::FoldRows(stages, cuda::kWhat, op, problem.input); };
    if (WideType(problem.input.type) != WideType(problem.output.type))
        return run(cuda::SumOp<double, std::int64_t>{problem});
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        run(cuda::SumOp<Wide>{problem});
    });
}

}  // namespace kbest::fold
