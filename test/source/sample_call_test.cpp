// Sample's forms, offsets, contexts and errors.
#include <set>

#include "support/devices.h"
#include "support/logits.h"
#include "support/tensors.h"

namespace kbest::test::logits::sample_call_test {

using testing::Each;
using testing::ElementsAre;
using Words = std::vector<std::int64_t>;

constexpr int kMark = 77;

XTensor BellLogits(int rows, int words, int devID) {
    Random random(1);
    return TensorOf({rows, words}, MakeLogits(rows, words, Kind::Bell, random), devID);
}

using SampleCallTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(SampleCallTest);

TEST_P(SampleCallTest, AllFormsAgreeAndWriteNothingElse) {
    const XTensor logits = BellLogits(5, 3000, devID);
    for (const int topK : {0, 10}) {
        const SampleResult expected = Sample(logits, {.topK = topK, .seed = 0, .indexType = X_INT64});
        EXPECT_EQ(expected.words.dataType, X_INT64);
        XTensor words = Marked({5, 3}, X_INT, devID);
        XTensor logProbs = Marked({5, 2}, X_FLOAT, devID);
        Sample(logits, SelectView(words, 1, 0), {.topK = topK, .seed = 0});
        Sample(logits, SelectView(words, 1, 2), SelectView(logProbs, 1, 1), {.topK = topK, .seed = 0});
        EXPECT_EQ(IntegersOf(SelectView(words, 1, 0)), IntegersOf(expected.words));
        EXPECT_EQ(IntegersOf(SelectView(words, 1, 2)), IntegersOf(expected.words));
        EXPECT_EQ(SelectView(logProbs, 1, 1).ToVector<float>(), expected.logProbs.ToVector<float>());
        EXPECT_THAT(IntegersOf(SelectView(words, 1, 1)), Each(kMark));
        EXPECT_THAT(SelectView(logProbs, 1, 0).ToVector<float>(), Each(kMark));
    }
}

TEST_P(SampleCallTest, TakesNoRows) {
    const XTensor logits = MakeTensor({0, 5000}, X_FLOAT, devID);
    EXPECT_EQ(Sample(logits).words.GetShape(), Shape{0});
    EXPECT_EQ(SampleScratchBytes(logits), 0U);
}

TEST_P(SampleCallTest, DrawsAnewUntilASeedOrAnOffsetIsSet) {
    const XTensor logits = Marked({1, 1000}, X_FLOAT, devID);
    const auto tenDraws = [&](const SampleOptions& options) {
        std::set<int> words;
        for (int i = 0; i < 10; ++i) words.insert(Sample(logits, options).words.GetInt(0));
        return words;
    };
    EXPECT_GT(tenDraws({}).size(), 5U);
    EXPECT_GT(tenDraws({.topK = 900}).size(), 5U);
    EXPECT_THAT(tenDraws({.seed = 0}), ElementsAre(880));
    EXPECT_THAT(tenDraws({.offset = 0}), ElementsAre(880));
}

TEST_P(SampleCallTest, AdvancesOffsets) {
    const XTensor logits = BellLogits(3, 17000, devID);
    for (SampleOptions options : {SampleOptions{}, {.temperature = 0}, {.topK = 300}}) {
        const Words start = {0, 0xFFFFFFFF, -1};
        const XTensor fixed = TensorOf({3}, start, devID, X_INT64);
        options.offsets = &fixed;
        const Words expected = IntegersOf(Sample(logits, options).words);
        XTensor moving = fixed;
        options.offsets = options.nextOffsets = &moving;
        EXPECT_EQ(IntegersOf(Sample(logits, options).words), expected);
        EXPECT_THAT(IntegersOf(moving), ElementsAre(1, 0x100000000, 0));
    }
    XTensor next = Marked({3}, X_INT, devID);
    Sample(logits, {.offset = 8, .nextOffsets = &next});
    EXPECT_THAT(IntegersOf(next), Each(9));
}

TEST_P(SampleCallTest, StaysInsideTheCallersScratch) {
    const XTensor logits = BellLogits(3, 70000, devID);
    for (const int topK : {0, 50, 1024}) {
        SampleOptions options{.topK = topK, .topP = 0.9F, .seed = 0};
        const Words expected = IntegersOf(Sample(logits, options).words);
        const std::size_t bytes = SampleScratchBytes(logits, options);
        const GuardedMemory scratch(devID, bytes);
        XMem pool(devID, FREE_ON_THE_FLY);
        pool.SetCap(1);
        options.context = {.mem = &pool, .scratch = scratch.Data(), .scratchBytes = bytes};
        XTensor words = Marked({3}, X_INT, devID);
        for (int round = 0; round < 2; ++round) {
            Sample(logits, words, options);
            EXPECT_EQ(IntegersOf(words), expected);
        }
        EXPECT_TRUE(scratch.GuardsAreIntact());
        // A GPU needs none for whole rows.
        ASSERT_EQ(bytes == 0, topK == 0 && devID >= 0);
        if (bytes == 0) continue;
        --options.context.scratchBytes;
        ExpectInvalid([&] { Sample(logits, words, options); },
                      "Sample: ", MakeMessage("needs ", bytes, " bytes"));

        options.context.scratch = nullptr;
        EXPECT_THROW(Sample(logits, words, options), OutOfMemory);
        pool.SetCap(bytes + kMemAlignment);
        EXPECT_NO_THROW(Sample(logits, words, options));
    }
}

TEST_P(SampleCallTest, RejectsWrongCallsAndWritesNothing) {
    XTensor logits = BellLogits(4, 500, devID);
    XTensor words = Marked({4}, X_INT, devID);
    XTensor logProbs = Marked({4}, X_FLOAT, devID);
    XTensor three = Marked({3}, X_INT, devID);
    const auto withTensors = [&](const XTensor* a, XTensor* b, XTensor* c, const std::string& part) {
        ExpectInvalid([&] { _Sample(a, b, c); }, "Sample: ", part);
    };
    const auto withLogits = [&](const XTensor& a, const std::string& part) {
        withTensors(&a, &words, nullptr, part);
    };
    withTensors(nullptr, &words, nullptr, "the logits tensor is a null pointer");
    withTensors(&logits, nullptr, &logProbs, "the words output is a null pointer");
    withTensors(&logits, &three, nullptr, "the words output has shape [3] but must have shape [4]");
    withTensors(&logits, &logProbs, nullptr, "the words output is float32");
    withTensors(&logits, &words, &three, "the logProbs output is int32");
    XTensor column = SelectView(logits, 1, 0);
    withTensors(&logits, &words, &column, "the logProbs output overlaps the logits tensor");
    withLogits(MakeTensor({4, 1, 2}, X_FLOAT, devID), "has shape [4, 1, 2] but must be [rows, words]");
    withLogits(MakeTensor({4, 0}, X_FLOAT, devID), "have 0 words");
    withLogits(MakeTensor({4, 5}, X_INT, devID), "the logits tensor is int32");
    withLogits(WrapStrided(logits.data, {4, 1LL << 31}, {0, 0}, X_FLOAT, devID), "1 to 2147483647");

    const auto with = [&](const SampleOptions& options, const std::string& part) {
        ExpectInvalid([&] { Sample(logits, words, logProbs, options); }, "Sample: ", part);
    };
    for (const float bad : {-1.0F, kInf, kNan}) with({.temperature = bad}, "the temperature is ");
    for (const float bad : {-0.5F, 1.5F, kNan}) with({.topP = bad}, "but must be in [0, 1]");
    for (const float bad : {-0.5F, 1.5F, kNan}) with({.minP = bad}, "but must be in [0, 1]");
    for (const float bad : {-0.5F, 1.5F, kNan}) with({.epsilon = bad}, "but must be in [0, 1]");
    with({.topK = -2}, "topK is -2 but must be at least -1");
    const XTensor bytes = MakeTensor({4}, X_INT8, devID);
    with({.temperatures = &bytes}, "temperatures is int8");
    with({.topKs = &three}, "topKs has shape [3] but must have shape [4], [1] or []");
    with({.topPs = &logProbs}, "the logProbs output overlaps topPs");
    with({.offsets = &column}, "offsets is float32");
    XTensor five = Marked({5}, X_INT, devID);
    const XTensor one = SliceView(five, 0, 0, 1), lower = SliceView(five, 0, 0, 4);
    XTensor upper = SliceView(five, 0, 1, 5);
    with({.seeds = &one}, "seeds has shape [1] but must have shape [4]");
    with({.offsets = &lower, .nextOffsets = &upper}, "nextOffsets overlaps offsets");
    with({.seeds = &upper, .nextOffsets = &upper}, "nextOffsets overlaps seeds");
    with({.topK = 1, .context = {.scratch = logits.data, .scratchBytes = 1 << 20}},
         "scratch overlaps the logits");
    const XTensor onHost = MakeTensor({4});
    if (devID >= 0) with({.minPs = &onHost}, "minPs is on the CPU");
    ExpectInvalid([&] { Sample(logits, {.indexType = X_INT8}); }, "Sample: ", "indexType is int8");
    EXPECT_THAT(IntegersOf(words), Each(kMark));
    EXPECT_THAT(IntegersOf(five), Each(kMark));
    EXPECT_THAT(logProbs.ToVector<float>(), Each(kMark));
}

TEST(SampleGpuTest, AGraphWithNoSeedDrawsAnewAtEachLaunch) {
    KBEST_NEED_GPU();
    const XTensor logits = Marked({2, 2000}, X_FLOAT, 0);
    const Context context{.stream = Stream::Create(0)};
    XTensor words = Marked({2}, X_INT, 0);
    std::set<Words> draws;
    for (const int topK : {0, 0, 1000}) {
        const Graph graph = Graph::Capture(
            context.stream, [&] { Sample(logits, words, {.topK = topK, .context = context}); });
        for (int launch = 0; launch < 10; ++launch) {
            graph.Launch();
            context.Synchronize();
            draws.insert(IntegersOf(words));
        }
    }
    EXPECT_GE(draws.size(), 29U);
}

TEST(SampleGpuTest, AReplayedGraphDrawsWhatTheCpuDraws) {
    KBEST_NEED_GPU();
    const XTensor onHost = BellLogits(6, 50257, -1);
    const XTensor logits = CopyToDevice(onHost, 0);
    for (const int topK : {0, 50}) {
        XTensor offsets = TensorOf({6}, Words(6, 0), 0, X_INT64);
        XTensor words = Marked({6}, X_INT, 0);
        const Context context{.stream = Stream::Create(0)};
        const Graph graph = Graph::Capture(context.stream, [&] {
            Sample(logits, words,
                   {.topK = topK,
                    .topP = 0.9F,
                    .offsets = &offsets,
                    .nextOffsets = &offsets,
                    .context = context});
        });
        for (int offset = 0; offset < 12; ++offset) {
            graph.Launch();
            if (offset % 3 != 0) continue;  // some replays follow each other with no wait
            context.Synchronize();
            EXPECT_EQ(IntegersOf(words),
                      IntegersOf(Sample(onHost, {.topK = topK, .topP = 0.9F, .offset = offset}).words));
        }
        context.Synchronize();
        EXPECT_THAT(IntegersOf(offsets), Each(12));
    }
}

}  // namespace kbest::test::logits::sample_call_test
