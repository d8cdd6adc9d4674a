/* A search in C: two slots serve three requests, one of them under a glossary.
 *
 *     cc beam_search.c $(pkg-config --cflags --libs kbest) */
#include <kbest/c_beam_search.h>
#include <stdio.h>
#include <stdlib.h>

enum { kEnd, kThe, kBlack, kCat, kDog, kSleeps, kWords };
enum { kSlots = 2, kBeams = 3, kRows = kSlots * kBeams, kMaxLength = 8, kRequests = 3 };

static const char* const kNames[kWords] = {".", "the", "black", "cat", "dog", "sleeps"};

/* The model's state is its last word, one-hot. So weight[a][b] is the logit of a after b. */
static const float kWeight[kWords][kWords] = {
    {0, 0, 0, 1, 1, 6}, {6, 0, 0, 0, 0, 0}, {0, 3, 0, 0, 0, 0},
    {0, 5, 5, 0, 0, 0}, {0, 4, 4, 0, 0, 0}, {0, 0, 0, 6, 6, 0},
};

static void Check(kbest_status status) {
    if (status == KBEST_OK) return;
    fprintf(stderr, "%s: %s\n", kbest_status_name(status), kbest_last_error());
    exit(EXIT_FAILURE);
}

static const int32_t* Read(const kbest_search* search, int32_t which) {
    const kbest_tensor* tensor = NULL;
    Check(kbest_search_tensor(search, which, &tensor));
    return (const int32_t*)tensor->data;
}

static void Admit(kbest_search* search, int slot, int request) {
    static const int64_t blackDog[] = {kBlack, kDog};
    static const int64_t theCat[] = {kThe, kCat};
    static const kbest_words required = {blackDog, 2};
    static const kbest_words banned = {theCat, 2};
    static const kbest_phrases term = {&required, 1};

    kbest_search_sentence sentence = KBEST_SEARCH_SENTENCE_INIT;
    sentence.required_phrases.items = &term;
    sentence.required_phrases.count = request == 1 ? 1 : 0;
    sentence.banned_sequences.items = &banned;
    sentence.banned_sequences.count = request == 2 ? 1 : 0;
    Check(kbest_search_admit(search, slot, &sentence, NULL));
}

/* This model does not need its cache. It keeps one, of its inputs, to show how a real one is reordered. */
static void Step(kbest_search* search) {
    enum { kStride = KBEST_ALIGNED_ROW_STRIDE(kWords) };
    static float scores[kRows][kStride];
    static int32_t inputs[kRows][kMaxLength];
    float states[kRows][kWords] = {{0}};
    const int32_t* const words = Read(search, KBEST_SEARCH_WORDS);
    const int32_t* const steps = Read(search, KBEST_SEARCH_STEP_COUNTS);
    for (int row = 0; row < kRows; ++row) {
        states[row][words[row]] = 1;
        if (steps[row / kBeams] < kMaxLength) inputs[row][steps[row / kBeams]] = words[row];
    }

    const int64_t shape[] = {kRows, kWords};
    const int64_t strides[] = {kStride, 1};
    const int64_t weightShape[] = {kWords, kWords};
    const kbest_tensor hidden = KBEST_TENSOR_INIT(states, KBEST_FLOAT32, KBEST_CPU, 2, shape);
    const kbest_tensor weight = KBEST_TENSOR_INIT(kWeight, KBEST_FLOAT32, KBEST_CPU, 2, weightShape);
    kbest_tensor logits = KBEST_TENSOR_INIT(scores, KBEST_FLOAT32, KBEST_CPU, 2, shape);
    logits.strides = strides;
    const kbest_project_options projection = KBEST_PROJECT_OPTIONS_INIT;
    Check(kbest_project(&hidden, &weight, &logits, &projection, NULL));

    const kbest_search_step_options step = KBEST_SEARCH_STEP_OPTIONS_INIT;
    Check(kbest_search_step(search, &logits, &step, NULL));

    const int64_t cacheShape[] = {kRows, kMaxLength};
    const kbest_tensor cache = KBEST_TENSOR_INIT(inputs, KBEST_INT32, KBEST_CPU, 2, cacheShape);
    const kbest_tensor* const caches[] = {&cache};
    const kbest_reorder_options reorder = KBEST_REORDER_OPTIONS_INIT;
    Check(kbest_search_reorder_caches(search, caches, 1, 1, &reorder, NULL));
}

static void PrintBest(kbest_search* search, int slot, int request) {
    kbest_hypotheses found = {NULL, 0};
    Check(kbest_search_take(search, slot, &found, NULL));
    printf("request %d:", request);
    for (size_t i = 0; found.count > 0 && i < found.items[0].words.count; ++i)
        printf(" %s", kNames[found.items[0].words.items[i]]);
    printf("\n");
}

int main(void) {
    const int64_t end = kEnd;
    kbest_search_options options = KBEST_SEARCH_OPTIONS_INIT;
    options.beams = kBeams;
    options.max_length = kMaxLength;
    options.end_words.items = &end;
    options.end_words.count = 1;

    /* A maximum length of 0 leaves a slot free. */
    const int64_t none[kSlots] = {0};
    kbest_search_batch batch = KBEST_SEARCH_BATCH_INIT;
    batch.max_lengths = none;
    kbest_search* search = NULL;
    Check(kbest_search_create(kSlots, kWords, KBEST_CPU, &options, &batch, NULL, &search));

    int requestIn[kSlots] = {-1, -1};
    for (int admitted = 0, answered = 0; answered < kRequests; Step(search)) {
        for (int slot = 0; slot < kSlots; ++slot) {
            if (!Read(search, KBEST_SEARCH_DONE_FLAGS)[slot]) continue;
            if (requestIn[slot] >= 0) {
                PrintBest(search, slot, requestIn[slot]);
                ++answered;
            }
            requestIn[slot] = admitted < kRequests ? admitted++ : -1;
            if (requestIn[slot] >= 0) Admit(search, slot, requestIn[slot]);
        }
    }
    kbest_search_destroy(search);
    return EXIT_SUCCESS;
}
