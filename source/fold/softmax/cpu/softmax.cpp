// Softmax and LogSoftmax on the host: one pass for each row's maximum and sum, and one to write.
#include <algorithm>
#include <cmath>
#include <utility>

#include "fold/cpu/fold.h"
#include "fold/cpu/kernels.h"
#include "fold/cpu/short_rows.h"
#include "fold/softmax/problem.h"

namespace kbest::softmax {
namespace {

namespace cpu = fold::cpu;

// Doubles take these three plain loops instead of vector kernels.
double Maximum(const double* x, int count, double least) {
    for (int i = 0; i < count; ++i) least = x[i] > least ? x[i] : least;
    return least;
}
double SumExp(const double* x, int count, double top) {
    double sum = 0;
    for (int i = 0; i < count; ++i) sum += std::exp(x[i] - top);
    return sum;
}
void Normalize(const double* x, double* y, int count, double top, double normalizer, bool isLog) {
    for (int i = 0; i < count; ++i)
        y[i] = isLog ? x[i] - top - normalizer : std::exp(x[i] - top) * normalizer;
}

template <class Wide>
cpu::SoftmaxKernels<Wide> KernelsFor() {
    if constexpr (std::is_same_v<Wide, double>) {
        return {Maximum, SumExp, Normalize};
    } else {
        return cpu::Choose<cpu::SoftmaxKernels<Wide>>();
    }
}

template <class Real>
struct SumExpOp {
    using Wide = Real;

    struct State {
        Wide maximum;
        double rest;  // see core/math/log_sum.h
    };

    bool isLog;
    cpu::SoftmaxKernels<Wide> kernels = KernelsFor<Wide>();

    [[nodiscard]] State Identity() const { return {kLeastMaximum<Wide>, -1}; }

    void Add(State* states, const cpu::Tile<Wide>& tile, const cpu::Chunk& chunk) const {
        for (int r = 0; r < chunk.rows; ++r) AddRow(states[r], tile.Input(r), chunk);
    }

    void AddRow(State& state, const Wide* items, const cpu::Chunk& chunk) const {
        const Wide maximum = kernels.maximum(items, chunk.count, state.maximum);
        const Wide sum = kernels.sumExp(items, chunk.count, maximum);
        if (!(maximum > state.maximum)) {
            state.rest += sum;
        } else if (!isLog || !math::IsDominated(sum)) {
            Merge(state, {maximum, sum - 1.0});
        } else {
            std::array<Wide, cpu::kChunkItems> others;
            std::replace_copy(items, items + chunk.count, others.begin(), maximum, Wide{-INFINITY});
            Merge(state, {maximum, kernels.sumExp(others.data(), chunk.count, maximum)});
        }
    }

    void Merge(State& state, State later) const {
        if (later.maximum > state.maximum) std::swap(state, later);
        if (later.rest == -1) return;
        state.rest += (1 + later.rest) * std::exp(static_cast<double>(later.maximum) - state.maximum);
    }
};

template <class Wide>
void NormalizeShortRows(const Problem& problem, cpu::ShortRows<Wide>& group) {
    using OneEach = std::array<Wide, cpu::kShortGroupRows>;
    auto& at = group.at;
    OneEach maxima;
    maxima.fill(kLeastMaximum<Wide>);
    group.ForEach([&](int i, int r) { maxima[r] = std::max(maxima[r], at[i][r]); });
    group.ForEach([&](int i, int r) { at[i][r] -= maxima[r]; });

    // Softmax keeps the exponentials in place of the items.
    const auto kernels = KernelsFor<Wide>();
    OneEach peaks{};  // how many items equal the maximum
    OneEach others{};
    OneEach spare;
    for (int i = 0; i < group.n; ++i) {
        Wide* const terms = problem.isLog ? spare.data() : at[i];
        kernels.normalize(at[i], terms, group.rows, /*maximum=*/0, /*normalizer=*/1, /*isLog=*/false);
        for (int r = 0; r < group.rows; ++r) {
            const Wide peak = terms[r] == 1 ? 1 : 0;
            peaks[r] += peak;
            others[r] += terms[r] - peak;
        }
    }

    OneEach normalizers;
    for (int r = 0; r < group.rows; ++r) normalizers[r] = problem.Normalizer(others[r] + (peaks[r] - 1));
    if (problem.isLog) {
        group.ForEach([&](int i, int r) { at[i][r] -= normalizers[r]; });
    } else {
        group.ForEach([&](int i, int r) { at[i][r] *= normalizers[r]; });
    }
    group.Store(problem.output);
}

template <class Wide>
void Run(const Problem& problem, const cpu::Plan& plan, void* scratch) {
    if (plan.IsShort()) {
        return cpu::ForEachShortGroup<Wide>(plan, problem.input,
                                            [&](auto& group) { NormalizeShortRows(problem, group); });
    }
    using Totals = cpu::States<SumExpOp<Wide>>;
    const SumExpOp<Wide> op{problem.isLog};
    const cpu::Fold fold(op, plan, problem.input, scratch);

    const auto writeSegment = [&](std::int64_t group, std::int64_t segment, const Totals& totals) {
        std::array<Wide, cpu::kMaxGroupRows> normalizers{};
        for (int r = 0; r < plan.RowsOf(group); ++r)
            normalizers[r] = static_cast<Wide>(problem.Normalizer(totals[r].rest));
        cpu::ForEachChunk<Wide>(
            plan, problem.input, group, segment, [&](auto& tile, const cpu::Chunk& chunk) {
                for (int r = 0; r < chunk.rows; ++r) {
                    op.kernels.normalize(tile.Input(r), tile.Output(problem.output, chunk, r), chunk.count,
                                         totals[r].maximum, normalizers[r], problem.isLog);
                }
                tile.Store(problem.output, chunk);
            });
    };

    if (!plan.isSplit) {
        return cpu::ForEachTask(plan, plan.groups, [&](std::int64_t group) {
            const Totals totals = fold.Totals(group);
            for (std::int64_t segment = 0; segment < plan.segments; ++segment)
                writeSegment(group, segment, totals);
        });
    }
    for (std::int64_t group = 0; group < plan.groups; ++group)
        fold.Stored(group).front() = fold.Totals(group);
    cpu::ShareSegments(plan, [&](std::int64_t group, std::int64_t segment) {
        writeSegment(group, segment, fold.Stored(group).front());
    });
}

}  // namespace

void RunCpu(const Problem& problem, const cpu::Plan& plan, void* scratch) {
    (problem.input.type == X_DOUBLE ? Run<double> : Run<float>)(problem, plan, scratch);
}

}  // namespace kbest::softmax
