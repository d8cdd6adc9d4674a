// The reductions on the host.
#include "core/math/integer.h"
#include "fold/cpu/fold.h"
#include "fold/cpu/kernels.h"
#include "fold/cpu/short_rows.h"
#include "fold/cpu/sum_op.h"
#include "fold/problem.h"
#include "fold/reduce/cpu/best_kernels.h"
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

// A batch that is read a second time, for its winners' places, is still in L1.
constexpr std::int64_t kBatchBytes = 16384;

// Contiguous rows of one segment are read where they lie, and their results are written in batches.
bool SuitsBatches(const Table& input, std::int64_t mostItems) {
    return input.strides.along == 1 && input.length > 1 && input.length <= mostItems;
}

// Neighbouring rows.
struct Batch {
    const Table& input;
    std::int64_t firstRow;
    int rows;

    // Calls reduce(lines, r) for the evenly spaced rows from each r on.
    template <class Reduce>
    void ForEachStretch(Reduce reduce) const {
        cpu::ForEachStretch(input, firstRow, rows,
                            [&](const core::Row& row, std::int64_t stride, int r, int count) {
                                reduce(Lines{row.Bytes(0), static_cast<int>(input.length), count, stride}, r);
                            });
    }
};

template <class Visit>
void ForEachBatch(const Table& input, const Plan& plan, const Visit& visit) {
    const std::int64_t most =
        std::clamp<std::int64_t>(kBatchBytes / (plan.n * UnitSize(input.type)), 1, kMaxResults);
    ForEachTask(plan, math::CeilDiv(plan.rows, most), [&](std::int64_t batch) {
        visit(Batch{input, batch * most, static_cast<int>(std::min(most, plan.rows - batch * most))});
    });
}

template <class Wide>
void SumBatches(const SumProblem& problem, const Plan& plan) {
    const SumOp<Wide> op{problem};
    const auto sum = plan.IsShort() ? op.ofInput.alongInTurn : op.ofInput.along;
    ForEachBatch(problem.input, plan, [&](const Batch& batch) {
        if (plan.n > kChunkItems) {
            std::array<typename SumOp<Wide>::State, kMaxResults> totals;
            for (int r = 0; r < batch.rows; ++r)
                totals[r] = op.OfSegment(problem.input[batch.firstRow + r], 0, static_cast<int>(plan.n));
            return WriteSums<Wide>(problem, batch.firstRow, batch.rows, totals.data());
        }
        std::array<Wide, kMaxResults> sums;
        batch.ForEachStretch([&](const Lines& lines, int r) { sum(lines, &sums[r]); });
        WriteSums<Wide>(problem, batch.firstRow, batch.rows, sums.data());
    });
}

template <class Wide>
void FindInBatches(const BestProblem& problem, const Plan& plan) {
    const auto& kernels = ChooseBestKernels<Wide>(problem.input.type);
    ForEachBatch(problem.input, plan, [&](const Batch& batch) {
        std::array<Wide, kMaxResults> best;
        batch.ForEachStretch(
            [&](const Lines& lines, int r) { kernels.along(lines, problem.largest, &best[r]); });
        if (WriteValuesAlone(problem, kernels, batch.firstRow, batch.rows, best.data())) return;
        std::array<int, kMaxResults> places;
        batch.ForEachStretch([&](const Lines& lines, int r) { kernels.find(lines, &best[r], &places[r]); });
        WriteBest<Wide>(problem, batch.firstRow, batch.rows, [&](int r) {
            return Best<Wide>{best[r], places[r]};
        });
    });
}

template <class Wide>
void Reduce(const SumProblem& problem, const Plan& plan, void* scratch) {
    if (!problem.HasSteps() && SuitsBatches(problem.input, kSegmentItems))
        return SumBatches<Wide>(problem, plan);
    if (plan.IsShort()) return SumShortRows<Wide>(problem, plan);
    FoldRows(SumOp<Wide>{problem}, plan, scratch, [&](std::int64_t first, int rows, const auto* sums) {
        WriteSums<Wide>(problem, first, rows, sums);
    });
}

template <class Wide>
void Reduce(const BestProblem& problem, const Plan& plan, void* scratch) {
    // The places in so few items are found faster with a row in each lane.
    constexpr std::int64_t kTinyItems = 5;
    // A longer row is searched again only in the chunk that holds its best.
    const std::int64_t mostItems = problem.wantsIndex ? kChunkItems : kSegmentItems;
    if (SuitsBatches(problem.input, mostItems) && !(problem.wantsIndex && plan.n <= kTinyItems))
        return FindInBatches<Wide>(problem, plan);
    if (plan.IsShort()) return FindInShortRows<Wide>(problem, plan);
    FoldRows(BestOp<Wide>{problem}, plan, scratch, [&](std::int64_t first, int rows, const Best<Wide>* best) {
        WriteBest<Wide>(problem, first, rows, [&](int r) { return best[r]; });
    });
}

}  // namespace
}  // namespace cpu

void RunCpu(const SumProblem& problem, const cpu::Plan& plan, void* scratch) {
    if (cpu::SumColumns(problem, plan)) return;
    DispatchDataType<WideTypes>(WideType(problem.output.type), [&]<class Wide>(std::type_identity<Wide>) {
        cpu::Reduce<Wide>(problem, plan, scratch);
    });
}

void RunCpu(const BestProblem& problem, const cpu::Plan& plan, void* scratch) {
    if (cpu::FindInColumns(problem, plan)) return;
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        cpu::Reduce<Wide>(problem, plan, scratch);
    });
}

}  // namespace kbest::fold
