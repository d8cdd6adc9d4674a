// Translator and its jobs. Every wait runs without the GIL, and lets Python handle its signals.
#include <kbest/interrupt_timer.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "bindings.h"
#include "text.h"
#include "translator_options.h"

namespace kbest::python {

#if KBEST_WITH_TRANSLATE
namespace {

using nb::handle;
using Seconds = std::chrono::duration<double>;

Phrase ReadTokens(const Call& call, handle value, const char* name) {
    // Python would read bytes as a list of integers.
    if (nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value))
        call.FailType(name, "is text but must be a list of tokens, as the model's tokeniser gives them");
    if (PyAnySet_Check(value.ptr())) call.FailType(name, "is a set, which has no order, but must be a list");
    return call.List(value, name);
}

// A message calls each of them `each`, with its index.
std::vector<Phrase> ReadSentences(const Call& call, handle value, const char* name, const char* each) {
    std::vector<Phrase> sentences;
    for (const handle item : call.Items(value, name))
        sentences.push_back(ReadTokens(call, item, MakeMessage(each, ' ', sentences.size()).c_str()));
    return sentences;
}

// Each sentence's hypotheses, and the indices of the sentences that met a fault.
nb::tuple ToLists(const std::vector<Generated>& results) {
    nb::list found;
    nb::list faulty;
    for (const Generated& result : results) {
        if (result.fault != kFaultNone) faulty.append(found.size());
        found.append(ToList(result.hypotheses));
    }
    return nb::make_tuple(found, faulty);
}

nb::list ToTranslations(const std::vector<TextResult>& results) {
    nb::list list;
    for (const TextResult& result : results) list.append(ToPython(result));
    return list;
}

// Returns work(options), for a call on text.
template <class Work>
auto OnText(TextOptions options, const Work& work) {
    return Interruptibly([&](const Generator::Interrupt& interrupt) {
        options.search.interrupt = interrupt;
        return work(options);
    });
}

class BoundTranslator {
public:
    // `adapter` is None, or a tokeniser's. Python's Translator holds it for as long as this or a job lives.
    BoundTranslator(handle folderValue, handle adapter, const nb::dict& given) {
        Call call(kTranslator);
        const std::string folder = call.Path(folderValue, "folder");
        TranslatorOptions options = ReadTranslatorOptions(call, given);
        if (!adapter.is_none()) options.tokenizer = ReadTokenizer(adapter);
        // A fork holds the GIL while it waits, and such a tokeniser needs it.
        const WithoutGil release(/*delaysForks=*/adapter.is_none());
        translator_.emplace(folder, options);
    }

    // The loop ends its step first, which must not hold up Python's other threads.
    ~BoundTranslator() {
        const WithoutGil release(/*delaysForks=*/true);
        translator_.reset();
    }
    BoundTranslator(const BoundTranslator&) = delete;
    BoundTranslator& operator=(const BoundTranslator&) = delete;

    nb::tuple Translate(handle sourcesValue, const nb::dict& given) const {
        Call call(kTranslator);
        const auto sources = ReadSentences(call, sourcesValue, "sources", "sentence");
        TranslateOptions options = ReadTranslateOptions(call, given, std::ssize(sources));
        return ToLists(Interruptibly([&](const Generator::Interrupt& interrupt) {
            options.interrupt = interrupt;
            return translator_->TranslateTokens(sources, options);
        }));
    }

    nb::tuple Score(handle sourcesValue, handle targetsValue, const nb::dict& given) const {
        Call call(kTranslator);
        const auto sources = ReadSentences(call, sourcesValue, "sources", "sentence");
        const auto targets = ReadSentences(call, targetsValue, "targets", "the target of sentence");
        TranslateOptions options = ReadScoreOptions(call, given);
        return ToLists(Interruptibly([&](const Generator::Interrupt& interrupt) {
            options.interrupt = interrupt;
            return translator_->ScoreTokens(sources, targets, options);
        }));
    }

    Job Submit(handle sourceValue, const nb::dict& given) const {
        Call call(kTranslator);
        const Phrase source = ReadTokens(call, sourceValue, "the source");
        TranslateOptions options = ReadSubmitOptions(call, given);
        return Interruptibly([&](const Generator::Interrupt& interrupt) {
            options.interrupt = interrupt;
            return translator_->SubmitTokens(source, options);
        });
    }

    nb::list TranslateText(handle textsValue, const nb::dict& given) const {
        Call call(kTranslator);
        const auto texts = ReadTexts(call, textsValue, "texts");
        return ToTranslations(OnText(ReadTranslateTextOptions(call, given), [&](const TextOptions& options) {
            return translator_->Translate(texts, options);
        }));
    }

    nb::list ScoreText(handle sourcesValue, handle targetsValue, const nb::dict& given) const {
        Call call(kTranslator);
        const auto sources = ReadTexts(call, sourcesValue, "sources");
        const auto targets = ReadTexts(call, targetsValue, "targets");
        return ToTranslations(OnText(ReadScoreTextOptions(call, given), [&](const TextOptions& options) {
            return translator_->Score(sources, targets, options);
        }));
    }

    TextJob SubmitText(handle textValue, const nb::dict& given) const {
        Call call(kTranslator);
        const std::string text = ReadText(call, textValue, "text");
        return OnText(ReadSubmitTextOptions(call, given),
                      [&](const TextOptions& options) { return translator_->Submit(text, options); });
    }

    Phrase Tokenize(handle textValue, const nb::dict& given) const {
        Call call(kTranslator);
        const std::string text = ReadText(call, textValue, "text");
        return OnText(ReadTokenizeOptions(call, given),
                      [&](const TextOptions& options) { return translator_->Tokenize(text, options); });
    }

    nb::str Detokenize(handle tokens) const {
        return ToStr(translator_->GetTokenizer().decode(ReadTokens(Call(kTranslator), tokens, "tokens")));
    }

    nb::str Device() const { return nb::str(translator_->Device().c_str()); }
    nb::str ComputeType() const { return nb::str(translator_->ComputeType().c_str()); }

private:
    std::optional<Translator> translator_;
};

// Returns whether the job has ended within so many seconds. None waits for as long as it takes.
bool Wait(const Job& job, handle timeoutValue) {
    const Call call("Job");
    Seconds timeout = Seconds::max();
    if (!timeoutValue.is_none()) timeout = Seconds(call.Real(timeoutValue, "timeout"));
    if (std::isnan(timeout.count())) call.FailValue("timeout", "is nan but must be a number of seconds");
    return Interruptibly([&](const Generator::Interrupt& interrupt) {
        const auto start = std::chrono::steady_clock::now();
        for (detail::InterruptTimer timer(interrupt);;) {
            const Seconds untilPoll = timer.Poll();
            const Seconds left = timeout - (std::chrono::steady_clock::now() - start);
            const Seconds patience = std::clamp(left, Seconds::zero(), untilPoll);
            if (job.WaitFor(std::chrono::ceil<std::chrono::nanoseconds>(patience))) return true;
            if (left <= untilPoll) return false;
        }
    });
}

// For a job that has ended: its hypotheses, its FaultKind, and whether it was cancelled.
nb::tuple Outcome(const Job& job) {
    const Generated& result = job.Get();
    return nb::make_tuple(ToList(result.hypotheses), static_cast<int>(result.fault), result.isCancelled);
}

// Waits for settled tokens beyond the known ones. It returns none only if no more will come.
Phrase SettledTokens(const Job& job, std::size_t known) {
    return Interruptibly([&](const Generator::Interrupt& interrupt) {
        for (detail::InterruptTimer timer(interrupt);;) {
            // Asked first, since the job may end with new tokens just after the patience has run out.
            const bool hasEnded = job.WaitFor({});
            Phrase tokens = job.SettledWords(known, timer.Poll());
            if (hasEnded || !tokens.empty()) return tokens;
        }
    });
}

}  // namespace
#endif

void BindTranslator(nb::module_& module) {
    DescribeTranslator(module);
#if KBEST_WITH_TRANSLATE
    BindText(module);
    nb::class_<Job>(module, "Job")
        .def("wait", Wait, nb::arg().none())
        .def("outcome", Outcome)
        .def("settled_tokens", SettledTokens)
        .def("cancel", &Job::Cancel);
    nb::class_<BoundTranslator>(module, "Translator")
        .def(nb::init<handle, handle, const nb::dict&>(), nb::arg().none(), nb::arg().none(), nb::arg())
        .def("translate", &BoundTranslator::Translate, nb::arg().none(), nb::arg())
        .def("score", &BoundTranslator::Score, nb::arg().none(), nb::arg().none(), nb::arg())
        .def("submit", &BoundTranslator::Submit, nb::arg().none(), nb::arg())
        .def("translate_text", &BoundTranslator::TranslateText, nb::arg().none(), nb::arg())
        .def("score_text", &BoundTranslator::ScoreText, nb::arg().none(), nb::arg().none(), nb::arg())
        .def("submit_text", &BoundTranslator::SubmitText, nb::arg().none(), nb::arg())
        .def("tokenize", &BoundTranslator::Tokenize, nb::arg().none(), nb::arg())
        .def("detokenize", &BoundTranslator::Detokenize, nb::arg().none())
        .def("device", &BoundTranslator::Device)
        .def("compute_type", &BoundTranslator::ComputeType);
#endif
}

}  // namespace kbest::python
