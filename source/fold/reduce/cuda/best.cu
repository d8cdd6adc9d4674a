// ReduceMax, ReduceMin and ArgMax on a GPU.
#include "fold/problem.h"
#include "fold/reduce/cuda/narrow_rows.cuh"

namespace kbest::fold {
namespace cuda {
namespace {

constexpr const char* kBestWhat = "launching a maximum";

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

    template <class T>
    __device__ std::uint16_t Padding() const {
        return problem.largest ? select::Order<T>::kLeast : 0x7FFF;  // NaN is the greatest
    }

    // The first of the best vectors, and then the first of its best items.
    template <class T>
    __device__ State Leaf(const NarrowTile<T>& tile) const {
        constexpr unsigned kLast = tile.kLoads * kWarpSize - 1;
        const auto bestVector = [&](bool isLargest) {
            unsigned best = 0;
#pragma unroll
            for (int i = 0; i < tile.kLoads; ++i)
                best = max(best, select::BestKey(tile.vectors[i], {isLargest}) * (kLast + 1) +
                                     (kLast - i * kWarpSize - LaneId()));
            return WarpReduce(best, MaxOp{});
        };
        const unsigned best = problem.largest ? bestVector(true) : bestVector(false);
        const auto key = static_cast<std::uint16_t>(best / (kLast + 1));
        const float value = math::Widen(math::BitCast<T>(select::FromKey<T>(key, {problem.largest})));
        const int first = static_cast<int>(kLast - best % (kLast + 1)) * tile.kWidth;
        const int item = min(first + LaneId() % tile.kWidth, tile.count - 1);
        const unsigned hits =
            __ballot_sync(kFullWarp, select::ToKey<T>(tile.start[item], {problem.largest}) == key);
        return {value, static_cast<int>(tile.first) + first + __ffs(static_cast<int>(hits)) - 1};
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
    if (cuda::SuitsNarrowRows(problem.input))
        return cuda::FoldNarrowRows(stages, cuda::kBestWhat, cuda::BestOp<float>{problem});
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        cuda::FoldRows(stages, cuda::kBestWhat, cuda::BestOp<Wide>{problem}, problem.input);
    });
}

}  // namespace kbest::fold
