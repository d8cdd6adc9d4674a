#include "layers/attention/stage.h"

namespace kbest::attention {

void Attend(core::Stages& stages, const Problem& problem) {
    if (problem.queries.outer == 0) return;
    stages.OnDevice([&] { RunCpu(stages, problem); },
                    [&] {
                        if (stages.IsRunning()) RunCuda(problem, *stages.Gpu(), stages.GpuStream());
                    });
}

}  // namespace kbest::attention
