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

// Each outer index has `count` strips of neighbouring rows. A task takes one, or `together` whole matrices:
// handing out a small one and writing its results would cost more than reading it.
struct Strips {
    Strips(const Table& input, const Plan& plan)
        : count(std::max(
              CeilDiv<std::int64_t>(input.inner, kMaxWidth),
              std::min(CeilDiv<std::int64_t>(plan.threads, input.outer), input.inner / kLeastSharedWidth))),
          width(static_cast<int>(CeilDiv(input.inner, count))) {
        count = CeilDiv<std::int64_t>(input.inner, width);
        // Every thread keeps several tasks, so that their shares stay even.
        if (count == 1)
            together = std::clamp<std::int64_t>(input.outer / plan.threads / 8, 1, kMaxWidth / width);
    }

    std::int64_t count;
    int width;
    std::int64_t together = 1;
};

// A narrow strip fills the vectors only if its lines follow one another, and hold `leastItems` in all.
bool Suits(const Table& input, const Plan& plan, int leastItems) {
    if (!input.IsColumnar() || input.strides.inner != 1 || plan.n == 0) return false;
    const bool fillsVectors = input.inner >= kLeastSharedWidth ||
                              (input.strides.along == input.inner && input.inner * plan.n >= leastItems);
    return fillsVectors && input.outer * Strips(input, plan).count >= plan.threads;
}

template <class Wide>
class Strip {
public:
    // From row (outer, inner) on.
    Strip(const Table& input, std::int64_t outer, std::int64_t inner, int rows)
        : firstRow(outer * input.inner + inner), width(rows), row_(input(outer, inner)) {}

    [[nodiscard]] bool HasNoGaps() const { return row_.stride == width; }

    // `count` runs of `lines` lines, each `step` lines after the one before.
    [[nodiscard]] Lines Runs(std::int64_t first, int lines, int count, int step) const {
        return {row_.Bytes(first), lines * width, count, step * row_.stride};
    }

    // A run's wide items, which last until the next call.
    const Wide* Read(std::int64_t line, int lines) {
        if (row_.type == DataTypeOf<Wide>()) return row_.Address<Wide>(line);
        DispatchDataType<InputTypesIn<Wide>>(row_.type, [&]<class T>(std::type_identity<T>) {
            ConvertItems(row_.Address<T>(line), buffer_.data(), lines * width);
        });
        return buffer_.data();
    }

    const std::int64_t firstRow;
    const int width;

private:
    core::Row row_;
    alignas(64) std::array<Wide, kMaxWidth> buffer_;
};

// The kernels go down a matrix's columns, which the processor's own prefetching does not follow. So where the
// input is too large for L2, a piece of up to kMostAheadBytes is asked for while the one before is read.
constexpr std::int64_t kMostAheadBytes = 32768;

bool IsBeyondCache(const Table& input) {
    constexpr std::int64_t kCachedBytes = 1 << 20;
    return input.RowCount() > kCachedBytes / (input.length * UnitSize(input.type));
}

void Prefetch(const void* first, std::int64_t bytes) {
    for (std::int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(static_cast<const char*>(first) + at);
}

// One task's strips, whose rows are neighbours.
struct Task {
    const Table& input;
    std::int64_t outer;
    std::int64_t inner;
    int width;
    int strips;

    [[nodiscard]] std::int64_t FirstRow() const { return outer * input.inner + inner; }
    [[nodiscard]] int Rows() const { return strips * width; }

    // Calls visit(strip, r) for each, which begins with the task's row r.
    template <class Wide, class Visit>
    void ForEachStrip(const Visit& visit) const {
        const std::int64_t bytes = input.length * width * UnitSize(input.type);
        const bool looksAhead =
            input.strides.along == width && bytes <= kMostAheadBytes && IsBeyondCache(input);
        for (int i = 0; i < strips; ++i) {
            if (looksAhead && outer + i + 1 < input.outer)
                Prefetch(input(outer + i + 1, inner).Bytes(0), bytes);
            Strip<Wide> strip(input, outer + i, inner, width);
            visit(strip, i * width);
        }
    }
};

// Calls visit(task) for each, on the plan's threads.
template <class Visit>
void ShareStrips(const Table& input, const Table& output, const Plan& plan, const Visit& visit) {
    const Strips strips(input, plan);
    ForEachTask(plan, CeilDiv(input.outer, strips.together) * strips.count, [&](std::int64_t number) {
        const std::int64_t outer = number / strips.count * strips.together;
        const std::int64_t inner = number % strips.count * strips.width;
        const Task task{input, outer, inner,
                        static_cast<int>(std::min<std::int64_t>(strips.width, input.inner - inner)),
                        static_cast<int>(std::min(strips.together, input.outer - outer))};
        // Short rows have many results, whose cache lines can then arrive while the strip is read.
        if (plan.IsShort() && output.strides.inner == 1 && output.inner == input.inner)
            Prefetch(output(outer, inner).Bytes(0), std::int64_t{task.width} * UnitSize(output.type));
        visit(task);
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
void SumStrips(const SumProblem& problem, const Plan& plan, const SumKernels<Wide>& ofInput,
               const SumKernels<Wide>& ofWide, const Task& task) {
    using State = typename SumOp<Wide>::State;
    const std::int64_t n = plan.n;
    alignas(64) std::array<Wide, kMaxPartialBytes / sizeof(Wide) * kMaxWidth> partials;
    alignas(64) std::array<Wide, kMaxWidth> sums;
    // Of each row's chunk from `first` on, in the order that a contiguous row has.
    const auto sumChunk = [&](const Strip<Wide>& strip, std::int64_t first, Wide* own) {
        const auto count = static_cast<int>(std::min<std::int64_t>(kChunkItems, n - first));
        if (plan.IsShort()) return ofInput.acrossInTurn(strip.Runs(0, 1, count, 1), own);
        if (n <= 2 * ofInput.partials && (strip.width >= kLeastSharedWidth || strip.HasNoGaps()))
            return ofInput.across(strip.Runs(0, 1, count, 1), own);
        ofWide.across(
            ReduceParts(strip, first, count, ofInput.partials, partials.data(), ofInput.acrossInTurn), own);
    };
    if (n <= kChunkItems) {
        task.ForEachStrip<Wide>([&](const Strip<Wide>& strip, int r) { sumChunk(strip, 0, &sums[r]); });
        return WriteSums<Wide>(problem, task.FirstRow(), task.Rows(), sums.data());
    }
    task.ForEachStrip<Wide>([&](const Strip<Wide>& strip, int /*r*/) {
        std::array<State, kMaxWidth> totals;
        std::array<State, kMaxWidth> segment;
        std::fill_n(totals.begin(), strip.width, 0);
        for (std::int64_t start = 0; start < n; start += kSegmentItems) {
            std::fill_n(segment.begin(), strip.width, 0);
            for (std::int64_t first = start; first < std::min(n, start + kSegmentItems);
                 first += kChunkItems) {
                sumChunk(strip, first, sums.data());
                for (int r = 0; r < strip.width; ++r) segment[r] = Plus<State>(segment[r], sums[r]);
            }
            for (int r = 0; r < strip.width; ++r) totals[r] = Plus(totals[r], segment[r]);
        }
        WriteSums<Wide>(problem, strip.firstRow, strip.width, totals.data());
    });
}

// The rows' best values, without tracking their places.
template <class Wide>
void FindValues(const BestProblem& problem, const BestKernels<Wide>& ofInput, const BestKernels<Wide>& ofWide,
                const Strip<Wide>& strip, Wide* values) {
    const auto n = static_cast<int>(problem.input.length);
    if (n <= 2 * kLinesAtOnce) return ofInput.across(strip.Runs(0, 1, n, 1), problem.largest, values);
    // Where there are no gaps, the lines of several parts are one run, which fills the vectors.
    constexpr int kMaxParts = 16;
    const int lineBytes = strip.width * UnitSize(problem.input.type);
    const int mostParts =
        std::clamp(static_cast<int>(kMostAheadBytes) / 2 / kLinesAtOnce / lineBytes, 1, kMaxParts);
    const int parts = strip.HasNoGaps() ? std::min(CeilDiv(n, kLinesAtOnce), mostParts) : 1;
    const bool looksAhead = strip.HasNoGaps() && IsBeyondCache(problem.input);
    const int size = parts * strip.width;
    const int step = parts * kLinesAtOnce;
    // The best so far for each part, and then those of the latest lines.
    alignas(64) std::array<Wide, 2 * kMaxParts * kMaxWidth> best;
    Lines held{};
    for (int first = 0, count = 0; first < n; first += count) {
        count = std::min(step, n - first);
        if (const int next = std::min(step, n - first - count); looksAhead && next > 0)
            Prefetch(strip.Runs(first + count, 1, next, 1).first,
                     std::min<std::int64_t>(kMostAheadBytes, std::int64_t{next} * lineBytes));
        const Lines own = ReduceParts(
            strip, first, count, parts, best.data() + (first == 0 ? 0 : size),
            [&](const Lines& lines, Wide* results) { ofInput.across(lines, problem.largest, results); });
        if (first == 0) {
            held = own;
        } else {
            ofWide.across({best.data(), own.count * strip.width, 2, size}, problem.largest, best.data());
        }
    }
    ofWide.across(held, problem.largest, values);
}

// Each line of a run keeps a best of its own, and the position of the run that it came from.
template <class Wide>
void FindInStrip(const BestProblem& problem, Strip<Wide>& strip) {
    const auto& kernels = Choose<WideKernels<Wide>>();
    const auto n = static_cast<int>(problem.input.length);
    const int lines = strip.width < kLeastSharedWidth && strip.HasNoGaps() ? kLeastRun / strip.width : 1;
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
    // Matrices of fewer items are summed faster with a row in each lane.
    constexpr int kLeastItems = 32;
    if (problem.HasSteps() || !Suits(problem.input, plan, kLeastItems)) return false;
    DispatchDataType<WideTypes>(WideType(problem.output.type), [&]<class Wide>(std::type_identity<Wide>) {
        const auto& kernels = ChooseSumKernels<Wide>(problem.input.type);
        const auto& ofWide = ChooseSumKernels<Wide>(DataTypeOf<Wide>());
        ShareStrips(problem.input, problem.output, plan,
                    [&](const Task& task) { SumStrips(problem, plan, kernels, ofWide, task); });
    });
    return true;
}

bool FindInColumns(const BestProblem& problem, const Plan& plan) {
    if (!Suits(problem.input, plan, kLeastRun)) return false;
    DispatchDataType<WideTypes>(WideType(problem.input.type), [&]<class Wide>(std::type_identity<Wide>) {
        const auto& ofInput = ChooseBestKernels<Wide>(problem.input.type);
        const auto& ofWide = ChooseBestKernels<Wide>(DataTypeOf<Wide>());
        ShareStrips(problem.input, problem.output, plan, [&](const Task& task) {
            if (!problem.wantsIndex) {
                alignas(64) std::array<Wide, kMaxWidth> values;
                task.ForEachStrip<Wide>([&](const Strip<Wide>& strip, int r) {
                    FindValues(problem, ofInput, ofWide, strip, &values[r]);
                });
                if (WriteValuesAlone(problem, ofInput, task.FirstRow(), task.Rows(), values.data())) return;
            }
            task.ForEachStrip<Wide>([&](Strip<Wide>& strip, int /*r*/) { FindInStrip(problem, strip); });
        });
    });
    return true;
}

}  // namespace kbest::fold::cpu
