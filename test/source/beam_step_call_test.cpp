// BeamStep's forms, contexts and errors.
#include "support/beam_case.h"
#include "support/devices.h"
#include "support/tensors.h"

namespace kbest::test::logits::beam_step_call_test {

using testing::Each;

constexpr int kMark = 77;

BeamStepResult MarkedOutputs(std::int64_t sentences, std::int64_t k, int devID) {
    BeamStepResult out{MakeTensor({sentences, k}, X_FLOAT, devID), MakeTensor({sentences, k}, X_INT, devID),
                       MakeTensor({sentences, k}, X_INT64, devID)};
    for (XTensor* tensor : {&out.scores, &out.parents, &out.words}) tensor->SetDataFixed(kMark);
    return out;
}

using BeamStepCallTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(BeamStepCallTest);

TEST_P(BeamStepCallTest, WritesStridedOutputsAndNothingElse) {
    const BeamTensors in(BeamCase(3, 4, 100), devID);
    for (const int k : {5, 140}) {
        BeamStepResult wide = MarkedOutputs(2 * k, 3, devID);
        const auto half = [&](int first) {
            const auto view = [&](XTensor& all) {
                return TransposeView(SliceView(all, 0, first, 2 * k, 2), 0, 1);
            };
            return BeamStepResult{view(wide.scores), view(wide.parents), view(wide.words)};
        };
        BeamStepResult out = half(0);
        _BeamStep(&in.logits, &in.beamScores, &out.scores, &out.parents, &out.words, k);
        EXPECT_TRUE(BeamOutput::Of(out) == in.Run(k));
        EXPECT_TRUE(BeamOutput::Of(half(1)) == BeamOutput::Of(MarkedOutputs(3, k, devID)));
    }
}

TEST_P(BeamStepCallTest, MakesOutputsOfTheIndexType) {
    const BeamTensors in(BeamCase(3, 4, 100), devID);
    const BeamStepResult out = BeamStep(in.logits, in.beamScores, 5, {.indexType = X_INT64});
    EXPECT_EQ(out.parents.dataType, X_INT64);
    EXPECT_EQ(out.words.dataType, X_INT64);
    EXPECT_EQ(out.scores.GetShape(), (Shape{3, 5}));
    EXPECT_TRUE(BeamOutput::Of(out) == in.Run(5));
}

TEST_P(BeamStepCallTest, TakesEmptyCallsAndEmptyLists) {
    for (const Shape& shape : {Shape{0, 2, 5}, Shape{2, 0, 5}, Shape{2, 2, 0}, Shape{2, 2, 5}}) {
        const XTensor logits = MakeTensor(shape, X_FLOAT, devID);
        const XTensor scores = MakeTensor({shape[0], shape[1]}, X_FLOAT, devID);
        const std::int64_t k = shape[0] == 0 ? 3 : 0;
        EXPECT_EQ(BeamStep(logits, scores, k).words.GetShape(), (Shape{shape[0], k}));
        EXPECT_EQ(BeamStepScratchBytes(logits, scores, k), 0U);
    }
    BeamTensors in(BeamCase(2, 2, 50), devID);
    const BeamOutput expected = in.Run(4);
    in.banned = MakeTensor({0}, X_INT, devID);
    in.repeated = MakeTensor({2, 2, 0}, X_INT, devID);
    in.numbers.repetitionPenalty = 2;
    EXPECT_TRUE(in.Run(4) == expected);
}

TEST_P(BeamStepCallTest, StaysInsideTheCallersScratch) {
    BeamCase c(5, 4, 20000);
    c.banned.items = {7, 19999};
    const BeamTensors in(c, devID);
    for (const int k : {8, 3000}) {
        const BeamOutput expected = in.Run(k);
        const std::size_t bytes = BeamStepScratchBytes(in.logits, in.beamScores, k, in.Options());
        const GuardedMemory scratch(devID, bytes);
        XMem pool(devID, FREE_ON_THE_FLY);
        pool.SetCap(1);
        Context context{.mem = &pool, .scratch = scratch.Data(), .scratchBytes = bytes};
        BeamStepResult out = MarkedOutputs(5, k, devID);
        const auto run = [&] {
            BeamStep(in.logits, in.beamScores, out.scores, out.parents, out.words, k, in.Options(context));
        };
        for (int round = 0; round < 2; ++round) {
            run();
            EXPECT_TRUE(BeamOutput::Of(out) == expected);
        }
        EXPECT_TRUE(scratch.GuardsAreIntact());
        --context.scratchBytes;
        ExpectInvalid(run, "BeamStep: ", MakeMessage("needs ", bytes, " bytes of scratch"));
        context.scratch = nullptr;
        EXPECT_THROW(run(), OutOfMemory);
    }
}

TEST_P(BeamStepCallTest, RejectsWrongCallsAndWritesNothing) {
    BeamTensors in(BeamCase(2, 3, 500), devID);
    BeamStepResult out = MarkedOutputs(2, 3, devID);
    const auto make = [&](const Shape& shape, TENSOR_DATA_TYPE type) {
        return MakeTensor(shape, type, devID);
    };
    const auto withTensors = [&](const std::array<XTensor*, 5>& t, std::int64_t k, const std::string& part) {
        ExpectInvalid([&] { _BeamStep(t[0], t[1], t[2], t[3], t[4], k); }, "BeamStep: ", part);
    };
    const std::array good = {&in.logits, &in.beamScores, &out.scores, &out.parents, &out.words};
    const auto with = [&](int slot, XTensor tensor, const std::string& part) {
        std::array tensors = good;
        tensors[slot] = &tensor;
        withTensors(tensors, 3, part);
        tensors[slot] = nullptr;
        withTensors(tensors, 3, "is a null pointer");
    };
    withTensors(good, -1, "k is -1 but must be at least 0");
    withTensors(good, 1501, "k is 1501 but logits of shape [2, 3, 500] have only 1500");
    withTensors(good, 4, "the scores output has shape [2, 3] but must have shape [2, 4]");
    with(0, make({6, 500}, X_FLOAT), "has shape [6, 500] but must be [sentences, beams, words]");
    with(0, make({2, 3, 500}, X_DOUBLE), "the logits tensor is float64");
    with(0, WrapStrided(in.logits.data, {2, 2, 1 << 30}, {0, 0, 0}, X_FLOAT, devID), "limit of 2147483647");
    with(1, make({2, 3}, X_FLOAT16), "is float16 but must be float32");
    with(1, make({3, 2}, X_FLOAT), "has shape [3, 2] but must have shape [2, 3]");
    with(2, View(in.beamScores), "the scores output overlaps the beam scores tensor");
    with(2, make({2, 3}, X_DOUBLE), "the scores output is float64");
    with(3, make({2, 3}, X_INT8), "the parents output is int8");
    with(4, View(out.parents), "the words output overlaps the parents output");
    if (devID >= 0) with(1, MakeTensor({2, 3}), "is on the CPU");

    const auto withOptions = [&](const BeamStepOptions& options, const std::string& part) {
        ExpectInvalid(
            [&] { BeamStep(in.logits, in.beamScores, out.scores, out.parents, out.words, 3, options); },
            "BeamStep: ", part);
    };
    for (const float bad : {0.0F, -1.0F, kInf, kNan}) {
        withOptions({.temperature = bad}, "the temperature is ");
        withOptions({.repetitionPenalty = bad}, "the repetition penalty is ");
    }
    const XTensor floats = make({2, 499}, X_FLOAT);
    const XTensor integers = make({3, 2}, X_INT);
    const XTensor flags = make({2, 3}, X_INT8);
    withOptions({.logitBias = &floats}, "logitBias has shape [2, 499] but there are 500 words");
    withOptions({.logitBias = &integers}, "logitBias is int32");
    withOptions({.bannedWords = &floats}, "bannedWords is float32");
    withOptions({.bannedWords = &integers}, "must be [m], [2, m] or [2, 3, m]");
    withOptions({.bannedWords = &out.words}, "the words output overlaps bannedWords");
    withOptions({.repeatedWords = &integers}, "repeatedWords has shape [3, 2]");
    withOptions({.forcedWords = &flags}, "forcedWords has shape [2, 3] but must have shape [2]");
    withOptions({.finished = &integers}, "finished has shape [3, 2]");
    withOptions({.finished = &flags, .padWord = 500}, "padWord is 500 but must be in [0, 500)");
    withOptions({.finished = &flags, .padWord = -1}, "padWord is -1");
    withOptions({.context = {.scratch = in.logits.data, .scratchBytes = 12000}},
                "scratch overlaps the logits");
    ExpectInvalid([&] { BeamStep(in.logits, in.beamScores, 3, {.indexType = X_FLOAT}); },
                  "BeamStep: ", "indexType is float32");
    EXPECT_TRUE(BeamOutput::Of(out) == BeamOutput::Of(MarkedOutputs(2, 3, devID)));
}

TEST(BeamStepGpuTest, ReplaysInAGraphWithNewData) {
    KBEST_NEED_GPU();
    for (const int k : {8, 300}) {
        BeamTensors in(BeamCase(3, 4, 9000), 0);
        BeamStepResult out = MarkedOutputs(3, k, 0);
        const Context context{.stream = Stream::Create(0)};
        const Graph graph = Graph::Capture(context.stream, [&] {
            BeamStep(in.logits, in.beamScores, out.scores, out.parents, out.words, k, in.Options(context));
        });
        EXPECT_THAT(IntegersOf(out.words), Each(kMark));
        for (const Kind kind : {Kind::Bell, Kind::Equal, Kind::Clustered}) {
            const BeamCase c(3, 4, 9000, kind);
            in.logits.SetData(c.logits.data(), in.logits.unitNum);
            in.beamScores.SetData(c.beamScores.data(), in.beamScores.unitNum);
            graph.Launch();
            context.Synchronize();
            EXPECT_TRUE(BeamReference(c).Accepts(BeamOutput::Of(out), k));
        }
    }
}

// Each step reads the scores that the one before wrote, with no wait on the host between them.
TEST(BeamStepGpuTest, ChainsStepsOnAStream) {
    KBEST_NEED_GPU();
    const BeamTensors in(BeamCase(4, 4, 30000), 0);
    const Context context{.stream = Stream::Create(0)};
    const auto chain = [&](bool waits) {
        BeamStepResult step = BeamStep(in.logits, in.beamScores, 4, {.context = context});
        for (int i = 0; i < 50; ++i) {
            if (waits) context.Synchronize();
            step = BeamStep(in.logits, step.scores, 4, {.context = context});
        }
        return BeamOutput::Of(step);
    };
    EXPECT_TRUE(chain(false) == chain(true));
}

// The sentences repeat one, so that they fill several batches of scratch and take little memory.
TEST(BeamStepGpuTest, TakesMoreSentencesThanOneBatchOfScratchHolds) {
    KBEST_NEED_GPU();
    constexpr int kSentences = 301;
    constexpr int kBest = 129;
    const BeamTensors one(BeamCase(1, 2, 120000, Kind::Bell, X_FLOAT16), 0);
    const XTensor logits =
        WrapStrided(one.logits.data, {kSentences, 2, 120000}, {0, 120000, 1}, X_FLOAT16, 0);
    Random random(1);
    const XTensor scores = TensorOf({kSentences, 2}, MakeLogits(kSentences, 2, Kind::Bell, random), 0);
    const BeamOutput all = BeamOutput::Of(BeamStep(logits, scores, kBest));
    for (const int s : {0, 138, 139, 140, 278, 300}) {
        EXPECT_TRUE(BeamOutput::Of(BeamStep(one.logits, SliceView(scores, 0, s, s + 1), kBest)) ==
                    all.Part(s * kBest, kBest));
    }
}

}  // namespace kbest::test::logits::beam_step_call_test
