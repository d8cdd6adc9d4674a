// beam_step and sample.
#include <kbest/beam_step.h>
#include <kbest/sample.h>

#include "bindings.h"
#include "fields.h"

namespace kbest::python {
namespace {

using nb::handle;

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
    const XTensor& beamScores = call.Input(beamScoresValue, "beam_scores");
    const std::int64_t k = call.Int64(kValue, "k");
    auto options = Fields<BeamStepOptions>::Read(call, given);
    const auto shapes = call.Prepare(options, [&] { return BeamStep(call.First(), beamScores, k, options); });
    Array scores = call.Output(shapes.scores);
    Array parents = call.Output(shapes.parents);
    Array tokens = call.Output(shapes.words);
    call.Run([&] {
        BeamStep(call.First(), beamScores, scores.tensor, parents.tensor, tokens.tensor, k, options);
    });
    return nb::make_tuple(scores.object, parents.object, tokens.object);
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
    fields.AddSetting("top_k", KBEST_MEMBER(topK), KBEST_MEMBER(topKs), "0 keeps all.");
    fields.AddSetting("top_p", KBEST_MEMBER(topP), KBEST_MEMBER(topPs),
                      "The share of the top k's mass to keep.");
    fields.AddSetting("min_p", KBEST_MEMBER(minP), KBEST_MEMBER(minPs),
                      "The least probability, over the best's.");
    fields.AddSetting("seed", KBEST_MEMBER(seed), KBEST_MEMBER(seeds),
                      "With an array, a row's token does not depend on its place in the batch.",
                      CounterKind<std::uint64_t>());
    fields.AddSetting("offset", KBEST_MEMBER(offset), KBEST_MEMBER(offsets),
                      "0 by default. Give each step of a text its own.", CounterKind<std::int64_t>());
    fields.Add("max_top_k", KBEST_MEMBER(maxTopK),
               "A limit on an array of top_k, which makes the call faster.");
    fields.Add(
        "next_offsets", KBEST_MEMBER(nextOffsets),
        "[rows]. Receives each row's offset plus 1. If it is also `offset`, a replayed graph draws anew.",
        TargetKind());
    fields.AddIndexType();
    fields.AddStatus();
}

nb::tuple RunSample(handle framework, handle logits, const nb::dict& given) {
    Call call("sample", framework, logits, "logits");
    auto options = Fields<PythonSampleOptions>::Read(call, given);
    if (options.maxTopK) {
        if (options.topKs == nullptr) call.FailValue("max_top_k", "needs an array for top_k");
        options.topK = *options.maxTopK;
    }
    const auto shapes = call.Prepare(options, [&] { return Sample(call.First(), options); });
    Array tokens = call.Output(shapes.words);
    Array logProbs = call.Output(shapes.logProbs);
    call.Run([&] { Sample(call.First(), tokens.tensor, logProbs.tensor, options); });
    return nb::make_tuple(tokens.object, logProbs.object);
}

}  // namespace

void BindDecoding(nb::module_& module) {
    DescribeBeamStep(module);
    Define(module, "beam_step", RunBeamStep);
    DescribeSample(module);
    Define(module, "sample", RunSample);
}

}  // namespace kbest::python
