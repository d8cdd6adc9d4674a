// ReduceMax, ReduceMin and ArgMax on a GPU.
#include "fold/cuda/fold.cuh"
#include "fold/problem.h"

namespace kbest::fold {
namespace cuda {
namespace {

template <class Wide>
struct BestOp {
    using State = Best<Wide>;
    static constexpr bool kFinishes = true;

    BestProblem problem;

    __device__ State Identity() const { return {problem.Worst<Wide>(), 0}; }

    __device__ State Merge(State left, State right) const {
        return problem.IsBetter(right.value, left.value) ? right : left;
    }

    __device__ State Leaf(const Tiling& tiling, const Run& run) const {
        Items<Wide> items;
        items.Load(tiling, problem.input, run);
        if (run.count == 0) return Identity();
        items.Pad(run, problem.Worst<Wide>());
        const State best = problem.largest ? BestOf<true>(items) : BestOf<false>(items);
        return {best.value, static_cast<int>(run.first) + best.index};
    }

    __device__ void Finish(std::int64_t row, State best) const { problem.Finish<Wide>(row, best.index); }

private:
    template <bool kLargest>
    __device__ static State BestOf(const Items<Wide>& items) {
        State best{items.at[0], 0};
#pragma unroll
        for (int i = 1; i < Items<Wide>::kCount; ++i) {
            const Wide x = items.at[i];
            if (kLargest ? BestProblem::IsGreater(x, best.value) : BestProblem::IsGreater(best.value, x))
                best = {x, i};
        }
        return best;
    }
};

}  // namespace
}  // namespace cuda

void RunCuda(core::Stages& stages, const BestProblem& problem) {
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        cuda::FoldRows(stages, "launching a maximum", cuda::BestOp<Wide>{problem}, problem.input);
    });
}

}  // namespace kbest::fold
