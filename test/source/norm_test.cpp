// LayerNorm and RmsNorm against a plain reference in float64.
#include <kbest/norm.h>

#include "layers/norm/stage.h"
#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/layers.h"
#include "support/vector_targets.h"
#include "support/views.h"

namespace kbest::test::norm_test {

using NormTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(NormTest);

constexpr NormKind kKinds[] = {NormKind::Layer, NormKind::LayerL1, NormKind::Rms};
constexpr double kSlack = 1e-5;

Numbers Reference(NormKind kind, const XTensor& x, const NormOptions& options = {}) {
    const std::int64_t width = x.GetDim(-1);
    const Numbers weight = options.weight != nullptr ? NumbersOf(*options.weight) : Numbers(width, 1);
    const Numbers bias = options.bias != nullptr ? NumbersOf(*options.bias) : Numbers(width, 0);
    return NormReference(kind, NumbersOf(x), options.epsilon, weight, options.weightOffset, bias);
}

void Apply(NormKind kind, const XTensor& x, XTensor& y, NormOptions options = {}) {
    options.isL1Normed = kind == NormKind::LayerL1;
    kind == NormKind::Rms ? RmsNorm(x, y, options) : LayerNorm(x, y, options);
}

XTensor Applied(NormKind kind, const XTensor& x, const NormOptions& options = {}) {
    XTensor y;
    Apply(kind, x, y, options);
    return y;
}

TEST_P(NormTest, GivesKnownAnswersInEveryForm) {
    const XTensor x = TensorOf({4}, {-3, 5, 1, 1}, devID);
    const double root = std::sqrt(2.0);
    EXPECT_TRUE(HoldsNearly(LayerNorm(x, {.epsilon = 0}), {-root, root, 0, 0}, 1e-6));
    EXPECT_TRUE(HoldsNearly(LayerNorm(x, {.epsilon = 2, .isL1Normed = true}), {-1, 1, 0, 0}, 1e-6));
    EXPECT_TRUE(HoldsNearly(RmsNorm(x, {.epsilon = 7}), {-0.75, 1.25, 0.25, 0.25}, 1e-6));
    XTensor y = Marked({4}, X_FLOAT16, devID);
    _LayerNorm(&x, &y, {.epsilon = 8});
    EXPECT_TRUE(HoldsNearly(y, {-1, 1, 0, 0}, 1e-6));
    _RmsNorm(&x, &y, {.epsilon = 7});
    EXPECT_TRUE(HoldsNearly(y, {-0.75, 1.25, 0.25, 0.25}, 1e-6));
    EXPECT_EQ(RmsNorm(x, {.outputType = X_BFLOAT16}).dataType, X_BFLOAT16);
    EXPECT_EQ(LayerNorm(MakeTensor({0, 5}, X_FLOAT, devID)).GetShape(), (Shape{0, 5}));
    EXPECT_EQ(LayerNorm(MakeTensor({5, 0}, X_FLOAT, devID)).GetShape(), (Shape{5, 0}));
}

TEST_P(NormTest, MatchesTheReferenceForEveryWidthAndType) {
    std::mt19937_64 random(1);
    for (const std::int64_t width :
         {1, 2, 3, 7, 8, 17, 33, 64, 100, 512, 1023, 1024, 1025, 2052, 4096, 9000}) {
        for (const TENSOR_DATA_TYPE type : kFloatTypes) {
            const std::int64_t rows = width < 200 ? 37 : 3;
            const XTensor x = TensorOf({rows, width}, Noise(rows * width, random, 4), devID, type);
            const XTensor weight = TensorOf({width}, Noise(width, random), devID, kFloatTypes[random() % 3]);
            const XTensor bias = TensorOf({width}, Noise(width, random), devID, kFloatTypes[random() % 3]);
            for (const NormKind kind : kKinds) {
                SCOPED_TRACE(static_cast<int>(kind));
                NormOptions options{.epsilon = 0.01F, .outputType = kFloatTypes[random() % 3]};
                if (random() % 4 != 0) options.weight = &weight;
                if (random() % 2 != 0) options.bias = &bias;
                if (options.weight != nullptr && random() % 2 != 0) options.weightOffset = 1;
                const Numbers expected = Reference(kind, x, options);
                ForEachVectorTarget(
                    devID, [&] { EXPECT_TRUE(HoldsNearly(Applied(kind, x, options), expected, kSlack)); });
            }
        }
    }
}

// The mean of squares less the squared mean would have no right digit here.
TEST_P(NormTest, ALargeMeanCostsLittleAccuracy) {
    std::mt19937_64 random(2);
    for (const std::int64_t width : {5, 512, 9000}) {
        Numbers items = Noise(2 * width, random, 2);
        for (double& item : items) item += 4096;
        const XTensor x = TensorOf({2, width}, items, devID);
        // A GPU keeps the mean in one float, whose last place is 2^-11.
        const double slack = devID < 0 ? kSlack : 4 * 0x1p-11;
        for (const NormKind kind : kKinds) {
            const Numbers expected = Reference(kind, x);
            ForEachVectorTarget(devID, [&] { EXPECT_TRUE(HoldsNearly(Applied(kind, x), expected, slack)); });
        }
    }
}

TEST_P(NormTest, AnOddRowCostsOnlyItself) {
    const XTensor x = TensorOf({5, 3}, {1, kNan, 2, 0, 0, 0, 4, 4, 4, 1, 2, kInf, 1, 2, 6}, devID);
    for (const NormKind kind : kKinds) {
        ForEachVectorTarget(devID,
                            [&] { EXPECT_TRUE(HoldsNearly(Applied(kind, x), Reference(kind, x), kSlack)); });
    }
}

TEST_P(NormTest, TakesAnyViewsAndWorksInPlace) {
    std::mt19937_64 random(3);
    for (int round = 0; round < 150; ++round) {
        SCOPED_TRACE(round);
        const NormKind kind = kKinds[round % 3];
        const Sizes sizes = RandomSizes(1 + random() % 4, {1, 2, 3, 8}, random);
        const auto view = [&](const Sizes& own) {
            RandomView made(own, kFloatTypes[random() % 3], devID, random);
            Fill(made.view, Noise(made.view.unitNum, random));
            return made;
        };
        RandomView x = view(sizes);
        RandomView y = view(sizes);
        const RandomView weight = view({sizes.back()});
        const RandomView bias = view({sizes.back()});
        const NormOptions options{.weight = &weight.view, .bias = &bias.view, .epsilon = 0.01F};
        const Numbers expected = Reference(kind, x.view, options);
        RandomView& output = round % 4 == 0 ? x : y;
        Apply(kind, x.view, output.view, options);
        ASSERT_TRUE(HoldsNearly(output.view, expected, kSlack));
        ASSERT_TRUE(output.GapsAreIntact());
    }
}

TEST_P(NormTest, TheStageAlsoWritesACopyInFloat32) {
    std::mt19937_64 random(4);
    for (const std::int64_t width : {5, 512, 3001}) {
        for (const TENSOR_DATA_TYPE type : kFloatTypes) {
            const XTensor x = Scattered(TensorOf({6, width}, Noise(6 * width, random), devID), 1);
            const XTensor y = Marked({6, width}, type, devID);
            const XTensor copy = Marked({6, width}, X_FLOAT, devID);
            RunStage(x, [&](core::Stages& stages) {
                norm::Normalise(
                    stages,
                    {{.epsilon = 1e-5F}, core::TableOf(x, 1), core::TableOf(y, 1), core::TableOf(copy, 1)});
            });
            EXPECT_TRUE(HoldsNearly(y, Reference(NormKind::Layer, x), kSlack));
            EXPECT_TRUE(HoldsNearly(copy, Reference(NormKind::Layer, x), kSlack));
        }
    }
}

TEST_P(NormTest, ManyRowsRunInTheScratchThatADryRunAsksFor) {
    std::mt19937_64 random(5);
    XTensor columns = TensorOf({24, 4000}, Noise(24 * 4000, random), devID, X_BFLOAT16);
    const XTensor x = TransposeView(columns, 0, 1);
    std::size_t bytes = 0;
    EXPECT_EQ(RmsNorm(x, {.context = {.dryRun = &bytes}}).GetShape(), x.GetShape());
    XTensor y = Marked(x.GetShape(), X_BFLOAT16, devID);
    RunInOwnContext(devID, bytes, [&](const Context& context) { RmsNorm(x, y, {.context = context}); });
    EXPECT_TRUE(HoldsNearly(y, Reference(NormKind::Rms, x), kSlack));
}

TEST(NormCpuTest, ARowHasTheSameBitsAloneAndOnAnyThreads) {
    std::mt19937_64 random(6);
    const XTensor x = TensorOf({200, 517}, Noise(200 * 517, random, 3), -1, X_FLOAT16);
    const NormOptions options{.outputType = X_FLOAT};
    const XTensor all = OnThreads(3, [&] { return LayerNorm(x, options); });
    EXPECT_TRUE(HaveSameBits(all, OnThreads(1, [&] { return LayerNorm(x, options); })));
    EXPECT_TRUE(HaveSameBits(SelectView(all, 0, 77), LayerNorm(SelectView(x, 0, 77), options)));
}

TEST_P(NormTest, RefusesWrongCalls) {
    XTensor x = Marked({2, 3}, X_FLOAT, devID);
    const XTensor pair = Marked({2}, X_FLOAT, devID);
    XTensor half = Marked({2, 3}, X_FLOAT16, devID);
    EXPECT_REFUSED(LayerNorm(Marked({3}, X_DOUBLE, devID)), "LayerNorm: the input is float64");
    EXPECT_REFUSED(RmsNorm(Marked({}, X_FLOAT, devID)), "RmsNorm: dim");
    EXPECT_REFUSED(_RmsNorm(&x, nullptr), "the output is a null pointer");
    EXPECT_REFUSED(LayerNorm(x, {.weight = &pair}), "the weight has shape [2] but must have shape [3]");
    EXPECT_REFUSED(LayerNorm(x, {.bias = &pair}), "the bias has shape [2] but must have shape [3]");
    EXPECT_REFUSED(LayerNorm(x, {.epsilon = -1}), "epsilon is -1");
    EXPECT_REFUSED(LayerNorm(x, {.weightOffset = kInf}), "weightOffset is inf but must be finite");
    EXPECT_REFUSED(LayerNorm(x, {.weightOffset = 1}), "there is no weight");
    EXPECT_REFUSED(RmsNorm(x, {.isL1Normed = true}), "only LayerNorm");
    EXPECT_REFUSED(RmsNorm(x, {.outputType = X_INT}), "outputType is int32");
    EXPECT_REFUSED(RmsNorm(x, half, {.outputType = X_FLOAT}),
                   "outputType is float32 but the output is float16");
    EXPECT_REFUSED(RmsNorm(x, SliceView(x, 1, 2, -1, -1)), "the output overlaps the input");
    EXPECT_REFUSED(RmsNorm(x, TransposeView(half, 0, 1)), "must have shape [2, 3]");
    EXPECT_TRUE(IsAllMarked(x) && IsAllMarked(half));
}

}  // namespace kbest::test::norm_test
