// The draw as a stage, for Sample and for a search that samples.
#include "core/check.h"
#include "decode/sample/row_draw.h"
#include "topk/stage.h"

namespace kbest::sampling {
namespace {

float CheckedProbability(const char* op, const char* name, float value) {
    if (!IsProbability(value)) core::Fail(op, name, " is ", value, " but must be in [0, 1]");
    return value;
}

void SelectCandidates(core::Stages& stages, Problem& problem) {
    const Table best = stages.NewTable(problem.logits, problem.CandidateCount(), problem.logits.type);
    const Table words = stages.NewTable(problem.logits, problem.CandidateCount(), X_INT);
    topk::Select(stages, {problem.logits, best, words});
    problem.candidateLogits = best;
    problem.candidateWords = static_cast<const int*>(words.data);
}

}  // namespace

void SetFilters(const char* op, const SamplingSettings& settings, Problem& problem) {
    if (!IsTemperature(settings.temperature))
        core::Fail(op, "the temperature is ", settings.temperature, " but must be finite and at least 0");
    problem.temperature = settings.temperature;
    core::CheckAtLeast(op, "topK", settings.topK, -1);
    const bool limits = settings.topK > 0 && settings.topK < problem.vocabulary;
    problem.topK = limits ? static_cast<int>(settings.topK) : problem.vocabulary;
    if (settings.temperature == 0) problem.topK = 1;
    problem.topP = CheckedProbability(op, "topP", settings.topP);
    problem.minP = CheckedProbability(op, "minP", settings.minP);
    problem.epsilon = CheckedProbability(op, "epsilon", settings.epsilon);
}

void Draw(core::Stages& stages, Problem problem) {
    if (stages.Gpu() == nullptr || !problem.ReadsWholeRows()) SelectCandidates(stages, problem);
    stages.OnDevice(
        [&] { RunCpu(stages, problem); },
        [&] { (problem.ReadsWholeRows() ? DrawFromWholeRows : DrawFromCandidates)(stages, problem); });
}

}  // namespace kbest::sampling
