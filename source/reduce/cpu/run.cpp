// The reductions on the host.
#include "reduce/cpu/fold.h"
#include "reduce/cpu/sum_op.h"
#include "reduce/problem.h"

namespace kbest::reduce {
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
        for (int r = 0; r < RowsOfGroup(plan, group); ++r) finish(group * plan.groupRows + r, totals[r]);
    });
}

}  // namespace
}  // namespace cpu

void RunCpu(const SumProblem& problem, const cpu::Plan& plan, void* scratch) {
    VisitWideType(problem.output.type, [&]<class Wide>(Wide) {
        cpu::FoldRows(cpu::SumOp<Wide>{problem}, plan, scratch, [&](std::int64_t row, auto sum) {
            if constexpr (!std::is_integral_v<Wide>) sum /= problem.divisor;
            problem.output.Write(row, static_cast<Wide>(sum));
        });
    });
}

void RunCpu(const BestProblem& problem, const cpu::Plan& plan, void* scratch) {
    VisitWideType(problem.input.type, [&]<class Wide>(Wide) {
        cpu::FoldRows(
            cpu::BestOp<Wide>{problem}, plan, scratch,
            [&](std::int64_t row, const Best<Wide>& best) { problem.Finish<Wide>(row, best.index); });
    });
}

}  // namespace kbest::reduce
