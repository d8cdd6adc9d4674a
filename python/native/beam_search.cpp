// BeamSearch, on whichever stream the framework has current at each call.
#include <kbest/beam_search.h>
#include <kbest/error.h>
#include <kbest/tensor_copy.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "bindings.h"
#include "call.h"

namespace kbest::python {
namespace {

using nb::handle;

constexpr const char* kOp = "BeamSearch";

std::int64_t ReadMaxPromptLength(const Call& call, handle value, const BeamSearchBatch& batch) {
    if (!value.is_none()) return call.Int64(value, "max_prompt_length");
    std::int64_t longest = 0;
    for (const auto& prompt : batch.prompts) longest = std::max<std::int64_t>(longest, std::ssize(prompt));
    return longest;
}

BeamSearchOptions ReadOptions(const Call& call, const nb::dict& settings, const BeamSearchBatch& batch) {
    const auto read = [&](auto reader, const char* name) { return (call.*reader)(settings[name], name); };
    const auto choose = [&](const char* name, std::initializer_list<const char*> choices) {
        return call.Choice(settings[name], name, choices);
    };
    return {.beams = read(&Call::Int64, "beams"),
            .nBest = read(&Call::Int64, "n_best"),
            .maxLength = read(&Call::Int64, "max_length"),
            .minLength = read(&Call::Int64, "min_length"),
            .endWords = read(&Call::List, "end_tokens"),
            .startWord = read(&Call::Int64, "start_token"),
            .padWord = read(&Call::Int64, "pad_token"),
            .lengthPenalty = static_cast<LengthPenalty>(choose("length_penalty", {"none", "power", "gnmt"})),
            .lengthExponent = read(&Call::Real, "length_exponent"),
            .stopRule = static_cast<StopRule>(choose("stop_rule", {"exact", "current_length", "list_full"})),
            .forcedLastWord = read(&Call::Int64, "forced_last_token"),
            .scoreForcedWords = read(&Call::Flag, "score_forced_tokens"),
            .isLogProbs = read(&Call::Flag, "is_log_probs"),
            .temperature = read(&Call::Real, "temperature"),
            .bannedWords = read(&Call::List, "banned_tokens"),
            .repetitionPenalty = read(&Call::Real, "repetition_penalty"),
            .noRepeatNgramSize = read(&Call::Int64, "no_repeat_ngram_size"),
            .maxPromptLength = ReadMaxPromptLength(call, settings["max_prompt_length"], batch),
            .indexType = call.IndexType(settings["index_dtype"])};
}

BeamSearchBatch ReadBatch(const Call& call, const nb::dict& settings) {
    return {.prefixes = call.Lists(settings["prefixes"], "prefixes"),
            .maxLengths = call.List(settings["max_lengths"], "max_lengths"),
            .prompts = call.Lists(settings["prompts"], "prompts")};
}

template <class T>
nb::list ToList(const std::vector<T>& items) {
    nb::list list;
    for (const T item : items) list.append(item);
    return list;
}

// Its Python wrapper lets in one thread at a time.
class Search {
public:
    Search(handle framework, handle like, const nb::dict& settings)
        : framework_(nb::borrow(framework)), like_(nb::borrow(like)) {
        const Call call = Begin();
        const std::int64_t sentences = call.Int64(settings["sentences"], "sentences");
        const std::int64_t words = call.Int64(settings["vocabulary_size"], "vocabulary_size");
        const Array bias = call.Optional(settings["logit_bias"], "logit_bias");
        const BeamSearchBatch batch = ReadBatch(call, settings);
        BeamSearchOptions options = ReadOptions(call, settings, batch);
        options.logitBias = bias.OrNull();
        if (options.lengthPenalty == LengthPenalty::None && options.lengthExponent != 1) {
            call.FailValue("length_exponent",
                           MakeMessage("is ", options.lengthExponent,
                                       ", which needs a length_penalty of 'power' or 'gnmt'"));
        }
        if (call.IsCapturing()) call.FailValue("the constructor", "cannot be captured in a graph");

        const int devID = call.First().devID;
        const Stream& current = call.GetContext().stream;
        call.Run([&] {
            home_ = current.Handle() == nullptr ? current : Stream::Create(devID);
            home_.WaitFor(current);
            options.context.stream = home_;
            search_.emplace(sentences, words, devID, options, batch);
        });
    }

    void Reset(const nb::dict& settings) {
        const Call call = Begin();
        const BeamSearchBatch batch = ReadBatch(call, settings);
        Run(call, [&] { search_->Reset(batch); });
    }

    void Step(handle logitsValue) {
        Call call = Begin();
        const Array logits = call.Input(logitsValue, "logits");
        call.WithScratch(search_->ScratchBytes(logits.tensor));
        Run(call, [&] { search_->Step(logits.tensor); });
    }

    // A copy in the framework's memory, which later steps leave alone.
    template <const XTensor& (BeamSearch::*kState)() const>
    nb::object Copy() {
        const Call call = Begin();
        const XTensor& state = (*search_.*kState)();
        Array copy = call.Output(state.GetShape(), state.dataType);
        Run(call, [&] { CopyValues(state, copy.tensor, call.GetContext()); });
        return copy.object;
    }

    bool IsDone() {
        const Call call = Begin();
        bool isDone = false;
        Run(call, [&] {
            call.Synchronize();
            isDone = search_->IsDone();
        });
        return isDone;
    }

    nb::list Results() {
        const Call call = Begin();
        std::vector<std::vector<Hypothesis>> results;
        Run(call, [&] {
            call.Synchronize();
            results = search_->Results();
        });
        nb::list sentences;
        for (const std::vector<Hypothesis>& found : results) {
            nb::list hypotheses;
            for (const Hypothesis& one : found) {
                hypotheses.append(nb::make_tuple(ToList(one.words), one.score, one.logProb,
                                                 ToList(one.wordScores), one.hasEndWord));
            }
            sentences.append(hypotheses);
        }
        return sentences;
    }

private:
    Call Begin() const { return {kOp, framework_, like_, "like"}; }

    // Orders the work after the search's earlier work, and before its memory returns to the pool. A graph's
    // replays are for the caller to order.
    template <class Work>
    void Run(const Call& call, const Work& work) {
        const Stream& current = call.GetContext().stream;
        call.Run([&] {
            search_->SetContext(call.GetContext());
            if (!call.IsCapturing()) current.WaitFor(home_);
            work();
            if (!call.IsCapturing()) home_.WaitFor(current);
        });
    }

    nb::object framework_;
    nb::object like_;
    Stream home_;  // the legacy stream or our own, since the framework may destroy any other
    std::optional<BeamSearch> search_;
};

}  // namespace

void BindBeamSearch(nb::module_& module) {
    nb::class_<Search>(module, "BeamSearch")
        .def(nb::init<handle, handle, const nb::dict&>())
        .def("reset", &Search::Reset)
        .def("step", &Search::Step, nb::arg().none())
        .def("tokens", &Search::Copy<&BeamSearch::Words>)
        .def("parents", &Search::Copy<&BeamSearch::Parents>)
        .def("parent_rows", &Search::Copy<&BeamSearch::ParentRows>)
        .def("scores", &Search::Copy<&BeamSearch::Scores>)
        .def("step_counts", &Search::Copy<&BeamSearch::StepCounts>)
        .def("done_flags", &Search::Copy<&BeamSearch::DoneFlags>)
        .def("all_done_flag", &Search::Copy<&BeamSearch::AllDoneFlag>)
        .def("is_done", &Search::IsDone)
        .def("results", &Search::Results);
}

}  // namespace kbest::python
