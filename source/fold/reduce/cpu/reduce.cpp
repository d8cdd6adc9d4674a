// The reductions on the host.
#include "fold/cpu/fold.h"
#include "fold/cpu/short_rows.h"
#include "fold/cpu/sum_op.h"
#include "fold/problem.h"

namespace kbest::fold {
namespace cpu {
namespace {

template <class Number>
struct BestOp {
    using Wide = Number;
    using State = Best<Wide>;

    const BestProblem& problem;
    const WideKernels<Wide>& kernels = Choose<WideKernels<Wide>>();

    [[nodiscard]] State Identity() const { return {problem.Worst<Wide>(), 0}; }

    void Add(State& best, const Tile<Wide>& tile, const Chunk& chunk, int r) const {
        const Wide value = kernels.best(tile.Input(r), chunk.count, problem.largest, problem.Worst<Wide>());
        if (problem.IsBetter(value, best.value))
            best = {value, static_cast<int>(chunk.first) + kernels.find(tile.Input(r), chunk.count, value)};
    }

    void Merge(State& best, const State& later) const {
        if (problem.IsBetter(later.value, best.value)) best = later;
    }
};

// Calls finish(row, state) for every row.
template <class Op, class Finish>
void FoldRows(const Op& op, const Plan& plan, void* scratch, Finish finish) {
    const Fold fold(op, plan, op.problem.input, scratch);
    ForEachTask(plan, plan.groups, [&](std::int64_t group) {
        const States<Op> totals = fold.Totals(group);
        for (int r = 0; r < plan.RowsOf(group); ++r) finish(group * plan.groupRows + r, totals[r]);
    });
}

template <class Wide>
void SumShortRows(const SumProblem& problem, const Plan& plan) {
    ForEachShortGroup<Wide>(plan, problem.input, [&](ShortRows<Wide>& group) {
        auto& at = group.at;
        if constexpr (!std::is_integral_v<Wide>) {
            for (int r = 0; problem.HasSteps() && r < group.rows; ++r) {
                problem.ForEachStep<Wide>(group.firstRow + r, typename SumOp<Wide>::Curves{}, [&](auto step) {
                    for (int i = 0; i < group.n; ++i) at[i][r] = step(at[i][r]);
                });
            }
        }
        group.ForEach(1, [&](int i, int r) { at[0][r] = Plus(at[0][r], at[i][r]); });
        if constexpr (!std::is_integral_v<Wide>) {
            const auto divisor = static_cast<Wide>(problem.divisor);
            for (int r = 0; r < group.rows; ++r) at[0][r] /= divisor;
        }
        group.Store(problem.output, 1);
    });
}

template <class Wide>
void FindInShortRows(const BestProblem& problem, const Plan& plan) {
    ForEachShortGroup<Wide>(plan, problem.input, [&](ShortRows<Wide>& group) {
        std::array<Wide, kShortGroupRows> best;
        std::copy_n(group.at[0], group.rows, best.begin());
        std::array<int, kShortGroupRows> index{};
        const auto take = [&](int i, int r, bool wins) {
            const Wide item = group.at[i][r];
            const Wide held = best[r];
            best[r] = wins ? item : held;
            index[r] = std::max(index[r], wins ? i : 0);
        };
        if (problem.largest) {
            group.ForEach(1,
                          [&](int i, int r) { take(i, r, BestProblem::IsGreater(group.at[i][r], best[r])); });
        } else {
            group.ForEach(1,
                          [&](int i, int r) { take(i, r, BestProblem::IsGreater(best[r], group.at[i][r])); });
        }
        for (int r = 0; r < group.rows; ++r) problem.Finish<Wide>(group.firstRow + r, index[r]);
    });
}

}  // namespace
}  // namespace cpu

void RunCpu(const SumProblem& problem, const cpu::Plan& plan, void* scratch) {
    DispatchDataType<WideTypes>(WideType(problem.output.type), [&]<class Wide>(std::type_identity<Wide>) {
        if (plan.IsShort()) return cpu::SumShortRows<Wide>(problem, plan);
        cpu::FoldRows(cpu::SumOp<Wide>{problem}, plan, scratch, [&](std::int64_t row, auto sum) {
            if constexpr (!std::is_integral_v<Wide>) sum /= problem.divisor;
            WriteWide(problem.output[row], static_cast<Wide>(sum));
        });
    });
}

void RunCpu(const BestProblem& problem, const cpu::Plan& plan, void* scratch) {
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        if (plan.IsShort()) return cpu::FindInShortRows<Wide>(problem, plan);
        cpu::FoldRows(
            cpu::BestOp<Wide>{problem}, plan, scratch,
            [&](std::int64_t row, const Best<Wide>& best) { problem.Finish<Wide>(row, best.index); });
    });
}

}  // namespace kbest::fold
