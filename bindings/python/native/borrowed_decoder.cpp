// For kbest.hf: a Transformers model's decoder on its own tensors, under kbest's search or step by step.
//
// Nothing here keeps a tensor alive. kbest.hf does that for the length of each call, so that the loop's
// thread never needs the GIL, and a model that is moved or dropped frees its memory at once.
#include <kbest/borrowed_decoder.h>
#include <kbest/decoder.h>
#include <kbest/project.h>
#include <kbest/tensor_view.h>

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bindings.h"
#include "search_kinds.h"

namespace kbest::python {
namespace {

using nb::handle;

constexpr const char* kHuggingFace = "kbest.hf";

// Each list has an entry for each sentence, or is empty.
struct DecoderInputs {
    std::vector<Phrase> prompts;
    Words paddings;
    const XTensor* encoded = nullptr;
    Words sourceStarts;
    Words sourceLengths;
    std::int64_t maxLength = 1;
};

struct DecoderRules : SearchSettings {
    Phrase prefix;
    std::int64_t minLength = 0;
    std::vector<std::vector<Term>> terms;
    std::vector<std::vector<Phrase>> ownBannedSequences;
};

void DescribeInputs(nb::module_& module) {
    using Options = DecoderInputs;
    Fields<Options> fields(module, "DecoderInputs", kHuggingFace, kHuggingFace);
    fields.Add("prompts", KBEST_MEMBER(prompts), "One for each sentence.");
    fields.Add("paddings", KBEST_MEMBER(paddings),
               "How many of each prompt's first tokens only the rules see.");
    fields.Add("encoded", KBEST_MEMBER(encoded), "[sentences, length, width], or None with no encoder.");
    fields.Add("source_starts", KBEST_MEMBER(sourceStarts), "Where each source begins in it.");
    fields.Add("source_lengths", KBEST_MEMBER(sourceLengths), "The tokens of each.");
    fields.Add("max_length", KBEST_MEMBER(maxLength), "The most steps.");
}

void DescribeRules(nb::module_& module) {
    using Options = DecoderRules;
    constexpr const char* kAsInSearch = "As in BeamSearch.";
    Fields<Options> fields(module, "DecoderRules", kHuggingFace, kHuggingFace);
    fields.Add("beams", KBEST_MEMBER(beams), kAsInSearch);
    fields.Add("n_best", KBEST_MEMBER(nBest), kAsInSearch);
    fields.Add("min_length", KBEST_MEMBER(minLength), kAsInSearch);
    fields.Add("end_tokens", KBEST_MEMBER(endWords), kAsInSearch);
    fields.Add("forced_last_token", KBEST_MEMBER(forcedLastWord), kAsInSearch, OptionalIntegerKind());
    fields.Add("length_exponent", KBEST_MEMBER(lengthExponent), kAsInSearch);
    fields.Add("length_penalty_with_phrases", KBEST_MEMBER(lengthPenaltyWithPhrases), kAsInSearch);
    fields.Add("stop_rule", KBEST_MEMBER(stopRule), kAsInSearch, StopRuleKind());
    fields.Add("banned_tokens", KBEST_MEMBER(bannedWords), kAsInSearch);
    fields.Add("banned_sequences", KBEST_MEMBER(bannedSequences), kAsInSearch);
    fields.Add("no_repeat_ngram_size", KBEST_MEMBER(noRepeatNgramSize), kAsInSearch);
    fields.Add("required_phrases", KBEST_MEMBER(terms), kAsInSearch);
    fields.Add("repetition_penalty", KBEST_MEMBER(repetitionPenalty), "As Transformers applies it.");
    fields.Add("renormalize", KBEST_MEMBER(renormalize),
               "Whether log-probabilities are normalised after the rules.");
    fields.Add("prefix", KBEST_MEMBER(prefix), "The tokens that every hypothesis begins with.");
    fields.Add("own_banned_sequences", KBEST_MEMBER(ownBannedSequences), "Further ones for each sentence.");
}

#if KBEST_WITH_TRANSLATE

std::vector<Request> ReadRequests(Call& call, const nb::dict& given) {
    DecoderInputs inputs = Fields<DecoderInputs>::Read(call, given);
    std::vector<Request> requests(inputs.prompts.size());
    for (std::size_t i = 0; i < requests.size(); ++i) {
        Request& request = requests[i];
        request.prompt = std::move(inputs.prompts[i]);
        request.maxLength = inputs.maxLength;
        if (!inputs.paddings.empty()) request.promptPadding = inputs.paddings.at(i);
        if (inputs.encoded == nullptr) continue;
        const std::int64_t start = inputs.sourceStarts.at(i);
        request.encodedSource =
            std::make_shared<XTensor>(SliceView(SelectView(*inputs.encoded, 0, static_cast<std::int64_t>(i)),
                                                0, start, start + inputs.sourceLengths.at(i)));
    }
    return requests;
}

class BoundSteps {
public:
    BoundSteps(Decoder&& decoder, std::int64_t rows, std::int64_t words)
        : decoder_(std::move(decoder)), rows_(rows), words_(words) {}

    // The logits are the first columns of what it returns, whose rows are aligned.
    nb::object Predict(handle framework, handle like) {
        Call call(kHuggingFace, framework, like, "like");
        Array& padded = call.Output({rows_, AlignedRowStride(words_)}, X_FLOAT);
        XTensor logits = SliceView(padded.tensor, 1, 0, words_);
        call.Run([&] { decoder_->Predict(logits); });
        return padded.object;
    }

    void Append(handle framework, handle tokens, handle parentRows) {
        Call call(kHuggingFace, framework, tokens, "tokens");
        const XTensor* const parents = call.Optional(parentRows, "parent_rows");
        call.Run([&] { decoder_->Append(call.First(), parents); });
    }

    // Waits until nothing reads the model's tensors.
    void Close() {
        const WithoutGil release(/*delaysForks=*/false);
        decoder_.reset();
    }

private:
    std::optional<Decoder> decoder_;
    std::int64_t rows_;
    std::int64_t words_;
};

class BoundDecoder {
public:
    // find(name) is as a TensorFinder, with None for no tensor.
    BoundDecoder(handle framework, handle like, const nb::str& config, const nb::callable& find,
                 int threads) {
        Call call(kHuggingFace, framework, like, "like");
        const auto findView = [&](const std::string& name) {
            const nb::object found = find(name.c_str());
            return found.is_none() ? XTensor() : View(call.Input(found, "a weight"));
        };
        // As in `generate`, the caches take what the sentences reach, whatever they could come to need.
        generator_.emplace(BorrowDecoder(config.c_str(), findView, threads),
                           GeneratorOptions{.maxCacheBytes = std::numeric_limits<std::size_t>::max() / 2});
    }

    ~BoundDecoder() {
        const WithoutGil release(/*delaysForks=*/true);
        generator_.reset();
    }
    BoundDecoder(const BoundDecoder&) = delete;
    BoundDecoder& operator=(const BoundDecoder&) = delete;

    std::int64_t Vocabulary() const { return generator_->GetModel().Spec().decoder.vocabulary; }
    std::int64_t Positions() const {
        const std::int64_t limit = generator_->GetModel().Spec().decoder.maxPositions;
        return limit > 0 ? limit : kMaxPositions;
    }

    // Each sentence's traces, or None for one that met a fault. The caller has waited for its stream.
    nb::list Search(handle framework, handle like, const nb::dict& inputs, const nb::dict& given,
                    bool withBeams) const {
        Call call(kHuggingFace, framework, like, "like");
        std::vector<Request> requests = ReadRequests(call, inputs);
        DecoderRules rules = Fields<DecoderRules>::Read(call, given);
        for (std::size_t i = 0; i < requests.size(); ++i) {
            requests[i].prefix = rules.prefix;
            requests[i].minLength = rules.minLength;
            if (!rules.terms.empty()) requests[i].requiredPhrases = std::move(rules.terms.at(i));
            if (!rules.ownBannedSequences.empty())
                requests[i].bannedSequences = std::move(rules.ownBannedSequences.at(i));
        }
        const std::vector<Generated> results = Interruptibly([&](const Generator::Interrupt& interrupt) {
            return generator_->Generate(std::move(requests), rules, interrupt);
        });
        nb::list found;
        for (const Generated& result : results)
            found.append(result.fault != kFaultNone ? nb::none()
                                                    : nb::object(ToTraces(result.hypotheses, withBeams)));
        return found;
    }

    BoundSteps Start(handle framework, handle like, const nb::dict& inputs, std::int64_t beams) const {
        Call call(kHuggingFace, framework, like, "like");
        std::vector<Request> requests = ReadRequests(call, inputs);
        const std::int64_t rows = std::ssize(requests) * beams;
        std::optional<Decoder> decoder;
        call.Run(
            [&] { decoder.emplace(generator_->GetModel(), std::move(requests), beams, call.GetContext()); });
        return {std::move(*decoder), rows, Vocabulary()};
    }

private:
    std::optional<Generator> generator_;
};

#endif

}  // namespace

void BindBorrowedDecoder(nb::module_& module) {
    DescribeInputs(module);
    DescribeRules(module);
#if KBEST_WITH_TRANSLATE
    nb::class_<BoundSteps>(module, "DecoderSteps")
        .def("predict", &BoundSteps::Predict)
        .def("append", &BoundSteps::Append, nb::arg(), nb::arg(), nb::arg().none())
        .def("close", &BoundSteps::Close);
    nb::class_<BoundDecoder>(module, "BorrowedDecoder")
        .def(nb::init<handle, handle, const nb::str&, const nb::callable&, int>())
        .def("vocabulary_size", &BoundDecoder::Vocabulary)
        .def("positions", &BoundDecoder::Positions)
        .def("search", &BoundDecoder::Search)
        .def("start", &BoundDecoder::Start);
#endif
}

}  // namespace kbest::python
