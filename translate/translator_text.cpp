// Translator's calls on text.
#include <kbest/interrupt_timer.h>
#include <kbest/translator.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "document/document.h"
#include "settings/requests.h"

namespace kbest {
namespace {

using namespace translate;

void CheckPrefixCount(const TextOptions& options, std::size_t texts) {
    if (!options.targetPrefixes.empty())
        CheckCount("targetPrefixes", options.targetPrefixes.size(), texts, "text");
}

std::string_view PrefixOf(const TextOptions& options, std::size_t text) {
    return options.targetPrefixes.empty() ? std::string_view() : options.targetPrefixes[text];
}

void CheckText(std::string_view text, const char* name, std::optional<std::size_t> pair = {}) {
    if (const std::optional<std::string> problem = ProblemOf(text))
        throw InvalidArgument(MakeMessage("Translator: ", pair ? MakeMessage("sentence ", *pair, ": ") : "",
                                          name, ' ', *problem));
}

}  // namespace

const char* TextWarningName(TextWarning::Kind kind) {
    constexpr std::array kNames = {"untranslated", "unknown", "cut", "copied", "misplaced", "unmet_term"};
    return kNames.at(static_cast<std::size_t>(kind));
}

std::vector<TextResult> Translator::Translate(const std::vector<std::string>& texts,
                                              const TextOptions& options) const {
    const auto plan = std::make_shared<const Plan>(engine_, options);
    const Generator::Interrupt& interrupt = options.search.interrupt;
    CheckPrefixCount(options, texts.size());

    std::vector<TextResult> results(texts.size());
    std::vector<TextJob> jobs;
    std::size_t taken = 0;
    const auto take = [&](std::size_t i) { results[i] = TextJob(std::move(jobs[i])).Get(); };
    detail::InterruptTimer timer(interrupt);
    for (std::size_t i = 0; i < texts.size(); ++i) {
        jobs.push_back(
            TextJob(std::make_shared<Document>(plan, texts[i], PrefixOf(options, i), i, interrupt)));
        // While the queue is full this thread has time to spare, so it finishes the texts that have ended.
        while (taken < i && jobs[taken].document_->Advance()) take(taken++);
        timer.Poll();
    }
    TextJobSet running;
    for (std::size_t i = taken; i < jobs.size(); ++i) running.Add(i, jobs[i]);
    for (std::vector<std::uint64_t> ended; !(ended = running.TakeEnded(interrupt)).empty(); timer.Poll())
        std::ranges::for_each(ended, take);
    return results;
}

TextJob Translator::Submit(std::string_view text, const TextOptions& options) const {
    return Submitter(options)(text);
}

std::function<TextJob(std::string_view)> Translator::Submitter(const TextOptions& options) const {
    CheckPrefixCount(options, 1);
    return [plan = std::make_shared<const Plan>(engine_, options), prefix = std::string(PrefixOf(options, 0)),
            interrupt = options.search.interrupt](std::string_view text) {
        return TextJob(std::make_shared<Document>(plan, text, prefix, 0, interrupt));
    };
}

std::vector<TextResult> Translator::Score(const std::vector<std::string>& sources,
                                          const std::vector<std::string>& targets,
                                          const TextOptions& options) const {
    CheckCount("targets", targets.size(), sources.size());
    const Plan plan(engine_, {.sourceLanguage = options.sourceLanguage,
                              .targetLanguage = options.targetLanguage,
                              .taskPrefix = options.taskPrefix});
    const SearchSettings settings = MakeScoringSettings(engine_->settings, options.search);
    std::vector<Request> requests;
    std::vector<TextResult> results(sources.size());
    for (std::size_t i = 0; i < sources.size(); ++i) {
        CheckText(sources[i], "the source", i);
        CheckText(targets[i], "the target", i);
        const Phrase source = plan.EncodeSource(sources[i]);
        const Phrase target = plan.EncodeTarget(targets[i]);
        if (!plan.IsKnown(source) || !plan.IsKnownTarget(target))
            results[i].warnings.push_back(
                {TextWarning::Kind::Unknown, 1,
                 "the pair has letters that the vocabulary lacks, which are scored as unknown"});
        Request request = plan.MakeRequest(source, target, i);
        if (!settings.endWords.empty()) request.prefix.push_back(settings.endWords[0]);
        if (request.prefix.empty())
            throw InvalidArgument(MakeMessage("Translator: sentence ", i, ": the target is empty"));
        requests.push_back({.source = std::move(request.source),
                            .prompt = std::move(request.prompt),
                            .target = std::move(request.prefix)});
    }
    const std::vector<Generated> scored = InOwnName(
        [&] { return engine_->generator.Generate(std::move(requests), settings, options.search.interrupt); });

    const std::size_t forced = plan.MakeRequest({}, {}, 0).prefix.size();
    for (std::size_t i = 0; i < scored.size(); ++i) {
        TextResult& result = results[i];
        result.text = targets[i];
        if (scored[i].hypotheses.empty()) {
            result.warnings.push_back(
                {TextWarning::Kind::Untranslated, 1, "the model gave a NaN or infinite logit"});
            continue;
        }
        // A search gives the language's tag a log-probability of 0, and the two scores should be alike.
        const Hypothesis& one = scored[i].hypotheses[0];
        const float logProb = std::accumulate(one.wordScores.begin() + static_cast<std::ptrdiff_t>(forced),
                                              one.wordScores.end(), 0.0F);
        const float penalty = std::pow(static_cast<float>(one.words.size()), settings.lengthExponent);
        result.hypotheses.push_back({targets[i], logProb / penalty, logProb, one.words});
    }
    return results;
}

const Tokenizer& Translator::GetTokenizer() const { return engine_->Text().tokenizer; }

Phrase Translator::Tokenize(std::string_view text, const TextOptions& options) const {
    CheckText(text, "the text");
    const TextModel& model = engine_->Text();
    return model.languages.Choose(options.sourceLanguage, options.targetLanguage, options.taskPrefix)
        .Frame(model.tokenizer, text);
}

}  // namespace kbest
