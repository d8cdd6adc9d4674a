// Embed on the host.
#include <algorithm>
#include <cmath>

#include "core/float_runs.h"
#include "core/for_each.h"
#include "core/threads.h"
#include "embed/backends.h"

namespace kbest::embed {
namespace {

// `placed` is room for a position's vector.
void ComputeRow(const Problem& problem, const Lookup& lookup, float* placed, float* sums) {
    const std::int64_t width = problem.output.length;
    if (!lookup.IsGood()) return std::fill(sums, sums + width, NAN);
    dense::ReadRow(problem.table, lookup.token, sums);
    const float scale = problem.scale;
    for (std::int64_t i = 0; i < width; ++i) sums[i] *= scale;
    if (lookup.position == kNoPosition) return;
    const core::Row vector = problem.positionTable(lookup.position);
    core::WidenRun(vector.type, vector.Bytes(0), vector.stride, width, placed);
    for (std::int64_t i = 0; i < width; ++i) sums[i] += placed[i];
}

}  // namespace

void RunCpu(core::Stages& stages, const Problem& problem) {
    const std::int64_t rows = problem.output.outer;
    const std::int64_t width = problem.output.length;
    const int threads =
        core::ThreadsFor(std::min(rows, rows * width / core::LeastShare(core::kMinThreadItems)));
    stages.Briefly([&] {
        auto* const rooms = stages.NewArray<float>(2 * width * threads);
        if (!stages.IsRunning()) return;
        core::InParallel(threads, [&](core::Worker worker) {
            float* const room = rooms + 2 * width * worker.rank;
            for (std::int64_t row = worker.First(rows), end = worker.End(rows); row < end; ++row) {
                const core::Row output = problem.output(row);
                float* const sums = output.type == X_FLOAT ? output.Address<float>() : room + width;
                ComputeRow(problem, Lookup(problem, row), room, sums);
                if (output.type != X_FLOAT) core::NarrowRun(output.type, sums, width, output.Bytes(0), 1);
            }
        });
    });
}

}  // namespace kbest::embed
