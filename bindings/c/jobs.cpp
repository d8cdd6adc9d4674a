#include "jobs.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <optional>
#include <utility>

#include "arguments.h"
#include "lists.h"

using namespace kbest;
using namespace kbest::capi;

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

std::optional<std::chrono::nanoseconds> ConvertPatience(const Arguments& arguments, double seconds) {
    // Decades are as good as for ever, and much more would overflow a clock.
    constexpr double kLongest = 1e9;
    if (std::isnan(seconds)) arguments.Fail("seconds is nan");
    if (seconds < 0 || seconds > kLongest) return std::nullopt;
    return std::chrono::ceil<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
}

}  // namespace

const kbest_translations* capi::NewTranslations(std::vector<Generated> results) {
    return new OwnedTranslations(std::move(results));
}

void kbest_translations_destroy(const kbest_translations* results) {
    delete static_cast<const OwnedTranslations*>(results);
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
        *results = NewTranslations({arguments.NotNull(job, "job").job.Get()});
    });
}
