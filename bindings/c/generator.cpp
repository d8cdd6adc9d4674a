// The C functions of Generator.
#include <kbest/c_generator.h>
#include <kbest/generator.h>

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "arguments.h"
#include "jobs.h"
#include "lists.h"
#include "model.h"

using namespace kbest;
using namespace kbest::capi;

struct kbest_generator {
    std::shared_ptr<const Generator> generator;  // which its jobs share
};

namespace {

// Each Convert turns a C struct into its C++ value. Null gives the defaults.
GeneratorOptions Convert(const Arguments& arguments, const kbest_generator_options* given) {
    const auto options = arguments.Read(given, KBEST_GENERATOR_OPTIONS_INIT, "options");
    return {.maxBatchRows = options.max_batch_rows,
            .maxCacheBytes = options.max_cache_bytes,
            .maxQueuedRequests = options.max_queued_requests};
}

SearchSettings Convert(const Arguments& arguments, const kbest_search_settings* given) {
    const auto settings = arguments.Read(given, KBEST_SEARCH_SETTINGS_INIT, "settings");
    const SamplingSettings sampling{.temperature = settings.temperature,
                                    .topK = settings.top_k,
                                    .topP = settings.top_p,
                                    .minP = settings.min_p,
                                    .epsilon = settings.epsilon};
    return {.beams = settings.beams,
            .nBest = settings.n_best,
            .startWord = settings.start_word,
            .endWords = Copy(arguments, settings.end_words, "end_words"),
            .forcedLastWord = settings.forced_last_word,
            .lengthPenalty = static_cast<LengthPenalty>(settings.length_penalty),
            .lengthExponent = settings.length_exponent,
            .lengthPenaltyWithPhrases = settings.length_penalty_with_phrases != 0,
            .stopRule = static_cast<StopRule>(settings.stop_rule),
            .bannedWords = Copy(arguments, settings.banned_words, "banned_words"),
            .bannedSequences = Copy(arguments, settings.banned_sequences, "banned_sequences"),
            .noRepeatNgramSize = settings.no_repeat_ngram_size,
            .repetitionPenalty = settings.repetition_penalty,
            .renormalize = settings.renormalize != 0,
            .shortlist = Copy(arguments, settings.shortlist, "shortlist"),
            .sampling = settings.sample != 0 ? std::optional(sampling) : std::nullopt};
}

Request Convert(const Arguments& arguments, const kbest_request* given) {
    const auto request = arguments.Read(given, KBEST_REQUEST_INIT, "request");
    return {.source = Copy(arguments, request.source, "source"),
            .prompt = Copy(arguments, request.prompt, "prompt"),
            .prefix = Copy(arguments, request.prefix, "prefix"),
            .maxLength = request.max_length,
            .minLength = request.min_length,
            .requiredPhrases = Copy(arguments, request.required_phrases, "required_phrases"),
            .bannedWords = Copy(arguments, request.banned_words, "banned_words"),
            .bannedSequences = Copy(arguments, request.banned_sequences, "banned_sequences"),
            .seed = UnlessUnset(request.seed),
            .target = Copy(arguments, request.target, "target")};
}

}  // namespace

kbest_status kbest_generator_create(const kbest_model* model, const kbest_generator_options* options,
                                    kbest_generator** generator) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        arguments.NotNull(generator, "generator") = nullptr;
        *generator = new kbest_generator{std::make_shared<Generator>(arguments.NotNull(model, "model").model,
                                                                     Convert(arguments, options))};
    });
}

void kbest_generator_destroy(kbest_generator* generator) { delete generator; }

kbest_status kbest_generator_generate(const kbest_generator* generator, const kbest_request* const* requests,
                                      size_t count, const kbest_search_settings* settings,
                                      const kbest_translations** results) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        arguments.NotNull(results, "results") = nullptr;
        const Generator& own = *arguments.NotNull(generator, "generator").generator;
        if (count > 0) arguments.NotNull(requests, "requests");
        std::vector<Request> given;
        for (std::size_t i = 0; i < count; ++i) {
            if (requests[i] == nullptr) arguments.Fail("request ", i, " is NULL");
            given.push_back(Convert(arguments, requests[i]));
        }
        *results = NewTranslations(own.Generate(std::move(given), Convert(arguments, settings)));
    });
}

kbest_status kbest_generator_submit(const kbest_generator* generator, const kbest_request* request,
                                    const kbest_search_settings* settings, kbest_job** job) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        arguments.NotNull(job, "job") = nullptr;
        const std::shared_ptr<const Generator>& own = arguments.NotNull(generator, "generator").generator;
        *job = new kbest_job{own, own->Submit(Convert(arguments, &arguments.NotNull(request, "request")),
                                              Convert(arguments, settings))};
    });
}
