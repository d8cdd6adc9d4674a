/* Model for C. The rules of c_api.h hold, and model.h explains each field and lists the tensors. A field
 * with no comment starts as 0. c_generator.h runs a model. */
#ifndef KBEST_C_MODEL_H
#define KBEST_C_MODEL_H

#include <kbest/c_beam_search.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct kbest_model kbest_model;

enum { KBEST_NORM_LAYER = 0, KBEST_NORM_LAYER_L1 = 1, KBEST_NORM_RMS = 2 };

enum {
    KBEST_ACTIVATION_NONE = 0,
    KBEST_ACTIVATION_RELU = 1,
    KBEST_ACTIVATION_GELU = 2,
    KBEST_ACTIVATION_GELU_TANH = 3,
    KBEST_ACTIVATION_SILU = 4
};

enum {
    KBEST_POSITIONS_NONE = 0,
    KBEST_POSITIONS_LEARNED = 1,
    KBEST_POSITIONS_MARIAN_SINUSOIDS = 2,
    KBEST_POSITIONS_FAIRSEQ_SINUSOIDS = 3,
    KBEST_POSITIONS_RELATIVE_BUCKETS = 4,
    KBEST_POSITIONS_ROTARY = 5
};

typedef struct kbest_attention_spec {
    size_t struct_size;
    int64_t heads;
    int64_t key_heads;
    int64_t head_width;
    float scale;
    int32_t has_head_norms;
} kbest_attention_spec;

#define KBEST_ATTENTION_SPEC_INIT \
    { sizeof(kbest_attention_spec), 0, 0, 0, 0.0F, 0 }

/* The encoder or the decoder. */
typedef struct kbest_stack_spec {
    size_t struct_size;
    int64_t layers;
    int64_t vocabulary;
    float embedding_scale; /* 1 */

    int32_t positions; /* KBEST_POSITIONS_NONE */
    int64_t max_positions;
    int64_t position_offset;
    int64_t unplaced_token; /* -1, for none */
    int64_t relative_reach;
    int64_t relative_buckets;

    const kbest_attention_spec* self_attention;
    const kbest_attention_spec* source_attention; /* NULL, but in a decoder that has an encoder */
    const int64_t* windows;                       /* NULL, or one for each layer */

    int64_t feed_forward_width;
    int32_t activation; /* KBEST_ACTIVATION_RELU */
    int32_t is_gated;

    int32_t is_pre_norm; /* 1 */
    int32_t has_embedding_norm;
    int32_t has_final_norm;
    int32_t has_dense_connections;

    int32_t has_relative_keys;
    int32_t has_own_norm; /* if set, the next one takes the place of the model's */
    int32_t norm;
    int32_t reserved;
} kbest_stack_spec;

#define KBEST_STACK_SPEC_INIT                                                                            \
    {                                                                                                    \
        sizeof(kbest_stack_spec), 0, 0, 1.0F, KBEST_POSITIONS_NONE, 0, 0, -1, 0, 0, NULL, NULL, NULL, 0, \
            KBEST_ACTIVATION_RELU, 0, 1, 0, 0, 0, 0, 0, 0, 0                                             \
    }

typedef struct kbest_model_spec {
    size_t struct_size;
    int64_t width;
    int32_t norm;       /* KBEST_NORM_LAYER */
    float norm_epsilon; /* 1e-5 */
    float norm_gain_offset;
    float output_scale;              /* 1 */
    const kbest_stack_spec* encoder; /* NULL for a model that is only a decoder */
    const kbest_stack_spec* decoder;
} kbest_model_spec;

#define KBEST_MODEL_SPEC_INIT \
    { sizeof(kbest_model_spec), 0, KBEST_NORM_LAYER, 1e-5F, 0.0F, 1.0F, NULL, NULL }

/* One of a model's tensors, under its name in model.h. This never grows. */
typedef struct kbest_weight {
    const char* name;
    const kbest_tensor* tensor;
} kbest_weight;

typedef struct kbest_model_options {
    size_t struct_size;
    int32_t device;           /* KBEST_CPU */
    kbest_dtype compute_type; /* KBEST_FLOAT32 */
    int32_t borrows_weights;  /* if set, it keeps their data, and so do its generators and their jobs */
    int32_t threads;
} kbest_model_options;

#define KBEST_MODEL_OPTIONS_INIT \
    { sizeof(kbest_model_options), KBEST_CPU, KBEST_FLOAT32, 0, 0 }

/* The `count` weights may come in any order, and all work that writes them must have ended. One that the
 * spec has no place for is an error, since a misspelt bias would otherwise count as absent. On failure
 * *model is NULL. */
kbest_status kbest_model_create(const kbest_model_spec* spec, const kbest_weight* weights, size_t count,
                                const kbest_model_options* options, kbest_model** model);
/* Its generators go on, and its memory is free once they and their jobs are destroyed. NULL is allowed. */
void kbest_model_destroy(kbest_model* model);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
