#include "layers/norm/stage.h"

namespace kbest::norm {

void Normalise(core::Stages& stages, const Problem& problem) {
    if (problem.input.RowCount() == 0 || problem.input.length == 0) return;
    stages.OnDevice([&] { RunCpu(stages, problem); },
                    [&] {
                        if (stages.IsRunning()) RunCuda(problem, stages.GpuStream());
                    });
}

}  // namespace kbest::norm
