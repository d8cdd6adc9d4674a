// A norm's rows on the host's threads.
#include <algorithm>

#include "core/float_runs.h"
#include "core/for_each.h"
#include "core/threads.h"
#include "layers/norm/stage.h"

namespace kbest::norm {
namespace {

// `room` holds a row of floats, unless the input and the output are both float32.
void RunRow(const Problem& problem, std::int64_t row, float* room) {
    const std::int64_t width = problem.input.length;
    const core::Row input = problem.input[row];
    const core::Row output = problem.output[row];
    if (input.type != X_FLOAT) core::WidenRun(input.type, input.Bytes(0), 1, width, room);
    float* const results = output.type == X_FLOAT ? output.Address<float>() : room;
    NormaliseRow(problem.norm, input.type == X_FLOAT ? input.Address<float>() : room, width, results);
    if (output.type != X_FLOAT) core::NarrowRun(output.type, results, width, output.Bytes(0), 1);
    if (problem.copy.IsPresent()) std::copy_n(results, width, problem.copy[row].Address<float>());
}

}  // namespace

void RunCpu(core::Stages& stages, const Problem& problem) {
    const std::int64_t rows = problem.input.RowCount();
    const std::int64_t width = problem.input.length;
    const int threads =
        core::ThreadsFor(std::min(rows, rows * width / core::LeastShare(core::kMinThreadItems)));
    const std::int64_t roomItems =
        problem.input.type == X_FLOAT && problem.output.type == X_FLOAT ? 0 : width;
    stages.Briefly([&] {
        auto* const rooms = stages.NewArray<float>(threads * roomItems);
        if (!stages.IsRunning()) return;
        core::InParallel(threads, [&](core::Worker worker) {
            for (std::int64_t row = worker.First(rows), end = worker.End(rows); row < end; ++row)
                RunRow(problem, row, rooms + worker.rank * roomItems);
        });
    });
}

}  // namespace kbest::norm
