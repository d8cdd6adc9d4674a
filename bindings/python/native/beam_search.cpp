// BeamSearch, on whichever stream the framework has current at each call.
#include <kbest/beam_search.h>
#include <kbest/devices.h>
#include <kbest/tensor_view.h>

#include <future>
#include <map>
#include <new>
#include <optional>
#include <vector>

#include "bindings.h"
#include "search_options.h"

namespace kbest::python {
namespace {

using nb::handle;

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

using Property = const XTensor& (BeamSearch::*)() const;

constexpr std::pair<const char*, Property> kProperties[] = {
    {"tokens", &BeamSearch::Words},
    {"parents", &BeamSearch::Parents},
    {"parent_rows", &BeamSearch::ParentRows},
    {"scores", &BeamSearch::Scores},
    {"step_counts", &BeamSearch::StepCounts},
    {"done_flags", &BeamSearch::DoneFlags},
    {"all_done_flag", &BeamSearch::AllDoneFlag},
    {"status", &BeamSearch::Status},
};

// Its Python wrapper lets in one thread at a time.
class Search {
public:
    Search(handle framework, handle like, handle sentencesValue, handle wordsValue, const nb::dict& given)
        : framework_(nb::borrow(framework)) {
        Call call(kSearch, framework, like, "like");
        like_ = {call.FirstArray().object, call.FirstArray().exported, View(call.First())};
        const std::int64_t sentences = call.Int64(sentencesValue, "sentences");
        const std::int64_t words = call.Int64(wordsValue, "vocabulary_size");
        auto options = Fields<SearchOptions>::Read(call, given);
        options.Settle();
        maxLength_ = options.maxLength;
        if (call.IsCapturing()) call.FailValue("the constructor", "cannot be captured in a graph");

        const int devID = call.First().devID;
        if (devID >= 0) options.context.stream = HomeStream(devID);
        call.Run([&] {
            if (devID >= 0 && options.BeamSearchOptions::logitBias != nullptr)
                call.GetContext().stream.Synchronize();
            search_.emplace(sentences, words, devID, options, options.ForReset(sentences));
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
        const auto batch = Fields<BatchOptions>::Read(call, given).ForReset(search_->DoneFlags().unitNum);
        Run(call, [&] { search_->Reset(batch); });
    }

    void Admit(handle slotValue, const nb::dict& given) {
        Call call = Begin();
        const std::int64_t slot = call.Int64(slotValue, "slot");
        const auto sentence = Fields<BeamSearchSentence>::Read(call, given);
        Run(call, [&] { search_->Admit(slot, sentence); });
    }

    void Step(handle logitsValue, const nb::dict& given) {
        Call call = Begin();
        const XTensor& logits = call.Input(logitsValue, "logits");
        const auto step = Fields<BeamSearchStep>::Read(call, given);
        call.WithScratch(search_->ScratchBytes(logits, step));
        Run(call, [&] {
            search_->Step(logits, step);
            if (call.MustWait() && step.status == nullptr)
                static_cast<void>(search_->IsDone());  // which reports bad data
        });
    }

    void ReorderCaches(const nb::list& arrays, handle positionDimValue, const nb::dict& given) {
        Call call = Begin();
        const int positionDim = call.Int(positionDimValue, "position_dim");
        const auto options = Fields<ReorderOptions>::Read(call, given);
        std::vector<XTensor*> caches;
        for (const handle array : arrays) caches.push_back(&call.Target(array, "a cache"));
        Run(call, [&] { search_->ReorderCaches(caches, positionDim, options); });
    }

    nb::tuple LiveTokens(handle lengthValue) {
        Call call = Begin();
        const std::int64_t length = lengthValue.is_none() ? maxLength_ : call.Int64(lengthValue, "length");
        if (length < 0 || length > maxLength_)
            call.FailValue("length", MakeMessage("is ", length, " but must be in [0, ", maxLength_, "]"));
        const XTensor& next = search_->Words();
        Array& tokens = call.Output({next.dimSize[0], next.dimSize[1], length}, next.dataType);
        Array& stableLengths = call.Output({next.dimSize[0]}, next.dataType);
        Run(call, [&] { search_->CopyLiveWords(tokens.tensor, stableLengths.tensor); });
        return nb::make_tuple(tokens.object, stableLengths.object);
    }

    // Each property's shape and type, for a compiler.
    nb::dict Layouts() const {
        nb::dict layouts;
        for (const auto& [name, property] : kProperties) {
            const XTensor& state = (*search_.*property)();
            layouts[name] = nb::make_tuple(ToTuple(state.GetShape().Sizes()), DataTypeName(state.dataType));
        }
        return layouts;
    }

    // A copy in the framework's memory, which later steps leave alone.
    nb::object Copy(Property property) {
        Call call = Begin();
        const XTensor& state = (*search_.*property)();
        Array& copy = call.Output(state.GetShape(), state.dataType);
        Run(call, [&] { search_->CopyOut(state, copy.tensor); });
        return copy.object;
    }

    bool IsDone() {
        Call call = Begin();
        bool isDone = false;
        Run(call, [&] { isDone = search_->IsDone(); });
        return isDone;
    }

    nb::list Results(bool asTraces) {
        Call call = Begin();
        std::vector<std::vector<Hypothesis>> results;
        Run(call, [&] { results = search_->Results(); });
        nb::list sentences;
        for (const std::vector<Hypothesis>& found : results)
            sentences.append(asTraces ? ToTraces(found, /*withBeams=*/true) : ToList(found));
        return sentences;
    }

    nb::list Take(handle slotValue) {
        Call call = Begin();
        const std::int64_t slot = call.Int64(slotValue, "slot");
        std::vector<Hypothesis> found;
        Run(call, [&] { found = search_->Take(slot); });
        return ToList(found);
    }

private:
    Call Begin() const { return {kSearch, framework_, like_}; }

    template <class Work>
    void Run(Call& call, const Work& work) {
        call.Run([&] {
            search_->SetContext(call.GetContext());
            work();
        });
    }

    nb::object framework_;
    Array like_;
    std::int64_t maxLength_ = 0;
    std::optional<BeamSearch> search_;
};

}  // namespace

void BindBeamSearch(nb::module_& module) {
    DescribeSearch(module);
    nb::class_<Search> type(module, "BeamSearch");
    for (const auto& [name, property] : kProperties)
        type.def(name, [property = property](Search& search) { return search.Copy(property); });
    type.def(nb::init<handle, handle, handle, handle, const nb::dict&>(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none(), nb::arg())
        .def("reset", &Search::Reset)
        .def("admit", &Search::Admit, nb::arg().none(), nb::arg())
        .def("step", &Search::Step, nb::arg().none(), nb::arg())
        .def("reorder_caches", &Search::ReorderCaches, nb::arg(), nb::arg().none(), nb::arg())
        .def("live_tokens", &Search::LiveTokens, nb::arg().none())
        .def("take", &Search::Take, nb::arg().none())
        .def("layouts", &Search::Layouts)
        .def("is_done", &Search::IsDone)
        .def("results", &Search::Results);
}

}  // namespace kbest::python
