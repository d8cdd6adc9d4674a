// BeamStep's public functions: they check the tensors, describe them as a Problem, and run it.
#include <kbest/beam_step.h>

#include <limits>

#include "core/faults.h"
#include "decode/beam_step/run.h"
#include "decode/read_rules.h"

namespace kbest {
namespace beam {
namespace {

constexpr const char* kOperator = "BeamStep";
using core::Arguments;
using core::TableOf;

void CheckSizes(const Arguments& arguments, const XTensor& logits, std::int64_t k) {
    constexpr std::int64_t kLimit = std::numeric_limits<int>::max();
    if (logits.order != 3)
        arguments.Fail(kLogitsName, " has shape ", logits.ShapeString(),
                       " but must be [sentences, beams, words]");
    const std::int64_t beams = logits.dimSize[1];
    const std::int64_t words = logits.dimSize[2];
    if (beams > kLimit || words > kLimit || beams * words > kLimit)
        arguments.Fail("logits of shape ", logits.ShapeString(), " exceed the limit of ", kLimit,
                       " for beams x words");
    core::CheckAtLeast(kOperator, "k", k, 0);
    if (k > beams * words) {
        arguments.Fail("k is ", k, " but logits of shape ", logits.ShapeString(), " have only ",
                       beams * words, " continuations for each sentence");
    }
}

// One value for each sentence, or with two axes for each beam.
Table ReadRows(Arguments& arguments, core::Named tensor, core::Types types, int axes) {
    arguments.Read(tensor, types);
    core::CheckShape(kOperator, tensor, Shape(axes, arguments.First().tensor->dimSize));
    return TableOf(*tensor.tensor, axes);
}

Problem ReadInputs(Arguments& arguments, const XTensor* beamScores, std::int64_t k,
                   const BeamStepOptions& options) {
    const XTensor& logits = *arguments.First().tensor;
    CheckSizes(arguments, logits, k);
    CheckTemperature(kOperator, "the temperature", options.temperature, options.isLogProbs);
    Problem problem;
    static_cast<WordRules&>(problem) = ReadWordRules(arguments, options);
    if (options.repetitionPenalty == 1) problem.repeated = {};
    problem.sentences = logits.dimSize[0];
    problem.beams = static_cast<int>(logits.dimSize[1]);
    problem.k = static_cast<int>(k);
    problem.logits = TableOf(logits, 2);
    problem.beamScores = ReadRows(arguments, {beamScores, "the beam scores tensor"}, core::kFloat32, 2);
    if (options.forcedWords != nullptr)
        problem.forced = ReadRows(arguments, {options.forcedWords, "forcedWords"}, kWordTypes, 1);
    if (options.finished != nullptr)
        problem.finished = ReadRows(arguments, {options.finished, "finished"}, kFlagTypes, 2);
    problem.isLogProbs = options.isLogProbs;
    problem.inverseTemperature = InverseOf(options.temperature);
    if (options.padWord != 0 && options.finished == nullptr) {
        arguments.Fail("padWord is ", options.padWord,
                       " but no beam can take it: pass `finished` too, or leave it at 0");
    }
    if (problem.vocabulary > 0 && (options.padWord < 0 || options.padWord >= problem.vocabulary))
        arguments.Fail("padWord is ", options.padWord, " but must be in [0, ", problem.vocabulary, ")");
    problem.padWord = static_cast<int>(options.padWord);
    return problem;
}

void Step(const XTensor* logits, const XTensor* beamScores, core::Target scores, core::Target parents,
          core::Target words, std::int64_t k, const BeamStepOptions& options) {
    Arguments arguments(kOperator, {logits, kLogitsName}, options.context, core::kFloatTypes);
    Problem problem = ReadInputs(arguments, beamScores, k, options);
    arguments.WriteStatus(options.status, {problem.sentences});
    const Shape shape{problem.sentences, k};
    arguments.Output(scores, "the scores output", shape, X_FLOAT);
    arguments.IndexOutput(parents, "the parents output", shape, options.indexType);
    arguments.IndexOutput(words, "the words output", shape, options.indexType);
    problem.scores = TableOf(*scores.tensor, 1);
    problem.parents = TableOf(*parents.tensor, 1);
    problem.words = TableOf(*words.tensor, 1);
    if (problem.sentences == 0) return;

    core::Stages::Run(arguments, [&](core::Stages& stages) {
        core::ClearStatus(stages);
        problem.faults = stages.Faults();
        if (k > 0) Run(stages, problem);
    });
}

}  // namespace
}  // namespace beam

void _BeamStep(const XTensor* logits, const XTensor* beamScores, XTensor* scores, XTensor* parents,
               XTensor* words, std::int64_t k, const BeamStepOptions& options) {
    beam::Step(logits, beamScores, scores, parents, words, k, options);
}

void BeamStep(InputTensor logits, InputTensor beamScores, OutputTensor scores, OutputTensor parents,
              OutputTensor words, std::int64_t k, const BeamStepOptions& options) {
    beam::Step(logits.tensor, beamScores.tensor, scores.tensor, parents.tensor, words.tensor, k, options);
}

BeamStepResult BeamStep(InputTensor logits, InputTensor beamScores, std::int64_t k,
                        const BeamStepOptions& options) {
    BeamStepResult result;
    beam::Step(logits.tensor, beamScores.tensor, core::New(result.scores), core::New(result.parents),
               core::New(result.words), k, options);
    return result;
}

std::size_t BeamStepScratchBytes(InputTensor logits, InputTensor beamScores, std::int64_t k,
                                 const BeamStepOptions& options) {
    return detail::ScratchBytesOf(options, [&](const auto& dry) { BeamStep(logits, beamScores, k, dry); });
}

}  // namespace kbest
