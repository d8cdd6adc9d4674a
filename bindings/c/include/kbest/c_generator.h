/* Generator for C. The rules of c_api.h hold, and generator.h and search_settings.h explain each field and
 * call. A field with no comment starts as 0, or as an empty list.
 *
 *     kbest_model_create(&spec, weights, weight_count, NULL, &model);
 *     kbest_generator_create(model, NULL, &generator);
 *     kbest_generator_generate(generator, requests, count, &settings, &results);
 *     best = results->items[0].hypotheses.items[0].words;
 *     kbest_translations_destroy(results);
 *     kbest_generator_destroy(generator);
 *     kbest_model_destroy(model);
 *
 * Many threads may use a model, a generator or a job at once, until one destroys it. A function that makes
 * something leaves NULL in its place on failure. */
#ifndef KBEST_C_GENERATOR_H
#define KBEST_C_GENERATOR_H

#include <kbest/c_model.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct kbest_generator kbest_generator;
typedef struct kbest_job kbest_job;

/* With 0, each has the default for the model's device. */
typedef struct kbest_generator_options {
    size_t struct_size;
    int64_t max_batch_rows;
    size_t max_cache_bytes;
    int64_t max_queued_requests;
} kbest_generator_options;

#define KBEST_GENERATOR_OPTIONS_INIT \
    { sizeof(kbest_generator_options), 0, 0, 0 }

kbest_status kbest_generator_create(const kbest_model* model, const kbest_generator_options* options,
                                    kbest_generator** generator);
/* Its jobs go on. NULL is allowed. */
void kbest_generator_destroy(kbest_generator* generator);

/* Sentences with equal settings share a batch. */
typedef struct kbest_search_settings {
    size_t struct_size;
    int64_t beams;  /* 4 */
    int64_t n_best; /* 1 */

    int64_t start_word;
    kbest_words end_words;
    int64_t forced_last_word; /* -1, for none */

    int32_t length_penalty;              /* KBEST_LENGTH_PENALTY_POWER */
    float length_exponent;               /* 1 */
    int32_t length_penalty_with_phrases; /* 1 */
    int32_t stop_rule;                   /* KBEST_STOP_EXACT */

    kbest_words banned_words;
    kbest_phrases banned_sequences;
    int64_t no_repeat_ngram_size;
    float repetition_penalty; /* 1 */
    int32_t renormalize;
    kbest_words shortlist;

    int32_t sample;    /* the rest count only if this is set */
    float temperature; /* 1 */
    int64_t top_k;
    float top_p; /* 1 */
    float min_p;
    float epsilon;
    int32_t reserved;
} kbest_search_settings;

#define KBEST_SEARCH_SETTINGS_INIT                                                                         \
    {                                                                                                      \
        sizeof(kbest_search_settings), 4, 1, 0, {NULL, 0}, -1, KBEST_LENGTH_PENALTY_POWER, 1.0F, 1,        \
            KBEST_STOP_EXACT, {NULL, 0}, {NULL, 0}, 0, 1.0F, 0, {NULL, 0}, 0, 1.0F, 0, 1.0F, 0.0F, 0.0F, 0 \
    }

/* One sentence. */
typedef struct kbest_request {
    size_t struct_size;
    kbest_words source;
    kbest_words prompt;
    kbest_words prefix;
    int64_t max_length; /* 256 */
    int64_t min_length;
    kbest_terms required_phrases;
    kbest_words banned_words;
    kbest_phrases banned_sequences;
    uint64_t seed;      /* KBEST_UNSET */
    kbest_words target; /* if it has words, they are scored and nothing is searched */
} kbest_request;

#define KBEST_REQUEST_INIT                                                                               \
    {                                                                                                    \
        sizeof(kbest_request), {NULL, 0}, {NULL, 0}, {NULL, 0}, 256, 0, {NULL, 0}, {NULL, 0}, {NULL, 0}, \
            KBEST_UNSET, {                                                                               \
            NULL, 0                                                                                      \
        }                                                                                                \
    }

/* These two never grow. */
typedef struct kbest_translation {
    kbest_hypotheses hypotheses; /* none after a fault or a cancellation, or if none keeps every rule */
    int32_t fault;               /* KBEST_FAULT_SCORE if the model gave this sentence a NaN or an infinity */
    int32_t is_cancelled;
} kbest_translation;

typedef struct kbest_translations {
    const kbest_translation* items; /* one for each sentence, in their order */
    size_t count;
} kbest_translations;

/* Results are the caller's, and may outlive whatever gave them. NULL is allowed. */
void kbest_translations_destroy(const kbest_translations* results);

/* Runs `count` requests to their ends. A wrong one fails the call before any work. */
kbest_status kbest_generator_generate(const kbest_generator* generator, const kbest_request* const* requests,
                                      size_t count, const kbest_search_settings* settings,
                                      const kbest_translations** results);

/* Adds one sentence to the running batch. It waits only while the queue is full. */
kbest_status kbest_generator_submit(const kbest_generator* generator, const kbest_request* request,
                                    const kbest_search_settings* settings, kbest_job** job);
/* Cancels the job if it has not ended. NULL is allowed. */
void kbest_job_destroy(kbest_job* job);

/* Ends it at once, unless it has ended. That wakes the threads that wait for it. */
kbest_status kbest_job_cancel(const kbest_job* job);

/* In these two, a negative number of seconds waits for as long as it takes. */
kbest_status kbest_job_wait(const kbest_job* job, double seconds, int32_t* has_ended);
/* Waits until more than `known` words are sure to begin the best hypothesis, and writes the next ones to
 * `words`, which has room for `capacity`. *count is 0 once the job has ended with no more, or if time ran
 * out.
 */
kbest_status kbest_job_settled_words(const kbest_job* job, size_t known, double seconds, int64_t* words,
                                     size_t capacity, size_t* count);

/* Waits for the end, and gives results with one item. */
kbest_status kbest_job_results(const kbest_job* job, const kbest_translations** results);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
