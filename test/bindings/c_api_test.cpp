// The C functions give what the C++ operators give, and turn every failure into a status.
#include <gmock/gmock.h>
#include <kbest/beam_step.h>
#include <kbest/c_api.h>
#include <kbest/devices.h>
#include <kbest/graph.h>
#include <kbest/project.h>
#include <kbest/sample.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>
#include <kbest/topk.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <set>
#include <thread>

#include "c/status.h"
#include "support/bad_data.h"
#include "support/c_calls.h"

namespace kbest::test::c_api_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A field that is added later must not land in an older struct's padding, which callers do not clear.
static_assert(std::has_unique_object_representations_v<kbest_tensor> &&
              std::has_unique_object_representations_v<kbest_context> &&
              std::has_unique_object_representations_v<kbest_topk_options> &&
              std::has_unique_object_representations_v<kbest_sort_options>);
// These offsets are the ABI.
static_assert(offsetof(kbest_tensor, strides) == 40 && offsetof(kbest_context, scratch_bytes) == 24 &&
              offsetof(kbest_topk_options, lengths) == 16 && offsetof(kbest_sort_options, reserved) == 12 &&
              offsetof(kbest_beam_step_options, finished) == 64 &&
              offsetof(kbest_sample_options, next_offsets) == 96);

using CApiTest = CTest;
KBEST_TEST_ON_ALL_DEVICES(CApiTest);

TEST_P(CApiTest, TopKAndSortTakeEveryTypeAndStridedViews) {
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        for (const bool largest : {true, false}) {
            XTensor whole = ToTensor(MakeRows(type, 3, 600, 2, DataKind::Ties, 1), devID);
            const XTensor a = SliceView(whole, 1, 599, -1, -2);
            const Rows rows = ToRows(a, 1);

            const XTensor best = TransposeView(Zeros({2, 9, 3}, type), 0, 2);
            const XTensor bestAt = Zeros({3, 9, 2}, X_INT64);
            kbest_topk_options topK = KBEST_TOPK_OPTIONS_INIT;
            topK.largest = largest;
            ASSERT_TRUE(IsOk(kbest_topk(C(a), C(best), C(bestAt), -2, 9, &topK, nullptr)));
            EXPECT_TRUE(HoldsSelection(ReferenceTopK(rows, 9, largest), best, &bestAt, 1));

            const XTensor index = Zeros(a.GetShape(), X_INT);
            kbest_sort_options sort = KBEST_SORT_OPTIONS_INIT;
            sort.descending = largest;
            ASSERT_TRUE(IsOk(kbest_sort(C(a), C(a), C(index), 1, &sort, nullptr)));
            EXPECT_TRUE(HoldsSelection(ReferenceTopK(rows, 300, largest), a, &index, 1));
        }
    }
}

TEST_P(CApiTest, TopKAndSortRunInTheScratchThatTheyAskFor) {
    const Rows rows = MakeRows(X_FLOAT, 2, 60000, 1, DataKind::Normal, 2);
    const XTensor a = ToTensor(rows, devID);
    const XTensor best = Zeros({2, 40000, 1});
    const XTensor sorted = Zeros(a.GetShape());
    std::size_t bytes = 0;
    ASSERT_TRUE(IsOk(kbest_topk_scratch_bytes(C(a), C(best), nullptr, 1, 40000, nullptr, &bytes)));
    EXPECT_GT(bytes, 0U);
    ExpectRunsIn(bytes, [&](auto* in) { return kbest_topk(C(a), C(best), nullptr, 1, 40000, nullptr, in); });
    EXPECT_TRUE(HoldsSelection(ReferenceTopK(rows, 40000, true), best, nullptr, 1));

    ASSERT_TRUE(IsOk(kbest_sort_scratch_bytes(C(a), C(sorted), nullptr, 1, nullptr, &bytes)));
    EXPECT_GT(bytes, 0U);
    ExpectRunsIn(bytes, [&](auto* in) { return kbest_sort(C(a), C(sorted), nullptr, 1, nullptr, in); });
    EXPECT_TRUE(HoldsSelection(ReferenceTopK(rows, 60000, true), sorted, nullptr, 1));
}

TEST_P(CApiTest, TopKNeedsOneOutputOfTheTwo) {
    const XTensor a = Of<float>({4}, {5, 1, 8, 2});
    const XTensor index = Zeros({2}, X_INT);
    std::size_t bytes = 0;
    ASSERT_TRUE(IsOk(kbest_topk_scratch_bytes(C(a), nullptr, C(index), 0, 2, nullptr, &bytes)));
    EXPECT_EQ(bytes, TopKScratchBytes(a, 0, 2));
    ASSERT_TRUE(IsOk(kbest_topk(C(a), nullptr, C(index), 0, 2, nullptr, nullptr)));
    EXPECT_EQ(index.ToVector<int>(), (std::vector{2, 0}));
    EXPECT_EQ(kbest_topk(C(a), nullptr, nullptr, 0, 2, nullptr, nullptr), KBEST_INVALID_ARGUMENT);
}

TEST_P(CApiTest, BeamStepPassesEachOptionOn) {
    const XTensor logits = Random({2, 2, 6});
    const XTensor soFar = Of<float>({2, 2}, {-1, -2, -3, -1});
    const XTensor bias = Of<float>({6}, {0, 1, 0, -1, 2, 0});
    const XTensor banned = Of<int>({1}, {2});
    const XTensor repeated = Of<int>({2}, {0, 4});
    const XTensor forced = Of<int>({2}, {-1, 3});
    const XTensor finished = Of<int>({2, 2}, {0, 1, 0, 0});
    const XTensor scores = Zeros({2, 12});
    const XTensor parents = Zeros({2, 12}, X_INT);
    const XTensor words = Zeros({2, 12}, X_INT);
    const auto expectSame = [&](const kbest_beam_step_options* options, const BeamStepOptions& same) {
        std::size_t bytes = 0;
        ASSERT_TRUE(IsOk(kbest_beam_step_scratch_bytes(C(logits), C(soFar), 12, options, &bytes)));
        ExpectRunsIn(bytes, [&](auto* in) {
            return kbest_beam_step(C(logits), C(soFar), C(scores), C(parents), C(words), 12, options, in);
        });
        const BeamStepResult expected = BeamStep(logits, soFar, 12, same);
        EXPECT_EQ(scores.ToVector<float>(), expected.scores.ToVector<float>());
        EXPECT_EQ(parents.ToVector<int>(), expected.parents.ToVector<int>());
        EXPECT_EQ(words.ToVector<int>(), expected.words.ToVector<int>());
    };
    expectSame(nullptr, {});

    kbest_beam_step_options options = KBEST_BEAM_STEP_OPTIONS_INIT;
    options.is_log_probs = 1;
    expectSame(&options, {.isLogProbs = true});

    options = KBEST_BEAM_STEP_OPTIONS_INIT;
    options.temperature = 0.5F;
    options.repetition_penalty = 2;
    options.pad_word = 5;
    options.logit_bias = C(bias);
    options.banned_words = C(banned);
    options.repeated_words = C(repeated);
    options.forced_words = C(forced);
    options.finished = C(finished);
    expectSame(&options, {.temperature = 0.5F,
                          .logitBias = &bias,
                          .bannedWords = &banned,
                          .repeatedWords = &repeated,
                          .repetitionPenalty = 2,
                          .forcedWords = &forced,
                          .finished = &finished,
                          .padWord = 5});

    const XTensor mask = Of<int>({1}, {0b10110});
    options = KBEST_BEAM_STEP_OPTIONS_INIT;
    options.allowed_words = C(mask);
    expectSame(&options, {.allowedWords = &mask});
}

TEST_P(CApiTest, ProjectPassesEachOptionOn) {
    const XTensor hidden = Of<float>({1, 2}, {1, 2});
    const XTensor weight = Of<float>({3, 2}, {1, 0, 0, 1, 1, 1});
    const XTensor bias = Of<float>({3}, {10, 20, 30});
    const XTensor shortlist = Of<int>({3}, {2, 7, 0});
    const XTensor logits = Zeros({1, 3});
    const XTensor status = Zeros({3}, X_INT);
    ASSERT_TRUE(IsOk(kbest_project(C(hidden), C(weight), C(logits), nullptr, nullptr)));
    EXPECT_THAT(logits.ToVector<float>(), ElementsAre(1, 2, 3));

    kbest_project_options options = KBEST_PROJECT_OPTIONS_INIT;
    options.bias = C(bias);
    options.shortlist = C(shortlist);
    options.status = C(status);
    std::size_t bytes = 0;
    ASSERT_TRUE(IsOk(kbest_project_scratch_bytes(C(hidden), C(weight), C(logits), &options, &bytes)));
    ExpectRunsIn(bytes,
                 [&](auto* in) { return kbest_project(C(hidden), C(weight), C(logits), &options, in); });
    EXPECT_THAT(logits.ToVector<float>(), ElementsAre(33, testing::IsNan(), 11));
    EXPECT_THAT(status.ToVector<int>(), ElementsAre(0, KBEST_FAULT_INDEX, 0));
}

TEST_P(CApiTest, SamplePassesEachOptionOn) {
    const XTensor logits = Random({4, 200});
    const XTensor words = Zeros({4}, X_INT);
    const XTensor logProbs = Zeros({4});
    const auto expectSame = [&](const kbest_sample_options* options, const SampleOptions& same) {
        std::size_t bytes = 0;
        ASSERT_TRUE(IsOk(kbest_sample_scratch_bytes(C(logits), options, &bytes)));
        ExpectRunsIn(bytes,
                     [&](auto* in) { return kbest_sample(C(logits), C(words), C(logProbs), options, in); });
        const SampleResult expected = Sample(logits, same);
        EXPECT_EQ(words.ToVector<int>(), expected.words.ToVector<int>());
        EXPECT_EQ(logProbs.ToVector<float>(), expected.logProbs.ToVector<float>());
    };
    kbest_sample_options options = KBEST_SAMPLE_OPTIONS_INIT;
    options.seed = 0;
    expectSame(&options, {.seed = 0});

    options.min_p = 0.3F;
    expectSame(&options, {.minP = 0.3F, .seed = 0});

    options = KBEST_SAMPLE_OPTIONS_INIT;
    options.temperature = 2;
    options.top_k = 50;
    options.top_p = 0.7F;
    options.seed = 3;
    options.offset = 4;
    expectSame(&options, {.temperature = 2, .topK = 50, .topP = 0.7F, .seed = 3, .offset = 4});

    const XTensor temperatures = Of<float>({4}, {2, 1, 1, 1});
    const XTensor topKs = Of<int>({4}, {0, 9, 0, 0});
    const XTensor topPs = Of<float>({4}, {1, 1, 0.5F, 1});
    const XTensor minPs = Of<float>({4}, {0, 0, 0, 0.2F});
    const XTensor seeds = Of<int>({4}, {11, 12, 13, 14});
    const XTensor offsets = Of<int>({4}, {5, 6, 7, 8});
    const XTensor next = Zeros({4}, X_INT);
    options = KBEST_SAMPLE_OPTIONS_INIT;
    options.temperatures = C(temperatures);
    options.top_ks = C(topKs);
    options.top_ps = C(topPs);
    options.min_ps = C(minPs);
    options.seeds = C(seeds);
    options.offsets = C(offsets);
    options.next_offsets = C(next);
    expectSame(&options, {.temperatures = &temperatures,
                          .topKs = &topKs,
                          .topPs = &topPs,
                          .minPs = &minPs,
                          .seeds = &seeds,
                          .offsets = &offsets});
    EXPECT_THAT(next.ToVector<int>(), ElementsAre(6, 7, 8, 9));

    const XTensor bias = Random({200});
    const XTensor banned = Of<int>({2}, {1, 2});
    const XTensor mask = Of<int>({7}, {0xFFFF, 0, 0, 0, 0, 0, 3});
    const XTensor repeated = Of<int>({6}, {3, 3, 4, 5, 6, 192});
    options = KBEST_SAMPLE_OPTIONS_INIT;
    options.seed = 1;
    options.logit_bias = C(bias);
    options.banned_words = C(banned);
    options.allowed_words = C(mask);
    options.repeated_words = C(repeated);
    SampleOptions same{.seed = 1,
                       .logitBias = &bias,
                       .bannedWords = &banned,
                       .allowedWords = &mask,
                       .repeatedWords = &repeated};
    kbest_sample_options byRow = options;
    SampleOptions sameByRow = same;
    options.epsilon = same.epsilon = 0.01F;
    options.repetition_penalty = same.repetitionPenalty = 1.5F;
    options.presence_penalty = same.presencePenalty = -1;
    options.frequency_penalty = same.frequencyPenalty = -0.5F;
    expectSame(&options, same);

    XTensor ofDrawn = Zeros({4}), ofBest = Zeros({4, 2}), best = Zeros({4, 2}, X_INT);
    const XTensor ofDrawnInC = Zeros({4}), ofBestInC = Zeros({4, 2}), bestInC = Zeros({4, 2}, X_INT);
    byRow.epsilons = C(*(sameByRow.epsilons = &minPs));
    byRow.repetition_penalties = C(*(sameByRow.repetitionPenalties = &temperatures));
    byRow.presence_penalties = C(*(sameByRow.presencePenalties = &topPs));
    byRow.frequency_penalties = C(*(sameByRow.frequencyPenalties = &topKs));
    byRow.model_log_probs = C(ofDrawnInC), sameByRow.modelLogProbs = &ofDrawn;
    byRow.best_log_probs = C(ofBestInC), sameByRow.bestLogProbs = &ofBest;
    byRow.best_words = C(bestInC), sameByRow.bestWords = &best;
    expectSame(&byRow, sameByRow);
    EXPECT_EQ(ofDrawnInC.ToVector<float>(), ofDrawn.ToVector<float>());
    EXPECT_EQ(ofBestInC.ToVector<float>(), ofBest.ToVector<float>());
    EXPECT_EQ(bestInC.ToVector<int>(), best.ToVector<int>());
}

// That a call reported bad data once: on the CPU by its own status, and on a GPU by its stream.
void ExpectBadData(int devID, kbest_status status, const kbest_context* context, const Fault& expected) {
    if (devID >= 0) {
        ASSERT_TRUE(IsOk(status));
        status = kbest_synchronize(devID, context);
    }
    ExpectFailure(status, KBEST_INVALID_ARGUMENT, "bad data");
    const kbest_bad_data* const bad = kbest_last_bad_data();
    ASSERT_NE(bad, nullptr);
    EXPECT_EQ((Fault{bad->operator_name, bad->argument, static_cast<FaultKind>(bad->kind), bad->row}),
              expected);
    EXPECT_TRUE(IsOk(kbest_synchronize(devID, context)));
}

TEST_P(CApiTest, ABadLengthIsReportedOnceOrInTheStatus) {
    const XTensor a = Of<float>({2, 3}, {1, 2, 3, 4, 5, 6});
    const XTensor lengths = Of<int>({2}, {2, 9});
    const XTensor best = Zeros({2, 1});
    const XTensor status = Of<int>({2}, {9, 9});
    const Stream stream = Stream::Create(devID);
    kbest_context context = KBEST_CONTEXT_INIT;
    context.stream = stream.Handle();
    kbest_topk_options options = KBEST_TOPK_OPTIONS_INIT;
    options.lengths = C(lengths);
    ExpectBadData(devID, kbest_topk(C(a), C(best), nullptr, 1, 1, &options, &context), &context,
                  {"TopK", "lengths", kFaultRowLength, 1});
    EXPECT_THAT(best.ToVector<float>(), ElementsAre(2, 6));

    options.status = C(status);
    EXPECT_TRUE(IsOk(kbest_topk(C(a), C(best), nullptr, 1, 1, &options, &context)));
    EXPECT_TRUE(IsOk(kbest_synchronize(devID, &context)));
    EXPECT_THAT(status.ToVector<int>(), ElementsAre(KBEST_FAULT_NONE, KBEST_FAULT_ROW_LENGTH));

    ExpectFailure(kbest_topk(C(a), C(best), nullptr, 1, 4, nullptr, nullptr), KBEST_INVALID_ARGUMENT,
                  "k is 4");
    EXPECT_EQ(kbest_last_bad_data(), nullptr);
}

TEST_P(CApiTest, BadLogitsAndSettingsAreReportedOnceOrInTheStatus) {
    const XTensor logits = Of<float>({2, 4}, {0, 1, 2, 3, 0, std::nanf(""), 2, 3});
    const XTensor asBeams = ReshapeView(logits, {2, 1, 4});
    const XTensor beamScores = Zeros({2, 1});
    const XTensor scores = Zeros({2, 1});
    const XTensor parents = Zeros({2, 1}, X_INT);
    const XTensor words = Zeros({2, 1}, X_INT);
    const XTensor drawn = Zeros({2}, X_INT);
    const XTensor status = Zeros({2}, X_INT64);
    const XTensor topPs = Of<float>({2}, {7, 1});
    kbest_beam_step_options beam = KBEST_BEAM_STEP_OPTIONS_INIT;
    kbest_sample_options sample = KBEST_SAMPLE_OPTIONS_INIT;
    const auto step = [&] {
        return kbest_beam_step(C(asBeams), C(beamScores), C(scores), C(parents), C(words), 1, &beam, nullptr);
    };
    const auto draw = [&] { return kbest_sample(C(logits), C(drawn), nullptr, &sample, nullptr); };
    ExpectBadData(devID, step(), nullptr, {"BeamStep", "logits", kFaultScore, 1});
    ExpectBadData(devID, draw(), nullptr, {"Sample", "logits", kFaultScore, 1});
    sample.top_ps = C(topPs);
    ExpectBadData(devID, draw(), nullptr, {"Sample", "top_ps", kFaultSetting, 0});

    beam.status = sample.status = C(status);
    EXPECT_TRUE(IsOk(step()));
    EXPECT_THAT(status.ToVector<std::int64_t>(), ElementsAre(KBEST_FAULT_NONE, KBEST_FAULT_SCORE));
    EXPECT_TRUE(IsOk(draw()));
    EXPECT_THAT(status.ToVector<std::int64_t>(), ElementsAre(KBEST_FAULT_SETTING, KBEST_FAULT_SCORE));
    EXPECT_TRUE(IsOk(kbest_synchronize(devID, nullptr)));
}

TEST_P(CApiTest, SampleDrawsAnewUntilASeedOrAnOffsetIsSet) {
    const XTensor logits = Zeros({1, 1000});
    const XTensor word = Zeros({1}, X_INT);
    const auto tenDraws = [&](const kbest_sample_options* options) {
        std::set<int> words;
        for (int i = 0; i < 10; ++i) {
            EXPECT_TRUE(IsOk(kbest_sample(C(logits), C(word), nullptr, options, nullptr)));
            words.insert(word.GetInt(0));
        }
        return words;
    };
    kbest_sample_options seeded = KBEST_SAMPLE_OPTIONS_INIT;
    kbest_sample_options counted = seeded;
    EXPECT_GT(tenDraws(nullptr).size(), 5U);
    EXPECT_GT(tenDraws(&seeded).size(), 5U);
    seeded.seed = counted.offset = 0;
    EXPECT_THAT(tenDraws(&seeded), ElementsAre(880));
    EXPECT_THAT(tenDraws(&counted), ElementsAre(880));
}

TEST_P(CApiTest, AnOlderStructGetsDefaultsForWhatItLacks) {
    const XTensor a = Of<float>({3}, {5, 7, 1});
    const XTensor best = Zeros({1});
    // What lies past struct_size is not the struct's, and would be refused or crash.
    kbest_tensor* input = C(a);
    input->struct_size = offsetof(kbest_tensor, strides);
    std::memset(&input->strides, 0xFF, sizeof(input->strides));
    kbest_context context;
    std::memset(&context, 0xFF, sizeof(context));
    context.struct_size = offsetof(kbest_context, scratch);
    context.stream = nullptr;
    kbest_topk_options options;
    std::memset(&options, 0xFF, sizeof(options));
    options.largest = 0;

    options.struct_size = offsetof(kbest_topk_options, lengths);
    ASSERT_TRUE(IsOk(kbest_topk(input, C(best), nullptr, 0, 1, &options, &context)));
    EXPECT_EQ(best.Get(0), 1);
    options.struct_size = sizeof(void*);
    ExpectFailure(kbest_topk(input, C(best), nullptr, 0, 1, &options, &context), KBEST_INVALID_ARGUMENT,
                  "options: struct_size is 8");
}

TEST_P(CApiTest, ANewerStructIsTakenUnlessItUsesItsNewFields) {
    const XTensor a = Of<float>({3}, {5, 7, 1});
    const XTensor sorted = Zeros({3});
    struct {
        kbest_sort_options known = KBEST_SORT_OPTIONS_INIT;
        std::int64_t added = std::int64_t{1} << 60;
    } newer;
    newer.known.struct_size = sizeof(newer);
    const auto sort = [&] { return kbest_sort(C(a), C(sorted), nullptr, 0, &newer.known, nullptr); };
    ExpectFailure(sort(), KBEST_UNSUPPORTED, "kbest_sort: options: it sets a field past the 16 bytes");
    newer.added = 0;
    newer.known.reserved = 1;
    ExpectFailure(sort(), KBEST_UNSUPPORTED, "reserved is 1");
    EXPECT_THAT(sorted.ToVector<float>(), ElementsAre(0, 0, 0));

    newer.known.reserved = 0;
    ASSERT_TRUE(IsOk(sort()));
    EXPECT_THAT(sorted.ToVector<float>(), ElementsAre(7, 5, 1));
}

TEST_P(CApiTest, AWrongCallNamesItsArgumentAndWritesNothing) {
    const XTensor a = Of<float>({3}, {5, 7, 1});
    const XTensor best = Zeros({1});
    const auto expectRefused = [&](const std::function<void(kbest_tensor&)>& spoil, const char* text) {
        kbest_tensor* input = C(a);
        spoil(*input);
        const kbest_status status = kbest_topk(input, C(best), nullptr, 0, 1, nullptr, nullptr);
        ExpectFailure(status, KBEST_INVALID_ARGUMENT, text);
        EXPECT_THAT(kbest_last_error(), HasSubstr("kbest_topk: input: "));
    };
    const std::int64_t negative = -3;
    expectRefused([](kbest_tensor& t) { t.struct_size = 0; }, "struct_size is 0");
    expectRefused([](kbest_tensor& t) { t.struct_size = 13; }, "struct_size is 13");
    expectRefused([](kbest_tensor& t) { t.struct_size = 1 << 20; }, "struct_size is 1048576");
    expectRefused([](kbest_tensor& t) { t.dtype = 13; }, "dtype is 13");
    expectRefused([](kbest_tensor& t) { t.order = 9; }, "order is 9");
    expectRefused([](kbest_tensor& t) { t.order = -1; }, "order is -1");
    expectRefused([](kbest_tensor& t) { t.shape = nullptr; }, "null");
    expectRefused([&](kbest_tensor& t) { t.shape = &negative; }, "negative");
    expectRefused([](kbest_tensor& t) { t.data = nullptr; }, "[3]");
    expectRefused([](kbest_tensor& t) { t.data = static_cast<char*>(t.data) + 1; }, "align");

    kbest_tensor* elsewhere = C(a);
    elsewhere->device = 99;
    const kbest_status kWrong = KBEST_INVALID_ARGUMENT;
    ExpectFailure(kbest_topk(elsewhere, C(best), nullptr, 0, 1, nullptr, nullptr), kWrong, "99");
    ExpectFailure(kbest_topk(nullptr, C(best), nullptr, 0, 1, nullptr, nullptr), kWrong, "input is NULL");
    ExpectFailure(kbest_sort(C(a), nullptr, nullptr, 0, nullptr, nullptr), kWrong, "values is NULL");
    ExpectFailure(kbest_topk(C(a), C(best), nullptr, 0, 4, nullptr, nullptr), kWrong, "k is 4");
    ExpectFailure(kbest_topk_scratch_bytes(C(a), C(best), nullptr, 0, 1, nullptr, nullptr), kWrong,
                  "bytes is NULL");
    ExpectFailure(kbest_synchronize(99, nullptr), kWrong, "kbest_synchronize");
    ExpectFailure(kbest_trim(99), kWrong, "kbest_trim");
    EXPECT_EQ(best.Get(0), 0);
}

TEST_P(CApiTest, AFullPoolIsOutOfMemoryAndTrimEmptiesIt) {
    const XTensor a = Random({1 << 18});
    XMem& pool = *GMems.GetMem(devID);
    ASSERT_TRUE(IsOk(kbest_trim(devID)));
    const std::size_t reserved = pool.GetStats().reservedBytes;
    ASSERT_TRUE(IsOk(kbest_set_memory_cap(devID, reserved)));
    const kbest_status status = kbest_sort(C(a), C(a), nullptr, 0, nullptr, nullptr);
    ASSERT_TRUE(IsOk(kbest_set_memory_cap(devID, 0)));
    ExpectFailure(status, KBEST_OUT_OF_MEMORY, "scratch");

    EXPECT_TRUE(IsOk(kbest_sort(C(a), C(a), nullptr, 0, nullptr, nullptr)));
    EXPECT_GT(pool.GetStats().reservedBytes, reserved);
    ASSERT_TRUE(IsOk(kbest_trim(devID)));
    EXPECT_EQ(pool.GetStats().reservedBytes, reserved);
}

class CApiGraphTest : public CApiTest {};
INSTANTIATE_TEST_SUITE_P(Gpu, CApiGraphTest, testing::Values(0));

TEST_P(CApiGraphTest, WorkGoesToTheCallersStream) {
    const XTensor a = Of<float>({3}, {5, 7, 1});
    const XTensor best = Zeros({1});
    const Stream stream = Stream::Create(devID);
    kbest_context context = KBEST_CONTEXT_INIT;
    context.stream = stream.Handle();
    const Graph graph = Graph::Capture(
        stream, [&] { EXPECT_TRUE(IsOk(kbest_topk(C(a), C(best), nullptr, 0, 1, nullptr, &context))); });
    EXPECT_EQ(best.Get(0), 0);
    graph.Launch(stream);
    EXPECT_TRUE(IsOk(kbest_synchronize(devID, &context)));
    EXPECT_EQ(best.Get(0), 7);
}

template <class Exception>
kbest_status StatusOf(Exception exception) {
    try {
        throw std::move(exception);
    } catch (...) {
        return capi::ReportException();
    }
}

TEST(CStatusTest, EachKindOfExceptionHasItsStatus) {
    ExpectFailure(StatusOf(InvalidArgument("a")), KBEST_INVALID_ARGUMENT, "a");
    ExpectFailure(StatusOf(OutOfMemory("b")), KBEST_OUT_OF_MEMORY, "b");
    ExpectFailure(StatusOf(std::bad_alloc()), KBEST_OUT_OF_MEMORY, "out of memory");
    ExpectFailure(StatusOf(DeviceFault("c", 1, false)), KBEST_DEVICE_FAULT, "c");
    ExpectFailure(StatusOf(DeviceFault("d", 700, true)), KBEST_DEVICE_LOST, "d");
    ExpectFailure(StatusOf(IOError("e")), KBEST_IO_ERROR, "e");
    ExpectFailure(StatusOf(std::logic_error("f")), KBEST_INTERNAL_ERROR, "f");
    ExpectFailure(StatusOf(42), KBEST_INTERNAL_ERROR, "unknown");
    EXPECT_STREQ(kbest_status_name(KBEST_DEVICE_LOST), "KBEST_DEVICE_LOST");
    EXPECT_STREQ(kbest_status_name(KBEST_INTERNAL_ERROR), "KBEST_INTERNAL_ERROR");
    EXPECT_STREQ(kbest_status_name(-1), "unknown status");
    EXPECT_STREQ(kbest_status_name(8), "unknown status");
}

TEST(CStatusTest, EachThreadKeepsItsOwnLastError) {
    StatusOf(Error("this thread's"));
    std::thread([] {
        EXPECT_STREQ(kbest_last_error(), "");
        StatusOf(Error(std::string(5000, 'x')));
        EXPECT_EQ(kbest_last_error(), std::string(1023, 'x'));
    }).join();
    EXPECT_TRUE(IsOk(kbest_trim(KBEST_CPU)));
    EXPECT_STREQ(kbest_last_error(), "this thread's");
}

TEST(CLibraryTest, TellsItsVersionAndItsGpus) {
    const int number = kbest_version_number();
    EXPECT_EQ(number, KBEST_VERSION_NUMBER);
    EXPECT_EQ(kbest_version_string(),
              MakeMessage(number / 10000, ".", number / 100 % 100, ".", number % 100));
    EXPECT_EQ(kbest_gpu_count(), GDevs.GetGPUCount());
}

}  // namespace
}  // namespace kbest::test::c_api_test
