// CumSum on the host. A chunk starts from the sum of the segments before it plus that of the chunks before
// it.
#include <utility>

#include "fold/cpu/fold.h"
#include "fold/cpu/kernels.h"
#include "fold/cpu/short_rows.h"
#include "fold/cpu/sum_op.h"
#include "fold/cumsum/problem.h"

namespace kbest::scan {
namespace {

namespace cpu = fold::cpu;

template <class Wide>
void ScanShortRows(const Problem& problem, const cpu::Plan& plan) {
    cpu::ForEachShortGroup<Wide>(plan, problem.input, [&](cpu::ShortRows<Wide>& group) {
        std::array<Wide, cpu::kShortGroupRows> sums{};
        group.ForEach([&, isExclusive = problem.isExclusive](int i, int r) {
            const Wide before = sums[r];
            sums[r] = fold::Plus(before, group.at[i][r]);
            group.at[i][r] = isExclusive ? before : sums[r];
        });
        group.Store(problem.output);
    });
}

template <class Wide>
void ScanRows(const Problem& problem, const cpu::Plan& plan, void* scratch) {
    using Sums = cpu::States<cpu::SumOp<Wide>>;
    const fold::SumProblem plainSum{.input = problem.input, .output = {}, .shift = {}, .terms = {}};
    const cpu::SumOp<Wide> op{plainSum};
    const auto scan = cpu::Choose<cpu::WideKernels<Wide>>().scan;
    const cpu::Fold fold(op, plan, problem.input, scratch);

    // Returns the segment's own sums, unless it is the last.
    const auto scanSegment = [&](std::int64_t group, std::int64_t segment, const Sums& before) {
        Sums sums{};
        const auto scanChunk = [&](cpu::Tile<Wide>& tile, const cpu::Chunk& chunk) {
            // The sums come first, since the output may be the input.
            const Sums earlier = sums;
            if (chunk.first + chunk.count < plan.n) op.Add(sums.data(), tile, chunk);
            for (int r = 0; r < chunk.rows; ++r) {
                const auto base = static_cast<Wide>(fold::Plus(before[r], earlier[r]));
                scan(tile.Input(r), tile.Output(problem.output, chunk, r), chunk.count, base,
                     problem.isExclusive);
            }
            tile.Store(problem.output, chunk);
        };
        cpu::ForEachChunk<Wide>(plan, problem.input, group, segment, scanChunk);
        return sums;
    };

    if (!plan.isSplit) {
        return cpu::ForEachTask(plan, plan.groups, [&](std::int64_t group) {
            Sums before{};
            for (std::int64_t segment = 0; segment < plan.segments; ++segment)
                fold.Merge(before, scanSegment(group, segment, before), group);
        });
    }
    for (std::int64_t group = 0; group < plan.groups; ++group) {
        Sums before{};
        for (Sums& sums : fold.Stored(group)) fold.Merge(before, std::exchange(sums, before), group);
    }
    cpu::ShareSegments(plan, [&](std::int64_t group, std::int64_t segment) {
        scanSegment(group, segment, fold.Stored(group)[segment]);
    });
}

}  // namespace

void RunCpu(const Problem& problem, const cpu::Plan& plan, void* scratch) {
    DispatchDataType<fold::WideTypes>(fold::WideType(problem.input.type),
                                      [&]<class Wide>(std::type_identity<Wide>) {
                                          if (plan.IsShort()) return ScanShortRows<Wide>(problem, plan);
                                          ScanRows<Wide>(problem, plan, scratch);
                                      });
}

}  // namespace kbest::scan
