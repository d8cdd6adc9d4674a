/* BeamSearch for C. The rules of c_api.h hold, and beam_search.h explains each option and call.
 *
 *     kbest_search_create(sentences, words, device, &options, NULL, NULL, &search);
 *     kbest_search_tensor(search, KBEST_SEARCH_WORDS, &next_words);
 *     while (kbest_search_is_done(search, &done, NULL) == KBEST_OK && !done) {
 *         RunModel(next_words, &logits, caches);
 *         kbest_search_step(search, &logits, NULL, NULL);
 *         kbest_search_reorder_caches(search, caches, cache_count, 2, NULL, NULL);
 *     }
 *     kbest_search_results(search, &results, NULL);
 *
 * One thread at a time may use a search. Its calls take effect in order, whatever their streams. */
#ifndef KBEST_C_BEAM_SEARCH_H
#define KBEST_C_BEAM_SEARCH_H

#include <kbest/c_api.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct kbest_search kbest_search;

/* Lists on the host. These never grow, and all zeros is an empty one. */
typedef struct kbest_words {
    const int64_t* items;
    size_t count;
} kbest_words;

typedef struct kbest_phrases {
    const kbest_words* items;
    size_t count;
} kbest_phrases;

/* Each term is a list of alternatives. */
typedef struct kbest_terms {
    const kbest_phrases* items;
    size_t count;
} kbest_terms;

enum { KBEST_LENGTH_PENALTY_NONE = 0, KBEST_LENGTH_PENALTY_POWER = 1, KBEST_LENGTH_PENALTY_GNMT = 2 };
enum { KBEST_STOP_EXACT = 0, KBEST_STOP_CURRENT_LENGTH = 1, KBEST_STOP_LIST_FULL = 2 };

typedef struct kbest_search_options {
    size_t struct_size;
    int64_t beams;                /* 4 */
    int64_t n_best;               /* 1 */
    int64_t max_length;           /* 256 */
    int64_t min_length;           /* 0 */
    int64_t start_word;           /* 0 */
    int64_t pad_word;             /* 0 */
    int64_t forced_last_word;     /* -1, for none */
    int64_t no_repeat_ngram_size; /* 0 */
    int64_t max_prompt_length;    /* 0 */

    int32_t length_penalty;     /* KBEST_LENGTH_PENALTY_NONE */
    float length_exponent;      /* 1 */
    int32_t stop_rule;          /* KBEST_STOP_EXACT */
    int32_t score_forced_words; /* 1 */
    int32_t is_log_probs;       /* 0 */
    float temperature;          /* 1 */
    float repetition_penalty;   /* 1 */
    float word_reward;          /* 0 */
    float max_addition;         /* 0 */
    kbest_dtype index_dtype;    /* KBEST_INT32, or KBEST_INT64 */

    /* 0. Set those that a sentence will first have of its own after a step was captured in a graph. */
    int32_t reserve_phrases;
    int32_t reserve_bans;
    int32_t reserve_bias;

    int32_t length_penalty_with_phrases; /* 1 */

    kbest_words end_words;
    kbest_words banned_words;
    kbest_phrases banned_sequences;
    kbest_words shortlist;          /* for each of the logits' words, its id in the full vocabulary */
    const kbest_tensor* logit_bias; /* [words] or [sentences, words], on any device */
} kbest_search_options;

#define KBEST_SEARCH_OPTIONS_INIT                                                                          \
    {                                                                                                      \
        sizeof(kbest_search_options), 4, 1, 256, 0, 0, 0, -1, 0, 0, KBEST_LENGTH_PENALTY_NONE, 1.0F,       \
            KBEST_STOP_EXACT, 1, 0, 1.0F, 1.0F, 0.0F, 0.0F, KBEST_INT32, 0, 0, 0, 1, {NULL, 0}, {NULL, 0}, \
            {NULL, 0}, {NULL, 0}, NULL                                                                     \
    }

/* What one sentence has of its own. */
typedef struct kbest_search_sentence {
    size_t struct_size;
    kbest_words prompt; /* comes before the first step */
    kbest_words prefix; /* begins every hypothesis */
    int64_t max_length; /* -1, for the search's */
    int64_t min_length; /* likewise */
    kbest_terms required_phrases;
    kbest_words banned_words;       /* beside the search's */
    kbest_phrases banned_sequences; /* likewise */
    const kbest_tensor* logit_bias; /* [words], in place of the search's */
} kbest_search_sentence;

#define KBEST_SEARCH_SENTENCE_INIT \
    { sizeof(kbest_search_sentence), {NULL, 0}, {NULL, 0}, -1, -1, {NULL, 0}, {NULL, 0}, {NULL, 0}, NULL }

/* The same for all sentences at once. Each array is NULL, or has an entry for each sentence. */
typedef struct kbest_search_batch {
    size_t struct_size;
    const kbest_words* prompts;
    const kbest_words* prefixes;
    const int64_t* max_lengths;
    const int64_t* min_lengths;
    const kbest_terms* required_phrases;
    const kbest_words* banned_words;
    const kbest_phrases* banned_sequences;
    const kbest_tensor* logit_bias; /* [words] or [sentences, words] */
} kbest_search_batch;

#define KBEST_SEARCH_BATCH_INIT \
    { sizeof(kbest_search_batch), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL }

/* `words` is the size of the vocabulary. The search copies what it needs. On failure *search is NULL. It
 * takes its memory on the context's stream, which must outlast it. */
kbest_status kbest_search_create(int64_t sentences, int64_t words, int32_t device,
                                 const kbest_search_options* options, const kbest_search_batch* batch,
                                 const kbest_context* context, kbest_search** search);
/* Waits for the search's own work. NULL is allowed. */
void kbest_search_destroy(kbest_search* search);

/* Starts every sentence again, and waits for the stream. */
kbest_status kbest_search_reset(kbest_search* search, const kbest_search_batch* batch,
                                const kbest_context* context);
/* Starts one sentence afresh while the others go on, with no wait. */
kbest_status kbest_search_admit(kbest_search* search, int64_t slot, const kbest_search_sentence* sentence,
                                const kbest_context* context);

/* A tensor with an entry for each beam is shaped as the logits are. */
typedef struct kbest_search_step_options {
    size_t struct_size;
    const kbest_tensor* slots;         /* [m]: the sentence of each group of rows, or -1. The others wait */
    const kbest_tensor* allowed_words; /* for each beam, a bit mask as for kbest_beam_step */
    const kbest_tensor* additions;     /* for each beam, at most max_addition, added to its score for good */
    const kbest_tensor* ended;         /* for each beam, a flag that ends it before this step */
    const kbest_tensor* status;        /* [sentences]: receives each one's KBEST_FAULT_... for this step */
} kbest_search_step_options;

#define KBEST_SEARCH_STEP_OPTIONS_INIT \
    { sizeof(kbest_search_step_options), NULL, NULL, NULL, NULL, NULL }

/* `logits` is [m, beams, words] or [m x beams, words], where m is the number of sentences or of slots. On a
 * GPU it does not wait, and a graph can capture it. */
kbest_status kbest_search_step(kbest_search* search, const kbest_tensor* logits,
                               const kbest_search_step_options* options, const kbest_context* context);
kbest_status kbest_search_step_scratch_bytes(const kbest_search* search, const kbest_tensor* logits,
                                             const kbest_search_step_options* options, size_t* bytes);

typedef struct kbest_reorder_options {
    size_t struct_size;
    int64_t offset; /* 0; positions before the first step's. With too few for a prompt, all move */
    const kbest_tensor* offsets; /* in its place, [m] */
    const kbest_tensor* slots;   /* as for a step */
} kbest_reorder_options;

#define KBEST_REORDER_OPTIONS_INIT \
    { sizeof(kbest_reorder_options), 0, NULL, NULL }

/* Gives each beam its parent's part of `count` caches, in place. Call it once after each step: a
 * skipped or repeated call is bad data. */
kbest_status kbest_search_reorder_caches(kbest_search* search, const kbest_tensor* const* caches,
                                         size_t count, int32_t position_dim,
                                         const kbest_reorder_options* options, const kbest_context* context);

enum {
    KBEST_SEARCH_WORDS = 0,       /* [sentences, beams]: the model's next input */
    KBEST_SEARCH_PARENTS = 1,     /* [sentences, beams]: the beam that each continues */
    KBEST_SEARCH_PARENT_ROWS = 2, /* [sentences x beams]: sentence x beams + parent */
    KBEST_SEARCH_SCORES = 3,      /* [sentences, beams] f32 */
    KBEST_SEARCH_STEP_COUNTS = 4, /* [sentences] int32 */
    KBEST_SEARCH_DONE_FLAGS = 5,  /* [sentences] int32 */
    KBEST_SEARCH_ALL_DONE = 6,    /* [1] int32 */
    KBEST_SEARCH_STATUS = 7       /* [sentences] int32: the KBEST_FAULT_... met since each one's start */
};

/* One of those, on the search's device: contiguous, read-only, and at one address for as long as the search
 * lasts. The description lasts as long. */
kbest_status kbest_search_tensor(const kbest_search* search, int32_t which, const kbest_tensor** tensor);

/* Writes the live beams' words so far to [sentences, beams, n], and to [sentences] how many of beam 0's are
 * sure to begin the best hypothesis. Both are int32 or int64. It does not wait. */
kbest_status kbest_search_live_words(kbest_search* search, const kbest_tensor* words,
                                     const kbest_tensor* stable_lengths, const kbest_context* context);

/* These two never grow either. */
typedef struct kbest_hypothesis {
    kbest_words words;        /* with the prefix and the end word */
    const float* word_scores; /* what each word added to log_prob */
    float log_prob;
    float score; /* log_prob over the length penalty */
    int32_t has_end_word;
    int32_t reserved;
} kbest_hypothesis;

typedef struct kbest_hypotheses {
    const kbest_hypothesis* items; /* best first */
    size_t count;
} kbest_hypotheses;

/* These three wait for the stream, and report the search's bad data, once. Call again after that. */
kbest_status kbest_search_is_done(kbest_search* search, int32_t* is_done, const kbest_context* context);
/* *results has an entry for each sentence. The search owns it, until its next results or take. */
kbest_status kbest_search_results(kbest_search* search, const kbest_hypotheses** results,
                                  const kbest_context* context);
/* The same for one sentence. */
kbest_status kbest_search_take(kbest_search* search, int64_t slot, kbest_hypotheses* hypotheses,
                               const kbest_context* context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
