/* Translator for C. The rules of c_api.h hold, and translator.h explains each option and call. These
 * functions are in libkbest_c alone, and not in one that was built with KBEST_BUILD_TRANSLATE=OFF.
 *
 *     kbest_translator_open("t5-small", NULL, &translator);
 *     kbest_translator_translate(translator, sources, count, NULL, &results);
 *     best = results->items[0].hypotheses.items[0].words;
 *     kbest_translations_destroy(results);
 *     kbest_translator_close(translator);
 *
 * c_generator.h has the results and the jobs. Many threads may use a translator at once, until one closes it.
 * A function that makes something leaves NULL in its place on failure. */
#ifndef KBEST_C_TRANSLATOR_H
#define KBEST_C_TRANSLATOR_H

#include <kbest/c_generator.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct kbest_translator kbest_translator;

typedef struct kbest_translator_options {
    size_t struct_size;
    const char* device;       /* NULL for "auto"; or "cpu", "cuda" or "cuda:1" */
    const char* compute_type; /* NULL for "auto"; or "float32", "float16", "bfloat16" or "int8" */

    /* With 0, each of these has its default. */
    int32_t threads;
    int32_t reserved;
    int64_t max_batch_rows;
    size_t max_cache_bytes;
    int64_t max_queued_requests;
} kbest_translator_options;

#define KBEST_TRANSLATOR_OPTIONS_INIT \
    { sizeof(kbest_translator_options), NULL, NULL, 0, 0, 0, 0, 0 }

/* A missing or damaged file gives KBEST_IO_ERROR. A model or a setting that kbest lacks gives
 * KBEST_INVALID_ARGUMENT. */
kbest_status kbest_translator_open(const char* folder, const kbest_translator_options* options,
                                   kbest_translator** translator);
/* Its jobs go on, and the model's memory is free once they are destroyed. NULL is allowed. */
void kbest_translator_close(kbest_translator* translator);

/* What "auto" came to, such as "cuda:0" and "float16". They last as long as the translator. NULL for NULL. */
const char* kbest_translator_device(const kbest_translator* translator);
const char* kbest_translator_compute_type(const kbest_translator* translator);

/* The value of an option that is left to the folder's generation settings. */
enum { KBEST_FROM_FOLDER = -1 };

typedef struct kbest_translate_options {
    size_t struct_size;

    /* These start as KBEST_FROM_FOLDER. */
    int64_t beams;
    int64_t n_best;
    int64_t max_length;
    int64_t min_length;
    int64_t no_repeat_ngram_size;
    int32_t stop_rule; /* KBEST_STOP_... */
    float repetition_penalty;
    int32_t sample; /* 0 or 1; the next five need sampling */
    float temperature;
    int64_t top_k;
    float top_p;
    float min_p;
    float epsilon;

    int32_t has_length_exponent; /* 0, for the folder's; an exponent may be negative */
    float length_exponent;
    int32_t reserved;
    uint64_t seed; /* KBEST_UNSET; sentence i draws as it would alone with seed + i */
    kbest_words shortlist;

    /* Each array is NULL, or has an entry for each sentence. */
    const kbest_words* prefixes;
    const int64_t* max_lengths;
    const int64_t* min_lengths;
    const kbest_terms* required_phrases;
    const kbest_words* banned_words;
    const kbest_phrases* banned_sequences;
} kbest_translate_options;

#define KBEST_TRANSLATE_OPTIONS_INIT                                                                        \
    {                                                                                                       \
        sizeof(kbest_translate_options), -1, -1, -1, -1, -1, -1, -1.0F, -1, -1.0F, -1, -1.0F, -1.0F, -1.0F, \
            0, 0.0F, 0, KBEST_UNSET, {NULL, 0}, NULL, NULL, NULL, NULL, NULL, NULL                          \
    }

/* `sources` and `targets` have `count` sentences each. A wrong one fails the call before any work. */
kbest_status kbest_translator_translate(const kbest_translator* translator, const kbest_words* sources,
                                        size_t count, const kbest_translate_options* options,
                                        const kbest_translations** results);
/* Each result has one hypothesis: the target, with the model's log-probabilities. */
kbest_status kbest_translator_score(const kbest_translator* translator, const kbest_words* sources,
                                    const kbest_words* targets, size_t count,
                                    const kbest_translate_options* options,
                                    const kbest_translations** results);

/* Adds one sentence to the running batch. It waits only while the queue is full. */
kbest_status kbest_translator_submit(const kbest_translator* translator, const kbest_words* source,
                                     const kbest_translate_options* options, kbest_job** job);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
