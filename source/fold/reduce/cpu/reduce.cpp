// The reductions on the host.
#include "fold/cpu/fold.h"
#include "fold/cpu/short_rows.h"
#include "fold/cpu/sum_op.h"
#include "fold/problem.h"
#include "fold/reduce/cpu/columns.h"
#include "fold/reduce/cpu/results.h"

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

    void Add(State* best, const Tile<Wide>& tile, const Chunk& chunk) const {
        std::array<Wide, kMaxGroupRows> own;
        kernels.best(tile.Inputs(), chunk.rows, chunk.count, problem.largest, problem.Worst<Wide>(),
                     own.data());
        for (int r = 0; r < chunk.rows; ++r) {
            if (!problem.IsBetter(own[r], best[r].value)) continue;
            best[r].value = own[r];
            if (NeedsIndex(problem, own[r]))
                best[r].index =
                    static_cast<int>(chunk.first) + kernels.find(tile.Input(r), chunk.count, own[r]);
        }
    }

    void Merge(State& best, const State& later) const {
        if (problem.IsBetter(later.value, best.value)) best = later;
    }
};

// Calls finish(firstRow, rows, states) for every group.
template <class Op, class Finish>
void FoldRows(const Op& op, const Plan& plan, void* scratch, Finish finish) {
    const Fold fold(op, plan, op.problem.input, scratch);
    ForEachTask(plan, plan.groups, [&](std::int64_t group) {
        finish(group * plan.groupRows, plan.RowsOf(group), fold.Totals(group).data());
    });
}

template <class Wide>
void SumShortRows(const SumProblem& problem, const Plan& plan) {
    const auto& kernels = Choose<WideKernels<Wide>>();
    ForEachShortGroup<Wide>(plan, problem.input, [&](ShortRows<Wide>& group) {
        auto& at = group.at;
        if constexpr (!std::is_integral_v<Wide>) {
            for (int r = 0; problem.HasSteps() && r < group.rows; ++r) {
                problem.ForEachStep<Wide>(group.firstRow + r, typename SumOp<Wide>::Curves{}, [&](auto step) {
                    for (int i = 0; i < group.n; ++i) at[i][r] = step(at[i][r]);
                });
            }
        }
        for (int i = 1; i < group.n; ++i) kernels.addEach(at[i], at[0], group.rows);
        WriteSums<Wide>(problem, group.firstRow, group.rows, at[0]);
    });
}

template <class Wide>
void FindInShortRows(const BestProblem& problem, const Plan& plan) {
    const auto& kernels = Choose<WideKernels<Wide>>();
    ForEachShortGroup<Wide>(plan, problem.input, [&](ShortRows<Wide>& group) {
        std::array<int, kShortGroupRows> index{};
        for (int i = 1; i < group.n; ++i)
            kernels.keepBetter(group.at[i], group.at[0], index.data(), group.rows, i, problem.largest);
        WriteBest<Wide>(problem, group.firstRow, group.rows, [&](int r) {
            return Best<Wide>{group.at[0][r], index[r]};
        });
    });
}

}  // namespace
}  // namespace cpu

void RunCpu(const SumProblem& problem, const cpu::Plan& plan, void* scratch) {
    if (cpu::SumColumns(problem, plan)) return;
    DispatchDataType<WideTypes>(WideType(problem.output.type), [&]<class Wide>(std::type_identity<Wide>) {
        if (plan.IsShort()) return cpu::SumShortRows<Wide>(problem, plan);
        cpu::FoldRows(cpu::SumOp<Wide>{problem}, plan, scratch,
                      [&](std::int64_t first, int rows, const auto* sums) {
                          cpu::WriteSums<Wide>(problem, first, rows, sums);
                      });
    });
}

void RunCpu(const BestProblem& problem, const cpu::Plan& plan, void* scratch) {
    if (cpu::FindInColumns(problem, plan)) return;
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        if (plan.IsShort()) return cpu::FindInShortRows<Wide>(problem, plan);
        cpu::FoldRows(cpu::BestOp<Wide>{problem}, plan, scratch,
                      [&](std::int64_t first, int rows, const Best<Wide>* best) {
                          cpu::WriteBest<Wide>(problem, first, rows, [&](int r) { return best[r]; });
                      });
    });
}

}  // namespace kbest::fold
