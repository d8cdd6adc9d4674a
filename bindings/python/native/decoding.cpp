// project, beam_step and sample.
#include <kbest/beam_step.h>
#include <kbest/project.h>
#include <kbest/sample.h>
#include <kbest/tensor_view.h>

#include <array>

#include "bindings.h"
#include "fields.h"

namespace kbest::python {
namespace {

using nb::handle;

void DescribeProject(nb::module_& module) {
    using Options = ProjectOptions;
    Fields<Options> fields(module, "ProjectOptions", "Project", "project");
    fields.Rename("shortlist", "tokens");
    fields.Add("allow_tf32", KBEST_MEMBER(allowTF32),
               "Lets a GPU round float32 factors to 10 bits, for speed.");
    fields.AddStatus();
}

nb::tuple RunProject(handle framework, handle hidden, handle weightValue, handle bias, handle tokens,
                     const nb::dict& given) {
    Call call("project", framework, hidden, "hidden");
    const XTensor* const x = &call.First();
    const XTensor* const weight = &call.Input(weightValue, "weight");
    auto options = Fields<ProjectOptions>::Read(call, given);
    options.bias = call.Optional(bias, "bias");
    options.shortlist = call.OptionalIndices(tokens, "tokens");
    const auto width = [weight](const ProjectOptions& chosen) {
        return chosen.shortlist != nullptr ? chosen.shortlist->unitNum : weight->dimSize[0];
    };
    const nb::tuple padded = call.Operate(
        options,
        [&](const auto& dry) {
            const Shape shape = Project(*x, *weight, dry).GetShape();
            return std::array{&call.Output(shape.With(-1, AlignedRowStride(width(dry))), x->dataType)};
        },
        [=](const auto& chosen, const auto& outputs) {
            Project(*x, *weight, SliceView(outputs[0]->tensor, -1, 0, width(chosen)), chosen);
        });
    return nb::make_tuple(framework.attr("trim")(padded[0], width(options)));
}

void DescribeBeamStep(nb::module_& module) {
    using Options = BeamStepOptions;
    Fields<Options> fields(module, "BeamStepOptions", "BeamStep", "beam_step");
    fields.Rename("beamScores", "beam_scores");
    fields.Add("is_log_probs", KBEST_MEMBER(isLogProbs), "True leaves out the log_softmax.");
    fields.Add("temperature", KBEST_MEMBER(temperature), "Divides the logits, after the bias.");
    fields.Add("logit_bias", KBEST_MEMBER(logitBias),
               "[vocabulary], [sentences, vocabulary] or the logits' shape. Added before the log_softmax.");
    fields.Add(
        "banned_tokens", KBEST_MEMBER(bannedWords),
        "[m], [sentences, m] or [sentences, beams, m], padded with -1. These score -inf, and the others "
        "keep their scores.");
    fields.Add("repeated_tokens", KBEST_MEMBER(repeatedWords), "Shaped likewise.");
    fields.Add("repetition_penalty", KBEST_MEMBER(repetitionPenalty), "Multiplies their log-probabilities.");
    fields.Add(
        "allowed_tokens", KBEST_MEMBER(allowedWords),
        "A bit mask of int32, shaped likewise: token w is banned unless bit w % 32 of entry w // 32 is set.",
        FlagsKind());
    fields.Add("forced_tokens", KBEST_MEMBER(forcedWords), "[sentences]: the only token allowed, or -1.");
    fields.Add("finished", KBEST_MEMBER(finished), "[sentences, beams], true for a beam that has ended.",
               FlagsKind());
    fields.Add("pad_token", KBEST_MEMBER(padWord), "Such a beam's one continuation, which costs nothing.");
    fields.AddIndexType();
    fields.AddStatus();
}

nb::tuple RunBeamStep(handle framework, handle logits, handle beamScoresValue, handle kValue,
                      const nb::dict& given) {
    Call call("beam_step", framework, logits, "logits");
    const XTensor* const x = &call.First();
    const XTensor* const beamScores = &call.Input(beamScoresValue, "beam_scores");
    const std::int64_t k = call.Int64(kValue, "k");
    auto options = Fields<BeamStepOptions>::Read(call, given);
    return call.Operate(options, [=](const auto& chosen, auto&... outputs) {
        return BeamStep(*x, *beamScores, outputs..., k, chosen);
    });
}

struct PythonSampleOptions : SampleOptions {
    std::optional<std::int64_t> maxTopK;
};

// A seed or an offset, which None leaves unset.
template <class T>
Kind<OptionalNumber<T>> CounterKind() {
    return {"int | None", [](Call& call, handle value, const char* name) -> OptionalNumber<T> {
                if (value.is_none()) return {};
                return static_cast<T>(call.UInt64(value, name));
            }};
}

void DescribeSample(nb::module_& module) {
    using Options = PythonSampleOptions;
    Fields<Options> fields(module, "SampleOptions", "Sample", "sample");
    fields.AddSetting("temperature", KBEST_MEMBER(temperature), KBEST_MEMBER(temperatures),
                      "0 takes the best token.");
    fields.AddSetting("top_k", KBEST_MEMBER(topK), KBEST_MEMBER(topKs), "0 and -1 keep all.");
    fields.AddSetting("top_p", KBEST_MEMBER(topP), KBEST_MEMBER(topPs),
                      "The share of the top k's mass to keep.");
    fields.AddSetting("min_p", KBEST_MEMBER(minP), KBEST_MEMBER(minPs),
                      "The least probability, over the best's.");
    fields.AddSetting("epsilon", KBEST_MEMBER(epsilon), KBEST_MEMBER(epsilons),
                      "The least probability, among the tokens that are still kept.");
    fields.AddSetting("repetition_penalty", KBEST_MEMBER(repetitionPenalty),
                      KBEST_MEMBER(repetitionPenalties),
                      "Divides a repeated token's logit if that is above 0, and otherwise multiplies it.");
    fields.AddSetting("presence_penalty", KBEST_MEMBER(presencePenalty), KBEST_MEMBER(presencePenalties),
                      "Then subtracted from that logit.");
    fields.AddSetting("frequency_penalty", KBEST_MEMBER(frequencyPenalty), KBEST_MEMBER(frequencyPenalties),
                      "Likewise, once for each time that the token is listed.");
    fields.AddSetting("seed", KBEST_MEMBER(seed), KBEST_MEMBER(seeds),
                      "With an array, a row's token does not depend on its place in the batch.",
                      CounterKind<std::uint64_t>());
    fields.AddSetting("offset", KBEST_MEMBER(offset), KBEST_MEMBER(offsets),
                      "0 by default, and not negative. Give each step of a text its own.",
                      CounterKind<std::int64_t>());
    fields.Add("logit_bias", KBEST_MEMBER(logitBias),
               "[vocabulary] or the logits' shape. It is added first.");
    fields.Add("banned_tokens", KBEST_MEMBER(bannedWords), "[m] or [rows, m], padded with -1. Never drawn.");
    fields.Add("repeated_tokens", KBEST_MEMBER(repeatedWords),
               "Shaped likewise: those that the penalties are for.");
    fields.Add("allowed_tokens", KBEST_MEMBER(allowedWords),
               "A bit mask as in beam_step, for all rows or for each.", FlagsKind());
    fields.Add("max_top_k", KBEST_MEMBER(maxTopK),
               "A limit on an array of top_k, which makes the call faster.");
    fields.Add(
        "next_offsets", KBEST_MEMBER(nextOffsets),
        "[rows]. Receives each row's offset plus 1. If it is also `offset`, a replayed graph draws anew.");
    fields.AddIndexType();
    fields.AddStatus();
}

// Makes the outputs for the model's own log-probabilities, and names them in the options.
nb::tuple AddModelScores(Call& call, handle countValue, SampleOptions& options) {
    constexpr const char* kName = "top_log_probs";
    // Sample checks the logits, and their shape is needed here.
    std::size_t unused = 0;
    const XTensor rows = Sample(call.First(), {.context = {.dryRun = &unused}}).words;
    const std::int64_t count = call.Int64(countValue, kName);
    const std::int64_t words = call.First().GetDim(-1);
    if (count < 0 || count > words)
        call.FailValue(kName, MakeMessage("is ", count, " but must be in [0, ", words, "]"));
    const Shape best = call.First().GetShape().With(-1, count);
    Array& drawn = call.Output(rows.GetShape(), X_FLOAT);
    Array& logProbs = call.Output(best, X_FLOAT);
    Array& tokens = call.Output(best, options.indexType);
    options.modelLogProbs = &drawn.tensor;
    options.bestLogProbs = &logProbs.tensor;
    options.bestWords = &tokens.tensor;
    return nb::make_tuple(drawn.object, logProbs.object, tokens.object);
}

nb::tuple RunSample(handle framework, handle logits, handle topLogProbs, const nb::dict& given) {
    Call call("sample", framework, logits, "logits");
    auto options = Fields<PythonSampleOptions>::Read(call, given);
    if (options.maxTopK) {
        if (options.topKs == nullptr) call.FailValue("max_top_k", "needs an array for top_k");
        options.topK = *options.maxTopK;
    }
    const XTensor* const x = &call.First();
    const nb::tuple model = topLogProbs.is_none() ? nb::tuple() : AddModelScores(call, topLogProbs, options);
    const nb::tuple draws = call.Operate(
        options, [=](const auto& chosen, auto&... outputs) { return Sample(*x, outputs..., chosen); });
    return nb::tuple(draws + model);
}

// For kbest.distributed, which applies sample's rules to one shard of the vocabulary.
nb::tuple RunAdjustLogits(handle framework, handle logits, const nb::dict& given) {
    Call call("sample", framework, logits, "logits");
    auto options = Fields<PythonSampleOptions>::Read(call, given);
    const XTensor* const x = &call.First();
    const std::array outputs{&call.Output(x->GetShape(), X_FLOAT)};
    const auto adjust = [x](const auto& chosen, const auto& into) {
        detail::AdjustLogits(*x, into[0]->tensor, chosen);
    };
    return call.Operate(
        options,
        [&](const auto& dry) {
            adjust(dry, outputs);
            return outputs;
        },
        adjust);
}

}  // namespace

void BindDecoding(nb::module_& module) {
    DescribeProject(module);
    Define(module, "project", RunProject);
    DescribeBeamStep(module);
    Define(module, "beam_step", RunBeamStep);
    DescribeSample(module);
    Define(module, "sample", RunSample);
    Define(module, "adjust_logits", RunAdjustLogits);
}

}  // namespace kbest::python
