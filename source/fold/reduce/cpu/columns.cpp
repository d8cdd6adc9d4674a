#include "fold/reduce/cpu/columns.h"

#include <algorithm>
#include <array>

#include "core/math/integer.h"
#include "fold/cpu/kernels.h"
#include "fold/cpu/sum_op.h"
#include "fold/reduce/cpu/results.h"

namespace kbest::fold::cpu {
namespace {

using math::CeilDiv;

// A task takes up to this many neighbouring rows. More would prefetch better, but their sums are on the
// stack.
constexpr int kMaxWidth = 512;
// Threads share the rows only down to a cache line of them.
constexpr int kLeastSharedWidth = 16;
// A call of a kernel is worth about this many items.
constexpr int kLeastRun = 128;

// Each outer index has `count` strips of neighbouring rows.
struct Strips {
    Strips(const Table& input, const Plan& plan)
        : count(std::max(
              CeilDiv<std::int64_t>(input.inner, kMaxWidth),
              std::min(CeilDiv<std::int64_t>(plan.threads, input.outer), input.inner / kLeastSharedWidth))),
          width(static_cast<int>(CeilDiv(input.inner, count))) {
        count = CeilDiv<std::int64_t>(input.inner, width);
    }

    std::int64_t count;
    int width;
};

bool Suits(const Table& input, const Plan& plan) {
    if (!IsColumnar(input) || input.strides.inner != 1 || plan.n == 0) return false;
    // A narrow strip fills the vectors only if its lines follow one another.
    const bool fillsVectors = input.inner >= kLeastSharedWidth ||
                              (input.strides.along == input.inner && input.inner * input.length >= kLeastRun);
    return fillsVectors && input.outer * Strips(input, plan).count >= plan.threads;
}

template <class Wide>
class Strip {
public:
    Strip(const Table& input, const Strips& strips, std::int64_t task)
        : firstRow(task / strips.count * input.inner + task % strips.count * strips.width),
          width(static_cast<int>(
              std::min<std::int64_t>(strips.width, input.inner - task % strips.count * strips.width))),
          row_(input[firstRow]) {}

    // How many lines may be read as one run of items.
    [[nodiscard]] int LinesInARun() const { return row_.stride == width ? kMaxWidth / width : 1; }

    // A run's wide items, which last until the next call.
    const Wide* Read(std::int64_t line, int lines) {
        if (row_.type == DataTypeOf<Wide>()) return row_.Address<Wide>(line);
        DispatchDataType<InputTypesIn<Wide>>(row_.type, [&]<class T>(std::type_identity<T>) {
            WidenItems(row_.Address<T>(line), buffer_.data(), lines * width);
        });
        return buffer_.data();
    }

    const std::int64_t firstRow;
    const int width;

private:
    core::Row row_;
    alignas(64) std::array<Wide, kMaxWidth> buffer_;
};

// Calls visit(strip) for each, on the plan's threads.
template <class Wide, class Visit>
void ForEachStrip(const Table& input, const Plan& plan, const Visit& visit) {
    const Strips strips(input, plan);
    ForEachTask(plan, input.outer * strips.count, [&](std::int64_t task) {
        Strip<Wide> strip(input, strips, task);
        visit(strip);
    });
}

// Leaves each row's sum of one chunk at the start of `partials`, which has a line for each partial sum.
template <class Wide>
void SumChunk(Strip<Wide>& strip, std::int64_t first, int count, Wide* partials) {
    const auto& kernels = Choose<WideKernels<Wide>>();
    int used = std::min(kernels.partials, count);
    std::fill_n(partials, used * strip.width, Wide{0});
    for (int done = 0, partial = 0; done < count;) {
        const int lines = std::min({strip.LinesInARun(), kernels.partials - partial, count - done});
        kernels.addEach(strip.Read(first + done, lines), partials + partial * strip.width,
                        lines * strip.width);
        done += lines;
        partial = partial + lines < kernels.partials ? partial + lines : 0;
    }
    for (int half = kernels.partials / 2; half > 0; half /= 2) {
        if (used <= half) continue;
        kernels.addEach(partials + half * strip.width, partials, (used - half) * strip.width);
        used = half;
    }
}

template <class Wide>
void SumStrip(const SumProblem& problem, Strip<Wide>& strip) {
    using State = typename SumOp<Wide>::State;
    const std::int64_t n = problem.input.length;
    alignas(64) std::array<Wide, kMaxPartialBytes / sizeof(Wide) * kMaxWidth> partials;
    std::array<State, kMaxWidth> totals;
    std::array<State, kMaxWidth> segment;
    std::fill_n(totals.begin(), strip.width, 0);
    for (std::int64_t start = 0; start < n; start += kSegmentItems) {
        std::fill_n(segment.begin(), strip.width, 0);
        for (std::int64_t first = start; first < std::min(n, start + kSegmentItems); first += kChunkItems) {
            SumChunk(strip, first, static_cast<int>(std::min<std::int64_t>(kChunkItems, n - first)),
                     partials.data());
            for (int r = 0; r < strip.width; ++r) segment[r] = Plus<State>(segment[r], partials[r]);
        }
        for (int r = 0; r < strip.width; ++r) totals[r] = Plus(totals[r], segment[r]);
    }
    WriteSums<Wide>(problem, strip.firstRow, strip.width, totals.data());
}

// Each line of a run keeps a best of its own, and the position of the run that it came from.
template <class Wide>
void FindInStrip(const BestProblem& problem, Strip<Wide>& strip) {
    const auto& kernels = Choose<WideKernels<Wide>>();
    const auto n = static_cast<int>(problem.input.length);
    const int lines =
        strip.width < kLeastSharedWidth ? std::min(strip.LinesInARun(), kLeastRun / strip.width) : 1;
    alignas(64) std::array<Wide, kMaxWidth> best;
    alignas(64) std::array<int, kMaxWidth> runs;
    std::fill_n(best.begin(), lines * strip.width, problem.Worst<Wide>());
    std::fill_n(runs.begin(), lines * strip.width, 0);
    for (int first = 0, count = 0; first < n; first += count) {
        count = std::min(lines, n - first);
        kernels.keepBetter(strip.Read(first, count), best.data(), runs.data(), count * strip.width, first,
                           problem.largest);
    }
    for (int line = 1; line < std::min(lines, n); ++line) {
        for (int r = 0; r < strip.width; ++r) {
            const Best<Wide> own{best[line * strip.width + r], runs[line * strip.width + r] + line};
            const bool isTied = !problem.IsBetter(best[r], own.value);
            if (!problem.IsBetter(own.value, best[r]) && !(isTied && own.index < runs[r])) continue;
            best[r] = own.value;
            runs[r] = own.index;
        }
    }
    WriteBest<Wide>(problem, strip.firstRow, strip.width, [&](int r) {
        return Best<Wide>{best[r], runs[r]};
    });
}

}  // namespace

bool SumColumns(const SumProblem& problem, const Plan& plan) {
    // Short rows add up in another order.
    if (plan.IsShort() || problem.HasSteps() || !Suits(problem.input, plan)) return false;
    DispatchDataType<WideTypes>(WideType(problem.output.type), [&]<class Wide>(std::type_identity<Wide>) {
        ForEachStrip<Wide>(problem.input, plan, [&](Strip<Wide>& strip) { SumStrip(problem, strip); });
    });
    return true;
}

bool FindInColumns(const BestProblem& problem, const Plan& plan) {
    if (!Suits(problem.input, plan)) return false;
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        ForEachStrip<Wide>(problem.input, plan, [&](Strip<Wide>& strip) { FindInStrip(problem, strip); });
    });
    return true;
}

}  // namespace kbest::fold::cpu
