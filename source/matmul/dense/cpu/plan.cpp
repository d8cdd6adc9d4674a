#include "matmul/dense/cpu/plan.h"

#include <algorithm>
#include <numeric>

#include "core/math/integer.h"
#include "core/threads.h"

namespace kbest::dense::cpu {
namespace {

// Fewer products, counting a row for each of the first four, take less time than waking a thread.
constexpr std::int64_t kMinThreadProducts = 1 << 19;
// A share with fewer rows would spend too much of its time on reading the weights.
constexpr std::int64_t kMinShareRows = 48;
// Preparing a row takes a fraction of a microsecond, so this many earn back a wait for the other threads.
constexpr std::int64_t kLeastRowsTogether = 8;
// A multiple of every register tile's rows, and one of the matrix unit's too.
constexpr std::int64_t kRowMultiple = 12;
constexpr std::int64_t kLargeRowMultiple = 96;
// A block's sums stay in the level 2 cache, and its inputs in the level 3 one.
constexpr std::int64_t kMostBlockRows = 288;
constexpr std::int64_t kMostBlockBytes = 4 << 20;
// Few rows take long spans of weights that lie input after input, which they then read in long runs.
constexpr std::int64_t kLongSpanColumns = 1024;

Method MethodOf(const Problem& problem) {
    const Weight& weight = problem.parts[0].weight;
    if (weight.isInPanels) return Method::kPacked;
    if (problem.shortlist.IsPresent()) return Method::kRuns;
    // Adding up the lanes is a fixed cost of each sum, so turning the weights into panels pays sooner for few
    // inputs. On Zen 3 it does from about 16 rows of 64 inputs, and from about 100 rows of 512 or more.
    const bool paysToTranspose = 5 * problem.input.outer > std::min<std::int64_t>(weight.Inputs(), 512);
    return weight.matrix.strides.along == 1 && !(problem.mayReorderSums && paysToTranspose) ? Method::kRuns
                                                                                            : Method::kPanels;
}

}  // namespace

Plan::Plan(const Problem& problem, std::int64_t count, int mostThreads) : method(MethodOf(problem)) {
    const core::Table& weights = problem.parts[0].weight.matrix;
    const std::int64_t rows = problem.input.outer;
    const std::int64_t columns = problem.output.length;
    const std::int64_t sumBytes = SumBytes(problem.parts[0].weight);
    const double products = static_cast<double>(std::max<std::int64_t>(rows, 4)) * columns * weights.length;
    threads = static_cast<int>(
        std::clamp<double>(products * count / core::LeastShare(kMinThreadProducts), 1, mostThreads));
    // Whole problems are the best shares, if they come out even or are many.
    const std::int64_t shares = count >= 4 * threads ? 1 : threads / std::gcd<std::int64_t>(threads, count);

    spanColumns = method == Method::kRuns ? kRunSpanColumns : kStripColumns;
    if (method == Method::kPanels && rows <= kFewRows)
        spanColumns =
            std::min(kLongSpanColumns, math::RoundUp(math::CeilDiv(columns, shares), kStripColumns));
    for (const Linear& part : problem.parts) spans += math::CeilDiv(ColumnsOf(problem, part), spanColumns);

    // An odd number of lines keeps a tile's rows in different sets of the cache.
    paddedInputs = math::RoundUp(weights.length, kPanelColumns);
    inputPitch =
        (math::CeilDiv(paddedInputs * (weights.type == X_INT8 ? 1 : sumBytes), kLineBytes) | 1) * kLineBytes;
    const std::int64_t mostBlockRows = std::clamp(kMostBlockBytes / inputPitch, kRowMultiple, kMostBlockRows);

    // Rows that fit in a block are shared, so that each weight comes from memory once. With more it is best
    // to share out the rows, since a thread then reads only those that it has prepared.
    const bool maySharePrepared =
        method == Method::kPacked && rows >= kLeastRowsTogether && rows <= mostBlockRows;
    for (std::int64_t ways = 2; ways <= shares && !maySharePrepared; ++ways) {
        if (shares % ways == 0 && rows >= ways * kMinShareRows) rowShares = ways;
    }
    columnShares = std::min(shares / rowShares, spans);
    rowShares = std::min(shares / columnShares, math::CeilDiv(rows, kRowMultiple));
    threads = static_cast<int>(std::min<std::int64_t>(threads, count * Shares()));
    preparesTogether = maySharePrepared && columnShares > 1;

    const std::int64_t shareRows = math::CeilDiv(rows, rowShares);
    const std::int64_t evenRows = math::CeilDiv(shareRows, math::CeilDiv(shareRows, mostBlockRows));
    blockRows = std::min(
        shareRows, math::RoundUp(evenRows, evenRows > kLargeRowMultiple ? kLargeRowMultiple : kRowMultiple));
}

}  // namespace kbest::dense::cpu
