/* kbest for C99, C++11 and any language that can call C: TopK, Sort, Project, BeamStep and Sample over your
 * own memory and streams. c_beam_search.h adds BeamSearch. The results and the limits are those of the C++
 * operators of the same names.
 *
 * Every function may be called from any thread. One that fails returns a status other than KBEST_OK and
 * leaves a message for kbest_last_error. A wrong call writes nothing. On a GPU an operator enqueues its work
 * and returns.
 *
 * Each struct starts with its own size, and only ever grows at its end. Start from its macro, which sets the
 * size and the defaults. A program then runs with any later library, and with an earlier one as long as it
 * leaves the fields that the library lacks at their default of 0. No pointer is kept after a call returns. */
#ifndef KBEST_C_API_H
#define KBEST_C_API_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* This header's version, as 10000 * major + 100 * minor + patch. */
#define KBEST_VERSION_NUMBER 300

/* The version of the library that is loaded: in the same form, and as "major.minor.patch". */
int32_t kbest_version_number(void);
const char* kbest_version_string(void);

typedef int32_t kbest_status;
enum {
    KBEST_OK = 0,
    KBEST_INVALID_ARGUMENT = 1, /* the call was wrong, or its data: see kbest_last_bad_data */
    KBEST_OUT_OF_MEMORY = 2,    /* the call can be tried again */
    KBEST_DEVICE_FAULT = 3,     /* CUDA reported a failure */
    KBEST_DEVICE_LOST = 4,      /* the same, and the GPU is unusable until the process restarts */
    KBEST_IO_ERROR = 5,         /* a file could not be read or written */
    KBEST_UNSUPPORTED = 6,      /* a struct sets a field that this library is too old to know */
    KBEST_INTERNAL_ERROR = 7    /* anything else */
};

/* "KBEST_OK" and so on, or "unknown status". */
const char* kbest_status_name(kbest_status status);

/* The message of the calling thread's last failure, or "". It lasts until that thread's next failure. */
const char* kbest_last_error(void);

/* What can be wrong with a row's data. An entry of a `status` tensor is one of these. */
enum {
    KBEST_FAULT_NONE = 0,
    KBEST_FAULT_ROW_LENGTH = 1, /* a row length outside [0, n] */
    KBEST_FAULT_INDEX = 2,      /* an index or a word outside its axis */
    KBEST_FAULT_SCORE = 3,      /* a NaN or +inf among logits or beam scores, or only -inf to sample from */
    KBEST_FAULT_SETTING = 4     /* a row's own setting out of range */
};

/* A call that was right, but some of whose data was not. It has run to its end, and the other rows have their
 * results. On the CPU the call itself reports it, and on a GPU the next kbest_synchronize of its stream. A
 * call with a `status` reports there and nowhere else. */
typedef struct kbest_bad_data {
    size_t struct_size;
    const char* operator_name; /* as in C++: "Sample" */
    const char* argument;      /* the parameter or field that held it: "logits", "top_ps" */
    int64_t row;               /* the first bad row or sentence, counted in row-major order */
    int32_t kind;              /* KBEST_FAULT_... */
    int32_t reserved;
} kbest_bad_data;

/* The calling thread's last failure if that was bad data, or else NULL. It lasts as the message does. */
const kbest_bad_data* kbest_last_bad_data(void);

/* A device is KBEST_CPU or a CUDA ordinal. */
enum { KBEST_CPU = -1 };

/* 0 with no driver, or in a build without CUDA. */
int32_t kbest_gpu_count(void);

typedef int32_t kbest_dtype;
enum {
    KBEST_INT32 = 0,
    KBEST_INT8 = 1,
    KBEST_FLOAT32 = 2,
    KBEST_FLOAT16 = 3,
    KBEST_FLOAT64 = 4,
    KBEST_BFLOAT16 = 5,
    KBEST_INT64 = 6,
    KBEST_UINT8 = 7,
    KBEST_INT16 = 8,
    KBEST_UINT16 = 9,
    KBEST_UINT32 = 10,
    KBEST_UINT64 = 11,
    KBEST_BOOL = 12 /* a byte of 0 or 1 */
};

enum { KBEST_MAX_ORDER = 8 };

/* Describes memory of yours. Only outputs are written, so an input's may be const. */
typedef struct kbest_tensor {
    size_t struct_size;
    void* data; /* element (0, ..., 0), aligned to the element only */
    kbest_dtype dtype;
    int32_t device;
    int32_t order;          /* the number of axes, up to KBEST_MAX_ORDER */
    int32_t reserved;       /* 0 */
    const int64_t* shape;   /* `order` sizes, on the host */
    const int64_t* strides; /* `order` strides in elements, on the host; NULL for row-major with no gaps */
} kbest_tensor;

#define KBEST_TENSOR_INIT(data, dtype, device, order, shape) \
    { sizeof(kbest_tensor), (void*)(data), (dtype), (device), (order), 0, (shape), NULL }

/* Where a call runs. A NULL context means these defaults. */
typedef struct kbest_context {
    size_t struct_size;
    void* stream; /* a cudaStream_t of the tensors' GPU, or NULL for the legacy default stream */

    /* Your own scratch, on the tensors' device and aligned to KBEST_SCRATCH_ALIGNMENT, or NULL to take it
     * from kbest's pool. Calls that share it must share a stream. */
    void* scratch;
    size_t scratch_bytes;
} kbest_context;

enum { KBEST_SCRATCH_ALIGNMENT = 256 };

#define KBEST_CONTEXT_INIT \
    { sizeof(kbest_context), NULL, NULL, 0 }

/* Waits for the context's stream on `device`, and reports what only the running work could find: bad data on
 * that stream, as KBEST_INVALID_ARGUMENT, and a failure of the GPU. For KBEST_CPU there is nothing to do. */
kbest_status kbest_synchronize(int32_t device, const kbest_context* context);

/* Returns the scratch that kbest's pool has cached on `device` to the system. It waits for the GPU. */
kbest_status kbest_trim(int32_t device);

/* Limits what kbest's pool on `device` may hold. A call that needs more fails with KBEST_OUT_OF_MEMORY.
 * 0 removes the limit. */
kbest_status kbest_set_memory_cap(int32_t device, size_t bytes);

/* In what follows, NULL options mean the defaults, and a call's tensors are all on one device. Each
 * _scratch_bytes function tells how much scratch its operator takes for the same arguments. It makes the same
 * checks of the inputs, and touches no element. */

typedef struct kbest_topk_options {
    size_t struct_size;
    int32_t largest; /* 1; 0 selects the smallest */
    int32_t sorted;  /* 1; 0 allows the same k items in any order */

    /* How many leading items of each row take part: int32 or int64, with the input's shape without `dim`.
     * Slots that a short row cannot fill get index -1 and the type's worst value. */
    const kbest_tensor* lengths;
    const kbest_tensor* status; /* shaped as `lengths`, int32 or int64: receives each row's KBEST_FAULT_... */
} kbest_topk_options;

#define KBEST_TOPK_OPTIONS_INIT \
    { sizeof(kbest_topk_options), 1, 1, NULL, NULL }

/* The first k of a stable sort along `dim`, which may be negative. The outputs have the input's shape with k
 * at `dim`. `index` is int32 or int64. Either output may be NULL, but not both. */
kbest_status kbest_topk(const kbest_tensor* input, const kbest_tensor* values, const kbest_tensor* index,
                        int32_t dim, int64_t k, const kbest_topk_options* options,
                        const kbest_context* context);
kbest_status kbest_topk_scratch_bytes(const kbest_tensor* input, const kbest_tensor* values,
                                      const kbest_tensor* index, int32_t dim, int64_t k,
                                      const kbest_topk_options* options, size_t* bytes);

typedef struct kbest_sort_options {
    size_t struct_size;
    int32_t descending; /* 1 */
    int32_t reserved;   /* 0 */
} kbest_sort_options;

#define KBEST_SORT_OPTIONS_INIT \
    { sizeof(kbest_sort_options), 1, 0 }

/* A stable sort along `dim`. `values` may be `input` itself. `index` is int32 or int64, and may be NULL. */
kbest_status kbest_sort(const kbest_tensor* input, const kbest_tensor* values, const kbest_tensor* index,
                        int32_t dim, const kbest_sort_options* options, const kbest_context* context);
kbest_status kbest_sort_scratch_bytes(const kbest_tensor* input, const kbest_tensor* values,
                                      const kbest_tensor* index, int32_t dim,
                                      const kbest_sort_options* options, size_t* bytes);

typedef struct kbest_project_options {
    size_t struct_size;
    int32_t allow_tf32; /* 0; 1 lets a GPU round float32 factors to 10 bits */
    int32_t reserved;   /* 0 */

    const kbest_tensor* bias;      /* [vocabulary], of the weights' type */
    const kbest_tensor* shortlist; /* [n], int32 or int64: the only words to compute, in this order */
    const kbest_tensor* status;    /* [n], int32 or int64: receives each one's KBEST_FAULT_... */
} kbest_project_options;

#define KBEST_PROJECT_OPTIONS_INIT \
    { sizeof(kbest_project_options), 0, 0, NULL, NULL, NULL }

/* The least stride for rows of n logits, in elements, at which kbest_project is fastest. */
#define KBEST_ALIGNED_ROW_STRIDE(n) (((n) + 63) / 64 * 64)

/* logits = hidden x weight' + bias. `hidden` is [..., width], `weight` is [vocabulary, width] and `logits` is
 * [..., n], all of one float type. n is the size of the vocabulary or of the shortlist. */
kbest_status kbest_project(const kbest_tensor* hidden, const kbest_tensor* weight, const kbest_tensor* logits,
                           const kbest_project_options* options, const kbest_context* context);
kbest_status kbest_project_scratch_bytes(const kbest_tensor* hidden, const kbest_tensor* weight,
                                         const kbest_tensor* logits, const kbest_project_options* options,
                                         size_t* bytes);

/* Words are int8, int32 or int64, flags those or bool, and a word of -1 means none. */
typedef struct kbest_beam_step_options {
    size_t struct_size;
    int32_t is_log_probs;     /* 0; 1 says that the logits are normalised already */
    float temperature;        /* 1 */
    float repetition_penalty; /* 1; multiplies the log-probability of each of repeated_words */
    int32_t reserved;         /* 0 */
    int64_t pad_word;         /* 0; the one continuation of a finished beam, which keeps its score */

    const kbest_tensor* logit_bias;     /* [words], [sentences, words] or [sentences, beams, words] */
    const kbest_tensor* banned_words;   /* [m], [sentences, m] or [sentences, beams, m] */
    const kbest_tensor* repeated_words; /* the same */
    const kbest_tensor* forced_words;   /* [sentences] */
    const kbest_tensor* finished;       /* [sentences, beams], non-zero for a beam that has ended */
    const kbest_tensor* status;         /* [sentences], int32 or int64: receives each one's KBEST_FAULT_... */

    /* int32 or uint32, shaped as banned_words, with bit w % 32 of entry w / 32 set for each word that is not
     * banned. */
    const kbest_tensor* allowed_words;
} kbest_beam_step_options;

#define KBEST_BEAM_STEP_OPTIONS_INIT \
    { sizeof(kbest_beam_step_options), 0, 1.0F, 1.0F, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL }

/* One step of beam search. `logits` is [sentences, beams, words], in f32, f16 or bf16, and `beam_scores` is
 * [sentences, beams] in f32. Writes each sentence's best k continuations, best first: their f32 scores, the
 * beams that they continue and their words, each [sentences, k]. Parents and words are int32 or int64. */
kbest_status kbest_beam_step(const kbest_tensor* logits, const kbest_tensor* beam_scores,
                             const kbest_tensor* scores, const kbest_tensor* parents,
                             const kbest_tensor* words, int64_t k, const kbest_beam_step_options* options,
                             const kbest_context* context);
kbest_status kbest_beam_step_scratch_bytes(const kbest_tensor* logits, const kbest_tensor* beam_scores,
                                           int64_t k, const kbest_beam_step_options* options, size_t* bytes);

/* The default of a seed and of an offset. With both unset, and no tensor for either, every call and every
 * launch of a graph draws anew. Beside one that is set it means 0.
 */
#define KBEST_UNSET UINT64_C(0x6E6F207365656421)

typedef struct kbest_sample_options {
    size_t struct_size;
    float temperature; /* 1; 0 takes the best word */
    float top_p;       /* 1 */
    float min_p;       /* 0 */
    int32_t reserved;  /* 0 */
    int64_t top_k;     /* 0, for all words */
    uint64_t seed;     /* KBEST_UNSET */
    uint64_t offset;   /* KBEST_UNSET; the same seed and offset repeat a draw, so give each step its own */

    /* Settings for each row, [rows], which replace those above. A top_k above 0 still limits every row. */
    const kbest_tensor* temperatures;
    const kbest_tensor* top_ks;
    const kbest_tensor* top_ps;
    const kbest_tensor* min_ps;
    const kbest_tensor* seeds;
    const kbest_tensor* offsets;
    const kbest_tensor* next_offsets; /* receives each row's offset plus 1, and may be `offsets` itself */

    const kbest_tensor* status; /* [rows], int32 or int64: receives each row's KBEST_FAULT_... */

    float epsilon;            /* 0; keeps the words that have at least this probability */
    float repetition_penalty; /* 0, which stands for 1; divides a logit above 0, and multiplies any other */
    float presence_penalty;   /* 0; subtracted once */
    float frequency_penalty;  /* 0; subtracted once for each time that the word is listed */

    /* Each is [m] or [rows, m], and otherwise as for kbest_beam_step. The penalties are for repeated_words.
     */
    const kbest_tensor* logit_bias;
    const kbest_tensor* banned_words;
    const kbest_tensor* allowed_words;
    const kbest_tensor* repeated_words;

    /* More settings for each row. */
    const kbest_tensor* epsilons;
    const kbest_tensor* repetition_penalties;
    const kbest_tensor* presence_penalties;
    const kbest_tensor* frequency_penalties;

    /* These receive the model's own log-probabilities, before any setting, in f32: of each drawn word,
     * [rows], and of each row's best n words, [rows, n], which go to best_words. */
    const kbest_tensor* model_log_probs;
    const kbest_tensor* best_log_probs;
    const kbest_tensor* best_words;
} kbest_sample_options;

#define KBEST_SAMPLE_OPTIONS_INIT                                                                           \
    {                                                                                                       \
        sizeof(kbest_sample_options), 1.0F, 1.0F, 0.0F, 0, 0, KBEST_UNSET, KBEST_UNSET, NULL, NULL, NULL,   \
            NULL, NULL, NULL, NULL, NULL, 0.0F, 0.0F, 0.0F, 0.0F, NULL, NULL, NULL, NULL, NULL, NULL, NULL, \
            NULL, NULL, NULL, NULL                                                                          \
    }

/* Draws a word from each row of `logits`, which is [rows, words] in f32, f16 or bf16. `words` is [rows],
 * int32 or int64. `log_probs` may be NULL, or [rows] of f32 for the log of the probability of each draw. */
kbest_status kbest_sample(const kbest_tensor* logits, const kbest_tensor* words,
                          const kbest_tensor* log_probs, const kbest_sample_options* options,
                          const kbest_context* context);
kbest_status kbest_sample_scratch_bytes(const kbest_tensor* logits, const kbest_sample_options* options,
                                        size_t* bytes);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
