// The stages before a draw. They find the model's own log-probabilities, and then adjust the logits by the
// bias, the bans and the penalties. All but the penalties are stages of BeamStep.
#pragma once

#include <kbest/memory.h>
#include <kbest/sample.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/team.h"
#include "decode/beam_step/run.h"
#include "decode/read_rules.h"
#include "decode/sample/penalties.h"

namespace kbest::sampling {

// Checks a tensor with a setting for each row, or one for all. Null gives an absent table.
inline Table ReadSetting(core::Arguments& arguments, core::Named named, core::Types types,
                         std::int64_t rows) {
    if (named.tensor == nullptr) return {};
    arguments.Read(named, types);
    const XTensor& tensor = *named.tensor;
    if (tensor.order > 1 || (tensor.unitNum != 1 && tensor.unitNum != rows))
        arguments.Fail(named.name, " has shape ", tensor.ShapeString(), " but must have shape [", rows,
                       "], [1] or []");
    return core::TableOf(tensor, tensor.order);
}

// Fails if a tensor of settings comes with a scalar that is not at its default.
template <class T>
void CheckNotReplaced(const core::Arguments& arguments, const char* name, T value, T byDefault,
                      core::Named tensor) {
    if (tensor.tensor == nullptr || value == byDefault) return;
    arguments.Fail(name, " is ", value, " but ", tensor.name, " is given too, which replaces it");
}

class Preparation {
public:
    // Checks the options that it uses. `rows` is the shape of one value for each row.
    Preparation(core::Arguments& arguments, const SampleOptions& options, const Shape& rows)
        : rules_(decode::ReadWordRules(arguments, options)) {
        ReadPenalties(arguments, options, rows.ElementCount());
        ReadOutputs(arguments, options, rows);
    }

    // `problem` comes with the caller's logits. It receives the logits to draw from, and whatever else the
    // draw needs from these stages. Adjusted logits go to scratch, unless a dense f32 table is given for
    // them.
    void Run(core::Stages& stages, Problem& problem, const Table& adjusted = {}) const {
        const bool adjusts = adjusted.IsPresent() || rules_.bias.IsPresent() || rules_.banned.IsPresent() ||
                             rules_.allowed.IsPresent() || penalties_.repeated.IsPresent();
        const bool scores = modelLogProbs_.IsPresent() || bestWords_.IsPresent();
        if (!adjusts && !scores) return;

        // To BeamStep, each row is a sentence with one beam.
        beam::Problem step;
        step.vocabulary = problem.vocabulary;
        step.sentences = problem.rows;
        step.logits = problem.logits;
        if (scores || rules_.banned.IsPresent() || penalties_.repeated.IsPresent()) {
            step.faults = {.status = stages.NewArray<int>(problem.rows), .statusStride = 1};
            const core::Arguments& call = stages.GetArguments();
            if (stages.IsRunning())
                XMemSet(call.DevID(), step.faults.status, 0, problem.rows * sizeof(int),
                        call.GetContext().stream);
            problem.earlierFaults = step.faults.status;
        }
        if (scores) FindModelLogProbs(stages, step, problem);
        if (!adjusts) return;

        problem.logits =
            adjusted.IsPresent() ? adjusted : stages.NewTable(problem.logits, problem.vocabulary, X_FLOAT);
        static_cast<decode::WordRules&>(step) = rules_;
        beam::WriteEligible(stages, step, static_cast<float*>(problem.logits.data));
        if (!penalties_.repeated.IsPresent()) return;
        Penalties job = penalties_;
        job.logits = static_cast<float*>(problem.logits.data);
        job.entries = static_cast<Penalties::Entry*>(
            stages.NewTable(problem.logits, job.repeated.length, X_INT64).data);
        job.faults = step.faults.status;
        core::ForEachTeam(stages, problem.rows, job.repeated.length, job);
    }

private:
    void ReadPenalties(core::Arguments& arguments, const SampleOptions& o, std::int64_t rows) {
        bool penalises = false;
        const auto read = [&](const char* name, float value, float byDefault, core::Named tensor) {
            if (!IsFinite(value)) arguments.Fail(name, " is ", value, " but must be finite");
            CheckNotReplaced(arguments, name, value, byDefault, tensor);
            const bool isGiven = value != byDefault || tensor.tensor != nullptr;
            if (isGiven && o.repeatedWords == nullptr)
                arguments.Fail(name, " is given but there are no repeatedWords to apply it to");
            penalises |= isGiven;
            return ReadSetting(arguments, tensor, core::kNumberTypes, rows);
        };
        penalties_ = {.repeated = std::exchange(rules_.repeated, {}).list,
                      .vocabulary = rules_.vocabulary,
                      .repetition = o.repetitionPenalty,
                      .presence = o.presencePenalty,
                      .frequency = o.frequencyPenalty,
                      .repetitions = read("repetitionPenalty", o.repetitionPenalty, 1,
                                          {o.repetitionPenalties, "repetitionPenalties"}),
                      .presences = read("presencePenalty", o.presencePenalty, 0,
                                        {o.presencePenalties, "presencePenalties"}),
                      .frequencies = read("frequencyPenalty", o.frequencyPenalty, 0,
                                          {o.frequencyPenalties, "frequencyPenalties"})};
        if (!penalises) penalties_.repeated = {};
        constexpr int kLimit = std::numeric_limits<int>::max();
        if (penalties_.repeated.length > kLimit)
            arguments.Fail("repeatedWords lists ", penalties_.repeated.length,
                           " words a row but the limit is ", kLimit);
    }

    void ReadOutputs(core::Arguments& arguments, const SampleOptions& o, const Shape& rows) {
        if (o.modelLogProbs != nullptr) {
            arguments.Output(o.modelLogProbs, "modelLogProbs", rows, X_FLOAT);
            modelLogProbs_ = core::TableOf(*o.modelLogProbs, rows.Order());
        }
        if (o.bestLogProbs == nullptr && o.bestWords == nullptr) return;
        const XTensor& either = o.bestWords != nullptr ? *o.bestWords : *o.bestLogProbs;
        const std::int64_t n = either.order > 0 ? either.GetDim(-1) : 1;
        if (n > rules_.vocabulary)
            arguments.Fail("the best ", n, " words are asked for but there are only ", rules_.vocabulary);
        const Shape shape = arguments.First().tensor->GetShape().With(-1, n);
        arguments.Output(o.bestLogProbs, "bestLogProbs", shape, X_FLOAT);
        arguments.IndexOutput(o.bestWords, "bestWords", shape, o.indexType);
        bestLogProbs_ = core::TableOf(*o.bestLogProbs, rows.Order());
        bestWords_ = core::TableOf(*o.bestWords, rows.Order());
    }

    void FindModelLogProbs(core::Stages& stages, beam::Problem step, Problem& problem) const {
        step.normalisers = stages.NewArray<beam::Normaliser>(problem.rows);
        problem.normalisers = step.normalisers;
        problem.modelLogits = problem.logits;
        problem.modelLogProbs = modelLogProbs_;
        stages.Briefly([&] {
            step.k = static_cast<int>(std::max<std::int64_t>(bestWords_.length, 1));
            step.parents = stages.NewTable(step.logits, step.k, X_INT);
            step.scores = bestWords_.IsPresent() ? bestLogProbs_ : stages.NewTable(step.logits, 1, X_FLOAT);
            step.words = bestWords_.IsPresent() ? bestWords_ : stages.NewTable(step.logits, 1, X_INT);
            beam::Run(stages, step);
        });
    }

    decode::WordRules rules_;
    Penalties penalties_;
    Table modelLogProbs_;
    Table bestLogProbs_;
    Table bestWords_;
};

}  // namespace kbest::sampling
