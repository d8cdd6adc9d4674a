// The reductions on the host.
#include "fold/cpu/fold.h"
#include "fold/cpu/short_rows.h"
#include "fold/cpu/sum_op.h"
#include "fold/problem.h"
#include "fold/reduce/cpu/best_kernels.h"
#include "fold/reduce/cpu/columns.h"
#include "fold/reduce/cpu/results.h"
#include "fold/reduce/cpu/small_rows.h"

namespace kbest::fold {
namespace cpu {
namespace {

template <class Number>
struct BestOp {
    using Wide = Number;
    using State = Best<Wide>;

    const BestProblem& problem;
    const BestKernels<Wide>& ofInput = ChooseBestKernels<Wide>(problem.input.type);
    const BestKernels<Wide>& ofTile = ChooseBestKernels<Wide>(DataTypeOf<Wide>());

    [[nodiscard]] State Identity() const { return {problem.Worst<Wide>(), 0}; }

    void Add(State* best, const Tile<Wide>& tile, const Chunk& chunk) const {
        for (int r = 0; r < chunk.rows; ++r) {
            const Lines items{tile.Input(r), chunk.count};
            Wide own = 0;
            ofTile.along(items, problem.largest, &own);
            if (problem.IsBetter(own, best[r].value)) best[r] = Located(ofTile, items, chunk.first, own);
        }
    }

    [[nodiscard]] bool ReadsInPlace() const { return true; }

    [[nodiscard]] State OfSegment(const core::Row& row, std::int64_t first, int count) const {
        std::array<Wide, kSegmentChunks> own;
        const int chunks = ReduceChunks(row, first, count, own.data(), [&](const Lines& lines, Wide* best) {
            ofInput.along(lines, problem.largest, best);
        });
        const Lines all{own.data(), chunks};
        Wide best = 0;
        ofTile.along(all, problem.largest, &best);
        const int start = Located(ofTile, all, 0, best).index * kChunkItems;
        const Lines chunk{row.Bytes(first + start), std::min(kChunkItems, count - start)};
        return Located(ofInput, chunk, first + start, best);
    }

    // A value that a line holds, with its index if that is needed. The line begins at index `first`.
    [[nodiscard]] State Located(const BestKernels<Wide>& kernels, const Lines& line, std::int64_t first,
                                Wide value) const {
        int place = 0;
        if (NeedsIndex(problem, value)) kernels.find(line, &value, &place);
        return {value, static_cast<int>(first) + place};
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
    if (cpu::SumSmallRows(problem, plan) || cpu::SumColumns(problem, plan)) return;
    DispatchDataType<WideTypes>(WideType(problem.output.type), [&]<class Wide>(std::type_identity<Wide>) {
        if (plan.IsShort()) return cpu::SumShortRows<Wide>(problem, plan);
        cpu::FoldRows(cpu::SumOp<Wide>{problem}, plan, scratch,
                      [&](std::int64_t first, int rows, const auto* sums) {
                          cpu::WriteSums<Wide>(problem, first, rows, sums);
                      });
    });
}

void RunCpu(const BestProblem& problem, const cpu::Plan& plan, void* scratch) {
    if (cpu::FindInSmallRows(problem, plan) || cpu::FindInColumns(problem, plan)) return;
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        if (plan.IsShort()) return cpu::FindInShortRows<Wide>(problem, plan);
        cpu::FoldRows(cpu::BestOp<Wide>{problem}, plan, scratch,
                      [&](std::int64_t first, int rows, const Best<Wide>* best) {
                          cpu::WriteBest<Wide>(problem, first, rows, [&](int r) { return best[r]; });
                      });
    });
}

}  // namespace kbest::fold
