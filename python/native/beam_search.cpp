// BeamSearch, on whichever stream the framework has current at each call.
#include <kbest/beam_search.h>
#include <kbest/devices.h>

#include <algorithm>
#include <future>
#include <map>
#include <new>
#include <optional>
#include <vector>

#include "bindings.h"
#include "fields.h"

namespace kbest::python {
namespace {

using nb::handle;

constexpr const char* kOp = "BeamSearch";

// The constructor takes a batch's options among the search's own.
struct SearchOptions : BeamSearchOptions, BeamSearchBatch {
    std::optional<std::int64_t> promptRoom;
};

template <class Options>
void AddBatch(Fields<Options>& fields) {
    fields.Add("prefixes", KBEST_MEMBER(prefixes),
               "The tokens that each hypothesis must begin with, one a step.");
    fields.Add("max_lengths", KBEST_MEMBER(maxLengths),
               "At most max_length. A sentence with 0 is done from the start.");
    fields.Add("prompts", KBEST_MEMBER(prompts),
               "Tokens before the first step. The last replaces start_token.");
}

void Describe(nb::module_& module) {
    using Options = SearchOptions;
    Fields<Options> fields(module, "BeamSearchOptions", kOp, kOp);
    fields.Rename("Power", "'power'");
    fields.Rename("Gnmt", "'gnmt'");
    fields.Rename("maxPromptLength", "max_prompt_length");
    fields.Add("beams", KBEST_MEMBER(beams), "May exceed the vocabulary.");
    fields.Add("n_best", KBEST_MEMBER(nBest), "Hypotheses kept for each sentence.");
    fields.Add("max_length", KBEST_MEMBER(maxLength),
               "Counts every token that a step chose, the end token too.");
    fields.Add("min_length", KBEST_MEMBER(minLength),
               "No end token is chosen that would make a hypothesis shorter.");
    fields.Add("end_tokens", KBEST_MEMBER(endWords), "Each of these ends a hypothesis.");
    fields.Add("start_token", KBEST_MEMBER(startWord),
               "The first step's input, for a sentence with no prompt.");
    fields.Add("pad_token", KBEST_MEMBER(padWord), "The token of a dead beam.");
    fields.Add("length_penalty", KBEST_MEMBER(lengthPenalty),
               "A log-probability is divided by 1, by length ** length_exponent, or by "
               "((5 + length) / 6) ** length_exponent.",
               ChoiceKind<LengthPenalty>({"none", "power", "gnmt"}));
    fields.Add("length_exponent", KBEST_MEMBER(lengthExponent), "With no penalty, it must be 0 or 1.");
    fields.Add(
        "stop_rule", KBEST_MEMBER(stopRule),
        "A sentence with n_best hypotheses stops when no beam could join them at any length, when none "
        "could at its current length, or at once. Only 'exact' never changes the result.",
        ChoiceKind<StopRule>({"exact", "current_length", "list_full"}));
    fields.Add("forced_last_token", KBEST_MEMBER(forcedLastWord),
               "The only token allowed at the maximum length.", OptionalIntegerKind());
    fields.Add("score_forced_tokens", KBEST_MEMBER(scoreForcedWords),
               "False gives that token and those of a prefix a log-probability of 0.");
    fields.Add("repetition_penalty", KBEST_MEMBER(repetitionPenalty),
               "For the tokens of a beam and of its prompt.");
    fields.Add("no_repeat_ngram_size", KBEST_MEMBER(noRepeatNgramSize), "It also sees the prompt.");
    fields.Add("banned_tokens", KBEST_MEMBER(bannedWords), "Never chosen unless forced.");
    fields.Add("logit_bias", KBEST_MEMBER(logitBias), "[vocabulary] or [sentences, vocabulary].");
    fields.Add("temperature", KBEST_MEMBER(temperature), "As in beam_step.");
    fields.Add("is_log_probs", KBEST_MEMBER(isLogProbs), "As in beam_step.");
    AddBatch(fields);
    fields.Add("max_prompt_length", KBEST_MEMBER(promptRoom),
               "Room for the prompts of later resets. By default, the longest of `prompts`.");
    fields.AddIndexType();

    Fields<BeamSearchBatch> batch(module, "BatchOptions", kOp, kOp);
    AddBatch(batch);
}

template <class T>
nb::list ToList(const std::vector<T>& items) {
    nb::list list;
    for (const T item : items) list.append(item);
    return list;
}

// A stream dies with its context. The caller may be in a short-lived green one, and a new thread is not.
Stream NewLastingStream(int devID) {
    const auto create = [devID] {
        // Never destroyed, since going back to GPU 0 would start a context there.
        alignas(DeviceGuard) std::byte guard[sizeof(DeviceGuard)];
        new (guard) DeviceGuard(devID);
        return Stream::Create(devID);
    };
    return std::async(std::launch::async, create).get();
}

// Searches take their memory on one stream for each GPU, so that each can reuse that of any before it. Call
// it with the GIL.
const Stream& HomeStream(int devID) {
    static auto& streams = *new std::map<int, Stream>;  // never destroyed, since CUDA may be gone by then
    if (!streams.contains(devID)) streams.emplace(devID, NewLastingStream(devID));
    return streams.at(devID);
}

// Its Python wrapper lets in one thread at a time.
class Search {
public:
    Search(handle framework, handle like, handle sentencesValue, handle wordsValue, const nb::dict& given)
        : framework_(nb::borrow(framework)), like_(nb::borrow(like)) {
        Call call = Begin();
        const std::int64_t sentences = call.Int64(sentencesValue, "sentences");
        const std::int64_t words = call.Int64(wordsValue, "vocabulary_size");
        auto options = Fields<SearchOptions>::Read(call, given);
        for (const Words& prompt : options.prompts)
            options.maxPromptLength = std::max<std::int64_t>(options.maxPromptLength, std::ssize(prompt));
        options.maxPromptLength = options.promptRoom.value_or(options.maxPromptLength);
        if (call.IsCapturing()) call.FailValue("the constructor", "cannot be captured in a graph");

        const int devID = call.First().devID;
        if (devID >= 0) options.context.stream = HomeStream(devID);
        call.Run([&] {
            if (devID >= 0 && options.logitBias != nullptr) call.GetContext().stream.Synchronize();
            search_.emplace(sentences, words, devID, options, options);
        });
    }

    // A search waits for its own work, which must not hold up Python's other threads.
    ~Search() {
        const WithoutGil release(/*delaysForks=*/false);
        search_.reset();
    }
    Search(const Search&) = delete;
    Search& operator=(const Search&) = delete;

    void Reset(const nb::dict& given) {
        Call call = Begin();
        const auto batch = Fields<BeamSearchBatch>::Read(call, given);
        Run(call, [&] { search_->Reset(batch); });
    }

    void Step(handle logitsValue, handle statusValue) {
        Call call = Begin();
        const XTensor& logits = call.Input(logitsValue, "logits");
        call.WithScratch(search_->ScratchBytes(logits));
        XTensor* const status = call.Status(statusValue, "status");
        Run(call, [&] {
            if (status != nullptr) return search_->Step(logits, *status);
            search_->Step(logits);
            if (call.MustWait()) static_cast<void>(search_->IsDone());  // which reports bad data
        });
    }

    // A copy in the framework's memory, which later steps leave alone.
    template <const XTensor& (BeamSearch::*kState)() const>
    nb::object Copy() {
        Call call = Begin();
        const XTensor& state = (*search_.*kState)();
        Array copy = call.Output(state);
        Run(call, [&] { search_->CopyOut(state, copy.tensor); });
        return copy.object;
    }

    bool IsDone() {
        Call call = Begin();
        bool isDone = false;
        Run(call, [&] { isDone = search_->IsDone(); });
        return isDone;
    }

    nb::list Results() {
        Call call = Begin();
        std::vector<std::vector<Hypothesis>> results;
        Run(call, [&] { results = search_->Results(); });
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

    template <class Work>
    void Run(Call& call, const Work& work) {
        call.Run([&] {
            search_->SetContext(call.GetContext());
            work();
        });
    }

    nb::object framework_;
    nb::object like_;
    std::optional<BeamSearch> search_;
};

}  // namespace

void BindBeamSearch(nb::module_& module) {
    Describe(module);
    nb::class_<Search>(module, "BeamSearch")
        .def(nb::init<handle, handle, handle, handle, const nb::dict&>(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none(), nb::arg())
        .def("reset", &Search::Reset)
        .def("step", &Search::Step, nb::arg().none(), nb::arg().none())
        .def("tokens", &Search::Copy<&BeamSearch::Words>)
        .def("parents", &Search::Copy<&BeamSearch::Parents>)
        .def("parent_rows", &Search::Copy<&BeamSearch::ParentRows>)
        .def("scores", &Search::Copy<&BeamSearch::Scores>)
        .def("step_counts", &Search::Copy<&BeamSearch::StepCounts>)
        .def("done_flags", &Search::Copy<&BeamSearch::DoneFlags>)
        .def("all_done_flag", &Search::Copy<&BeamSearch::AllDoneFlag>)
        .def("status", &Search::Copy<&BeamSearch::Status>)
        .def("is_done", &Search::IsDone)
        .def("results", &Search::Results);
}

}  // namespace kbest::python
