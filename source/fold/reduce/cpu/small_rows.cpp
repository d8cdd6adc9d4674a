#include "fold/reduce/cpu/small_rows.h"

#include <algorithm>
#include <array>

#include "core/math/integer.h"
#include "fold/cpu/stretches.h"
#include "fold/cpu/sum_op.h"
#include "fold/reduce/cpu/best_kernels.h"
#include "fold/reduce/cpu/results.h"

namespace kbest::fold::cpu {
namespace {

// A batch that is read a second time, for its winners' places, is still in L1.
constexpr std::int64_t kBatchBytes = 16384;

bool Suits(const Table& input, std::int64_t mostItems) {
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
void Sum(const SumProblem& problem, const Plan& plan) {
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
void Find(const BestProblem& problem, const Plan& plan) {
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

}  // namespace

bool SumSmallRows(const SumProblem& problem, const Plan& plan) {
    if (problem.HasSteps() || !Suits(problem.input, kSegmentItems)) return false;
    DispatchDataType<WideTypes>(WideType(problem.output.type),
                                [&]<class Wide>(std::type_identity<Wide>) { Sum<Wide>(problem, plan); });
    return true;
}

bool FindInSmallRows(const BestProblem& problem, const Plan& plan) {
    // The places in so few items are found faster with a row in each lane.
    constexpr std::int64_t kTinyItems = 5;
    // A longer row is searched again only in the chunk that holds its best.
    const std::int64_t mostItems = problem.wantsIndex ? kChunkItems : kSegmentItems;
    if (!Suits(problem.input, mostItems) || (problem.wantsIndex && plan.n <= kTinyItems)) return false;
    DispatchDataType<WideTypes>(WideType(problem.input.type),
                                [&]<class Wide>(std::type_identity<Wide>) { Find<Wide>(problem, plan); });
    return true;
}

}  // namespace kbest::fold::cpu
