// The C functions of Translator.
#include <kbest/c_translator.h>
#include <kbest/translator.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "arguments.h"
#include "lists.h"

using namespace kbest;
using namespace kbest::capi;

struct kbest_translator {
    Translator translator;
    std::string device = translator.Device();
    std::string computeType = translator.ComputeType();
};

struct kbest_job {
    Translator translator;  // without it, closing the translator would cancel the job
    Job job;
};

namespace {

// What the caller's pointer to results really points to.
class OwnedTranslations : public kbest_translations {
public:
    explicit OwnedTranslations(std::vector<Generated> results) : kbest_translations{} {
        std::vector<std::vector<Hypothesis>> found;
        found.reserve(results.size());
        for (Generated& result : results) found.push_back(std::move(result.hypotheses));
        lent_ = LentHypotheses(std::move(found));
        for (std::size_t i = 0; i < results.size(); ++i)
            translations_.push_back({lent_.Lists()[i], results[i].fault, results[i].isCancelled ? 1 : 0});
        items = translations_.data();
        count = translations_.size();
    }

private:
    LentHypotheses lent_;
    std::vector<kbest_translation> translations_;
};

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
            .seed = options.seed != KBEST_UNSET ? std::optional(options.seed) : std::nullopt,
            .prefixes = each(options.prefixes, "prefixes"),
            .maxLengths = each(options.max_lengths, "max_lengths"),
            .minLengths = each(options.min_lengths, "min_lengths"),
            .requiredPhrases = each(options.required_phrases, "required_phrases"),
            .bannedWords = each(options.banned_words, "banned_words"),
            .bannedSequences = each(options.banned_sequences, "banned_sequences")};
}

std::optional<std::chrono::nanoseconds> ConvertPatience(const Arguments& arguments, double seconds) {
    // Decades are as good as for ever, and much more would overflow a clock.
    constexpr double kLongest = 1e9;
    if (std::isnan(seconds)) arguments.Fail("seconds is nan");
    if (seconds < 0 || seconds > kLongest) return std::nullopt;
    return std::chrono::ceil<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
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

void kbest_translations_destroy(const kbest_translations* results) {
    delete static_cast<const OwnedTranslations*>(results);
}

kbest_status kbest_translator_translate(const kbest_translator* translator, const kbest_words* sources,
                                        size_t count, const kbest_translate_options* options,
                                        const kbest_translations** results) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        arguments.NotNull(results, "results") = nullptr;
        const Translator& own = arguments.NotNull(translator, "translator").translator;
        const std::vector<Phrase> given = Copy(arguments, kbest_phrases{sources, count}, "sources");
        *results = new OwnedTranslations(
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
        *results = new OwnedTranslations(
            own.ScoreTokens(given, Copy(arguments, kbest_phrases{targets, count}, "targets"),
                            ConvertOptions(arguments, options, std::ssize(given))));
    });
}

kbest_status kbest_translator_submit(const kbest_translator* translator, const kbest_words* source,
                                     const kbest_translate_options* options, kbest_job** job) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        arguments.NotNull(job, "job") = nullptr;
        const Translator& own = arguments.NotNull(translator, "translator").translator;
        const Phrase given = Copy(arguments, arguments.NotNull(source, "source"), "source");
        *job = new kbest_job{own, own.SubmitTokens(given, ConvertOptions(arguments, options, 1))};
    });
}

void kbest_job_destroy(kbest_job* job) { delete job; }

kbest_status kbest_job_cancel(const kbest_job* job) {
    return Guarded(__func__, [&](const Arguments& arguments) { arguments.NotNull(job, "job").job.Cancel(); });
}

kbest_status kbest_job_wait(const kbest_job* job, double seconds, int32_t* has_ended) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        const Job& own = arguments.NotNull(job, "job").job;
        int32_t& answer = arguments.NotNull(has_ended, "has_ended");
        const std::optional<std::chrono::nanoseconds> patience = ConvertPatience(arguments, seconds);
        answer = own.WaitFor(patience.value_or(std::chrono::nanoseconds::max())) ? 1 : 0;
    });
}

kbest_status kbest_job_settled_words(const kbest_job* job, size_t known, double seconds, int64_t* words,
                                     size_t capacity, size_t* count) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        const Job& own = arguments.NotNull(job, "job").job;
        arguments.NotNull(words, "words");
        arguments.NotNull(count, "count") = 0;
        if (capacity == 0) arguments.Fail("capacity is 0 but must be at least 1");
        const Phrase settled = own.SettledWords(known, ConvertPatience(arguments, seconds));
        *count = std::min(settled.size(), capacity);
        std::copy_n(settled.begin(), *count, words);
    });
}

kbest_status kbest_job_results(const kbest_job* job, const kbest_translations** results) {
    return Guarded(__func__, [&](const Arguments& arguments) {
        arguments.NotNull(results, "results") = nullptr;
        *results = new OwnedTranslations({arguments.NotNull(job, "job").job.Get()});
    });
}
