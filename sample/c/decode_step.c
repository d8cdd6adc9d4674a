/* Four operators of the C library, on the logits of two beams over five words.
 *
 *     cc decode_step.c $(pkg-config --cflags --libs kbest) */
#include <kbest/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { kBeams = 2, kWords = 5, kBest = 3 };

static const float kLogits[kBeams][kWords] = {{1, 4, 0, 4, 2}, {5, 1, 3, 0, 2}};
static const int64_t kLogitsShape[] = {kBeams, kWords};
static const kbest_tensor kInput = KBEST_TENSOR_INIT(kLogits, KBEST_FLOAT32, KBEST_CPU, 2, kLogitsShape);

static void Check(kbest_status status) {
    if (status == KBEST_OK) return;
    fprintf(stderr, "%s: %s\n", kbest_status_name(status), kbest_last_error());
    exit(EXIT_FAILURE);
}

static void Print(const char* label, const int32_t* numbers, int count) {
    printf("%s:", label);
    for (int i = 0; i < count; ++i) printf(" %d", (int)numbers[i]);
    printf("\n");
}

/* With scratch of its own, as a decoder that must not allocate would call it. */
static void ShowTopK(void) {
    const int64_t shape[] = {kBeams, kBest};
    float best[kBeams][kBest] = {{0}};
    int32_t words[kBeams][kBest] = {{0}};
    const kbest_tensor values = KBEST_TENSOR_INIT(best, KBEST_FLOAT32, KBEST_CPU, 2, shape);
    const kbest_tensor index = KBEST_TENSOR_INIT(words, KBEST_INT32, KBEST_CPU, 2, shape);
    const kbest_topk_options options = KBEST_TOPK_OPTIONS_INIT;

    kbest_context context = KBEST_CONTEXT_INIT;
    Check(kbest_topk_scratch_bytes(&kInput, &values, &index, -1, kBest, &options, &context.scratch_bytes));
    char* memory = (char*)malloc(context.scratch_bytes + KBEST_SCRATCH_ALIGNMENT);
    if (memory != NULL) context.scratch = memory + -(uintptr_t)memory % KBEST_SCRATCH_ALIGNMENT;

    Check(kbest_topk(&kInput, &values, &index, -1, kBest, &options, &context));
    Check(kbest_synchronize(KBEST_CPU, &context));
    free(memory);
    Print("best words of beam 0", words[0], kBest);

    if (kbest_topk(&kInput, &values, &index, -1, 9, NULL, NULL) == KBEST_INVALID_ARGUMENT) {
        printf("9 of 5 words: refused\n");
    }
}

static void ShowSort(void) {
    float sorted[kBeams][kWords] = {{0}};
    int32_t words[kBeams][kWords] = {{0}};
    const kbest_tensor values = KBEST_TENSOR_INIT(sorted, KBEST_FLOAT32, KBEST_CPU, 2, kLogitsShape);
    const kbest_tensor index = KBEST_TENSOR_INIT(words, KBEST_INT32, KBEST_CPU, 2, kLogitsShape);
    kbest_sort_options options = KBEST_SORT_OPTIONS_INIT;
    options.descending = 0;

    Check(kbest_sort(&kInput, &values, &index, -1, &options, NULL));
    Print("beam 1, worst word first", words[1], kWords);
}

static void ShowBeamStep(void) {
    const int64_t inputShape[] = {1, kBeams, kWords}; /* its first two sizes are the shape of the scores */
    const int64_t outputShape[] = {1, kBest};
    const float soFar[kBeams] = {-1.0F, -2.0F};
    float best[kBest] = {0};
    int32_t beams[kBest] = {0};
    int32_t next[kBest] = {0};
    const kbest_tensor logits = KBEST_TENSOR_INIT(kLogits, KBEST_FLOAT32, KBEST_CPU, 3, inputShape);
    const kbest_tensor beamScores = KBEST_TENSOR_INIT(soFar, KBEST_FLOAT32, KBEST_CPU, 2, inputShape);
    const kbest_tensor scores = KBEST_TENSOR_INIT(best, KBEST_FLOAT32, KBEST_CPU, 2, outputShape);
    const kbest_tensor parents = KBEST_TENSOR_INIT(beams, KBEST_INT32, KBEST_CPU, 2, outputShape);
    const kbest_tensor words = KBEST_TENSOR_INIT(next, KBEST_INT32, KBEST_CPU, 2, outputShape);
    const kbest_beam_step_options options = KBEST_BEAM_STEP_OPTIONS_INIT;

    Check(kbest_beam_step(&logits, &beamScores, &scores, &parents, &words, kBest, &options, NULL));
    Print("next beams continue", beams, kBest);
    Print("with words", next, kBest);
}

static void ShowSample(void) {
    int32_t drawn[kBeams] = {0};
    const kbest_tensor words = KBEST_TENSOR_INIT(drawn, KBEST_INT32, KBEST_CPU, 1, kLogitsShape);
    kbest_sample_options options = KBEST_SAMPLE_OPTIONS_INIT;
    options.top_k = 2;
    options.seed = 7;

    Check(kbest_sample(&kInput, &words, NULL, &options, NULL));
    Print("drawn from the best 2", drawn, kBeams);
}

int main(void) {
    ShowTopK();
    ShowSort();
    ShowBeamStep();
    ShowSample();
    return EXIT_SUCCESS;
}
