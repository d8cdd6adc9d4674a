#include "embed/backends.h"

namespace kbest::embed {

void LookUp(core::Stages& stages, const Problem& problem) {
    if (problem.output.outer == 0 || problem.output.length == 0) return;
    stages.OnDevice([&] { RunCpu(stages, problem); },
                    [&] {
                        if (stages.IsRunning()) RunCuda(problem, stages.GpuStream());
                    });
}

}  // namespace kbest::embed
