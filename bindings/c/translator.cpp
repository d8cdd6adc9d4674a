// The C functions of Translator.
#include <kbest/c_translator.h>
#include <kbest/translator.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "arguments.h"
#include "jobs.h"
#include "lists.h"

using namespace kbest;
using namespace kbest::capi;

struct kbest_translator {
    Translator translator;
    std::string device = translator.Device();
    std::string computeType = translator.ComputeType();
};

namespace {

TranslatorOptions ConvertOptions(const Arguments& arguments, const kbest_translator_options* given) {
    const auto options = arguments.Read(given, KBEST_TRANSLATOR_OPTIONS_INIT, "options");
    return {.device = options.device != nullptr ? options.device : "auto",
            .computeType = options.compute_type != nullptr ? options.compute_type : "auto",
            .threads = options.threads,
            .limits = {options.max_batch_rows, options.max_cache_bytes, options.max_queued_requests}};
}

template <class T, class Given>
std::optional<T> UnlessFromFolder(Given value) {
    if (value == static_cast<Given>(KBEST_FROM_FOLDER)) return std::nullopt;
    return static_cast<T>(value);
}

TranslateOptions ConvertOptions(const Arguments& arguments, const kbest_translate_options* given,
                                std::int64_t sentences) {
    const auto options = arguments.Read(given, KBEST_TRANSLATE_OPTIONS_INIT, "options");
    const auto each = [&](const auto* array, const char* name) {
        return CopyEach(arguments, array, sentences, name);
    };
    return {.beams = UnlessFromFolder<std::int64_t>(options.beams),
            .nBest = UnlessFromFolder<std::int64_t>(options.n_best),
            .maxLength = UnlessFromFolder<std::int64_t>(options.max_length),
            .minLength = UnlessFromFolder<std::int64_t>(options.min_length),
            .lengthExponent =
                options.has_length_exponent != 0 ? std::optional(options.length_exponent) : std::nullopt,
            .stopRule = UnlessFromFolder<StopRule>(options.stop_rule),
            .repetitionPenalty = UnlessFromFolder<float>(options.repetition_penalty),
            .noRepeatNgramSize = UnlessFromFolder<std::int64_t>(options.no_repeat_ngram_size),
            .shortlist = Copy(arguments, options.shortlist, "shortlist"),
            .sample = UnlessFromFolder<bool>(options.sample),
            .temperature = UnlessFromFolder<float>(options.temperature),
            .topK = UnlessFromFolder<std::int64_t>(options.top_k),
            .topP = UnlessFromFolder<float>(options.top_p),
            .minP = UnlessFromFolder<float>(options.min_p),
            .epsilon = UnlessFromFolder<float>(options.epsilon),
            .seed = UnlessUnset(options.seed),
            .prefixes = each(options.prefixes, "prefixes"),
            .maxLengths = each(options.max_lengths, "max_lengths"),
            .minLengths = each(options.min_lengths, "min_lengths"),
            .requiredPhrases = each(options.required_phrases, "required_phrases"),
            .bannedWords = each(options.banned_words, "banned_words"),
            .bannedSequences = each(options.banned_sequences, "banned_sequences")};
}

}  // namespace

kbest_status kbest_translator_open(const char* folder, const kbest_translator_options* options,
                                   kbest_translator** translator) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        arguments.NotNull(translator, "translator") = nullptr;
        *translator = new kbest_translator{
            Translator(&arguments.NotNull(folder, "folder"), ConvertOptions(arguments, options))};
    });
}

void kbest_translator_close(kbest_translator* translator) { delete translator; }

const char* kbest_translator_device(const kbest_translator* translator) {
    return translator != nullptr ? translator->device.c_str() : nullptr;
}

const char* kbest_translator_compute_type(const kbest_translator* translator) {
    return translator != nullptr ? translator->computeType.c_str() : nullptr;
}

kbest_status kbest_translator_translate(const kbest_translator* translator, const kbest_words* sources,
                                        size_t count, const kbest_translate_options* options,
                                        const kbest_translations** results) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        arguments.NotNull(results, "results") = nullptr;
        const Translator& own = arguments.NotNull(translator, "translator").translator;
        const std::vector<Phrase> given = Copy(arguments, kbest_phrases{sources, count}, "sources");
        *results = NewTranslations(
            own.TranslateTokens(given, ConvertOptions(arguments, options, std::ssize(given))));
    });
}

kbest_status kbest_translator_score(const kbest_translator* translator, const kbest_words* sources,
                                    const kbest_words* targets, size_t count,
                                    const kbest_translate_options* options,
                                    const kbest_translations** results) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        arguments.NotNull(results, "results") = nullptr;
        const Translator& own = arguments.NotNull(translator, "translator").translator;
        const std::vector<Phrase> given = Copy(arguments, kbest_phrases{sources, count}, "sources");
        *results =
            NewTranslations(own.ScoreTokens(given, Copy(arguments, kbest_phrases{targets, count}, "targets"),
                                            ConvertOptions(arguments, options, std::ssize(given))));
    });
}

kbest_status kbest_translator_submit(const kbest_translator* translator, const kbest_words* source,
                                     const kbest_translate_options* options, kbest_job** job) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        arguments.NotNull(job, "job") = nullptr;
        const Translator& own = arguments.NotNull(translator, "translator").translator;
        const Phrase given = Copy(arguments, arguments.NotNull(source, "source"), "source");
        *job = new kbest_job{std::make_shared<Translator>(own),
                             own.SubmitTokens(given, ConvertOptions(arguments, options, 1))};
    });
}
