#include "fold/reduce/cpu/columns.h"

#include <algorithm>
#include <array>

#include "core/math/integer.h"
#include "fold/cpu/kernels.h"
#include "fold/cpu/sum_op.h"
#include "fold/reduce/cpu/best_kernels.h"
#include "fold/reduce/cpu/results.h"

namespace kbest::fold::cpu {
namespace {

using math::CeilDiv;

// A task takes up to this many neighbouring rows. More would prefetch better, but their sums are on the
// stack.
constexpr int kMaxWidth = kMaxResults;
// Threads share the rows only down to a cache line of them.
constexpr int kLeastSharedWidth = 16;
// A call of a kernel is worth about this many items.
constexpr int kLeastRun = 128;
// Each line that a kernel reads beside others is a stream, and the processor prefetches only so many.
constexpr int kLinesAtOnce = 16;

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

    [[nodiscard]] bool HasNoGaps() const { return row_.stride == width; }

    // How many lines may be read as one run of items.
    [[nodiscard]] int LinesInARun() const { return HasNoGaps() ? kMaxWidth / width : 1; }

    // `count` runs of `lines` lines, each `step` lines after the one before.
    [[nodiscard]] Lines Runs(std::int64_t first, int lines, int count, int step) const {
        return {row_.Bytes(first), lines * width, count, step * row_.stride};
    }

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
void ForEachStrip(const Table& input, const Table& output, const Plan& plan, const Visit& visit) {
    const Strips strips(input, plan);
    ForEachTask(plan, input.outer * strips.count, [&](std::int64_t task) {
        Strip<Wide> strip(input, strips, task);
        // Short rows have many results, whose cache lines can then arrive while the strip is read.
        if (plan.IsShort() && output.strides.inner == 1) {
            const auto* results = static_cast<const char*>(output[strip.firstRow].Bytes(0));
            const int bytes = strip.width * UnitSize(output.type);
            for (int at = 0; output.inner == input.inner && at < bytes; at += 64)
                __builtin_prefetch(results + at, 1);
        }
        visit(strip);
    });
}

// Deals `count` lines out to `parts` in turn, and has reduce(lines, results) make one line of each part's.
// Returns the lines that it has written to `results`.
template <class Wide, class Reduce>
Lines ReduceParts(const Strip<Wide>& strip, std::int64_t first, int count, int parts, Wide* results,
                  Reduce reduce) {
    const int used = std::min(parts, count);
    const int longer = count % parts;  // so many parts get one more line than the others
    for (int part = 0; part < used;) {
        const int together = strip.HasNoGaps() ? (part < longer ? longer : used) - part : 1;
        reduce(strip.Runs(first + part, together, count / parts + (part < longer ? 1 : 0), parts),
               results + part * strip.width);
        part += together;
    }
    return {results, strip.width, used, strip.width};
}

template <class Wide>
void SumStrip(const SumProblem& problem, const Plan& plan, const SumKernels<Wide>& kernels,
              const SumKernels<Wide>& ofWide, const Strip<Wide>& strip) {
    using State = typename SumOp<Wide>::State;
    const std::int64_t n = plan.n;
    alignas(64) std::array<Wide, kMaxPartialBytes / sizeof(Wide) * kMaxWidth> sums;
    // Leaves each row's sum at the start of `sums`, which has a line for each partial sum.
    const auto sumChunk = [&](std::int64_t first) {
        const auto count = static_cast<int>(std::min<std::int64_t>(kChunkItems, n - first));
        if (plan.IsShort()) return kernels.acrossInTurn(strip.Runs(0, 1, count, 1), sums.data());
        if (n <= 2 * kernels.partials && strip.width >= kLeastSharedWidth)
            return kernels.across(strip.Runs(0, 1, count, 1), sums.data());
        ofWide.across(ReduceParts(strip, first, count, kernels.partials, sums.data(), kernels.acrossInTurn),
                      sums.data());
    };
    if (n <= kChunkItems) {
        sumChunk(0);
        return WriteSums<Wide>(problem, strip.firstRow, strip.width, sums.data());
    }
    std::array<State, kMaxWidth> totals;
    std::array<State, kMaxWidth> segment;
    std::fill_n(totals.begin(), strip.width, 0);
    for (std::int64_t start = 0; start < n; start += kSegmentItems) {
        std::fill_n(segment.begin(), strip.width, 0);
        for (std::int64_t first = start; first < std::min(n, start + kSegmentItems); first += kChunkItems) {
            sumChunk(first);
            for (int r = 0; r < strip.width; ++r) segment[r] = Plus<State>(segment[r], sums[r]);
        }
        for (int r = 0; r < strip.width; ++r) totals[r] = Plus(totals[r], segment[r]);
    }
    WriteSums<Wide>(problem, strip.firstRow, strip.width, totals.data());
}

// Writes the rows' best values without tracking their places. Returns false if those are needed after all.
template <class Wide>
bool TryValuesAlone(const BestProblem& problem, const BestKernels<Wide>& ofInput,
                    const BestKernels<Wide>& ofWide, const Strip<Wide>& strip) {
    const auto n = static_cast<int>(problem.input.length);
    // Where there are no gaps, the lines of all parts are one long stream.
    constexpr int kMaxParts = 16;
    const int parts = strip.HasNoGaps() ? std::min(CeilDiv(n, kLinesAtOnce), kMaxParts) : 1;
    const int size = parts * strip.width;
    const int step = parts * kLinesAtOnce;
    // The best so far for each part, and then those of the latest lines.
    alignas(64) std::array<Wide, 2 * kMaxParts * kMaxWidth> best;
    Lines held{};
    for (int first = 0, count = 0; first < n; first += count) {
        count = std::min(step, n - first);
        const Lines own = ReduceParts(
            strip, first, count, parts, best.data() + (first == 0 ? 0 : size),
            [&](const Lines& lines, Wide* results) { ofInput.across(lines, problem.largest, results); });
        if (first == 0) {
            held = own;
        } else {
            ofWide.across({best.data(), own.count * strip.width, 2, size}, problem.largest, best.data());
        }
    }
    if (held.count > 1) ofWide.across(held, problem.largest, best.data());
    return WriteValuesAlone(problem, ofInput, strip.firstRow, strip.width, best.data());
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
    // A short row has one partial sum, so only the strip's width can fill the vectors.
    const bool isNarrow = plan.IsShort() && problem.input.inner < kLeastSharedWidth;
    if (isNarrow || problem.HasSteps() || !Suits(problem.input, plan)) return false;
    DispatchDataType<WideTypes>(WideType(problem.output.type), [&]<class Wide>(std::type_identity<Wide>) {
        const auto& kernels = ChooseSumKernels<Wide>(problem.input.type);
        const auto& ofWide = ChooseSumKernels<Wide>(DataTypeOf<Wide>());
        ForEachStrip<Wide>(problem.input, problem.output, plan,
                           [&](Strip<Wide>& strip) { SumStrip(problem, plan, kernels, ofWide, strip); });
    });
    return true;
}

bool FindInColumns(const BestProblem& problem, const Plan& plan) {
    if (!Suits(problem.input, plan)) return false;
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        const auto& ofInput = ChooseBestKernels<Wide>(problem.input.type);
        const auto& ofWide = ChooseBestKernels<Wide>(DataTypeOf<Wide>());
        ForEachStrip<Wide>(problem.input, problem.output, plan, [&](Strip<Wide>& strip) {
            if (problem.wantsIndex || !TryValuesAlone(problem, ofInput, ofWide, strip))
                FindInStrip(problem, strip);
        });
    });
    return true;
}

}  // namespace kbest::fold::cpu
