// Embed against a plain reference in float64.
#include <kbest/embed.h>

#include "embed/stage.h"
#include "support/bad_data.h"
#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/layers.h"
#include "support/vector_targets.h"
#include "support/views.h"

namespace kbest::test::embed_test {

using EmbedTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(EmbedTest);

Numbers Reference(const XTensor& table, const XTensor& tokens, const EmbedOptions& options) {
    const std::int64_t width = table.dimSize[1];
    const Numbers vectors = NumbersOf(table);
    const bool isPlaced = options.positions != nullptr;
    const Numbers placed = isPlaced ? NumbersOf(*options.positionTable) : Numbers();
    const Sizes positions = isPlaced ? IntegersOf(*options.positions) : Sizes(tokens.unitNum, -1);
    Numbers output;
    for (std::size_t row = 0; const std::int64_t token : IntegersOf(tokens)) {
        const std::int64_t position = positions[row++];
        for (std::int64_t i = 0; i < width; ++i) {
            output.push_back(vectors[token * width + i] * options.scale +
                             (position < 0 ? 0 : placed[position * width + i]));
        }
    }
    return output;
}

TEST_P(EmbedTest, GivesKnownAnswersInEveryForm) {
    const XTensor table = TensorOf({3, 2}, {1, 2, 3, 4, 5, 6}, devID, X_FLOAT16);
    const XTensor tokens = TensorOf({3}, {2, 0, 2}, devID, X_INT);
    const XTensor plain = Embed(table, tokens);
    EXPECT_EQ(plain.dataType, X_FLOAT16);
    EXPECT_EQ(plain.GetShape(), (Shape{3, 2}));
    EXPECT_TRUE(Holds(plain, {5, 6, 1, 2, 5, 6}));

    const XTensor placed = TensorOf({2, 2}, {10, 20, 30, 40}, devID);
    const XTensor positions = TensorOf({3}, {1, -1, 0}, devID, X_INT64);
    XTensor output;
    _Embed(&table, &tokens, &output,
           {.scale = 2, .positionTable = &placed, .positions = &positions, .outputType = X_FLOAT});
    EXPECT_EQ(output.dataType, X_FLOAT);
    EXPECT_TRUE(Holds(output, {40, 52, 2, 4, 20, 32}));
    EXPECT_EQ(Embed(table, MakeTensor({4, 0}, X_INT, devID)).GetShape(), (Shape{4, 0, 2}));
}

TEST_P(EmbedTest, MatchesTheReferenceOnRandomViews) {
    std::mt19937_64 random(1);
    for (int round = 0; round < 100; ++round) {
        SCOPED_TRACE(round);
        const std::int64_t width = RandomSizes(1, {1, 3, 8, 40, 257, 600}, random)[0];
        Sizes sizes = RandomSizes(random() % 3, {1, 2, 5}, random);
        RandomView table({7, width}, kFloatTypes[random() % 3], devID, random);
        RandomView placed({4, width}, kFloatTypes[random() % 3], devID, random);
        RandomView tokens(sizes, round % 2 == 0 ? X_INT : X_INT64, devID, random);
        RandomView positions(sizes, round % 3 == 0 ? X_INT : X_INT64, devID, random);
        sizes.push_back(width);
        RandomView output(sizes, kFloatTypes[random() % 3], devID, random);
        Fill(table.view, Noise(7 * width, random));
        Fill(placed.view, Noise(4 * width, random));
        FillRandomly(tokens.view, 0, 6, random);
        FillRandomly(positions.view, -1, 3, random);
        EmbedOptions options{.scale = 22.6F};
        if (round % 5 != 0)
            options = {.scale = 22.6F, .positionTable = &placed.view, .positions = &positions.view};
        const Numbers expected = Reference(table.view, tokens.view, options);
        ForEachVectorTarget(devID, [&] {
            Embed(table.view, tokens.view, output.view, options);
            ASSERT_TRUE(HoldsNearly(output.view, expected, 4e-6));
            ASSERT_TRUE(output.GapsAreIntact());
        });
    }
}

TEST_P(EmbedTest, ManyOrWideRowsRunInTheScratchThatADryRunAsksFor) {
    std::mt19937_64 random(2);
    for (const auto& [rows, width] : {std::pair{9000, 9}, {2100, 260}}) {
        const XTensor table = TensorOf({50, width}, Noise(50 * width, random), devID, X_BFLOAT16);
        XTensor tokens = MakeTensor({rows}, X_INT, devID);
        FillRandomly(tokens, 0, 49, random);
        std::size_t bytes = 0;
        const XTensor shape = Embed(ShapeOnly({50, width}, X_BFLOAT16, devID),
                                    ShapeOnly({rows}, X_INT, devID), {.context = {.dryRun = &bytes}});
        XTensor output = Marked(shape.GetShape(), shape.dataType, devID);
        RunInOwnContext(devID, bytes,
                        [&](const Context& context) { Embed(table, tokens, output, {.context = context}); });
        EXPECT_TRUE(HaveSameBits(output, Gather(table, tokens)));
    }
}

TEST_P(EmbedTest, TheStageReadsAPackedTable) {
    std::mt19937_64 random(3);
    const XTensor table = TensorOf({70, 37}, Noise(70 * 37, random), -1);
    const XTensor tokens = TensorOf({4}, {69, 0, 17, 64}, devID, X_INT);
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_BFLOAT16, devID < 0 ? X_INT8 : X_FLOAT16}) {
        const dense::Packed packed = dense::Pack({&table, 1}, type, devID, {}, "Pack");
        const XTensor output = Marked({4, 37}, X_FLOAT, devID);
        RunStage(tokens, [&](core::Stages& stages) {
            embed::LookUp(stages, {.table = packed.weights[0],
                                   .tokens = core::TableOf(tokens, 0)(0),
                                   .output = core::TableOf(output, 1)});
        });
        EXPECT_TRUE(HoldsNearly(output, Reference(table, tokens, {}), type == X_INT8 ? 0x1p-6 : 0));
    }
}

TEST_P(EmbedTest, ABadTokenOrPositionGivesNanAndIsReported) {
    const XTensor table = TensorOf({2, 2}, {1, 2, 3, 4}, devID);
    const XTensor good = TensorOf({3}, {1, 0, 0}, devID, X_INT);
    for (const double outside : {-2.0, 2.0, 0x1p32, -0x1p63}) {
        const XTensor bad = TensorOf({3}, {1, outside, 0}, devID, X_INT64);
        for (const bool isToken : {true, false}) {
            EmbedOptions options{.positionTable = &table, .positions = isToken ? &good : &bad};
            XTensor output;
            const auto call = [&] { Embed(table, isToken ? bad : good, output, options); };
            EXPECT_EQ(FaultOf(devID, call),
                      (Fault{"Embed", isToken ? "tokens" : "positions", kFaultIndex, 1}));
            EXPECT_TRUE(HoldsNearly(output, {6, 8, kNan, kNan, 2, 4}, 0));

            XTensor status = Marked({3}, X_INT64, devID);
            options.status = &status;
            EXPECT_EQ(FaultOf(devID, call), std::nullopt);
            EXPECT_TRUE(Holds(status, {kFaultNone, kFaultIndex, kFaultNone}));
        }
    }
}

TEST_P(EmbedTest, RefusesWrongCalls) {
    XTensor table = Marked({5, 3}, X_FLOAT, devID);
    const XTensor narrow = Marked({5, 2}, X_FLOAT, devID);
    const XTensor tokens = Marked({5}, X_INT, devID);
    const XTensor one = Marked({1}, X_INT, devID);
    EXPECT_REFUSED(Embed(tokens, tokens), "Embed: the table is int32");
    EXPECT_REFUSED(Embed(table, table), "the token input is float32");
    EXPECT_REFUSED(Embed(SelectView(table, 0, 0), tokens),
                   "the table has shape [3] but must be [rows, width]");
    EXPECT_REFUSED(Embed(SliceView(table, 0, 0, 0), tokens), "the table has shape [0, 3]");
    EXPECT_REFUSED(Embed(table, tokens, {.scale = kInf}), "scale is inf");
    EXPECT_REFUSED(Embed(table, tokens, {.positions = &tokens}), "each needs the other");
    EXPECT_REFUSED(Embed(table, tokens, {.positionTable = &narrow, .positions = &tokens}),
                   "the position table has shape [5, 2] but must have shape [5, 3]");
    EXPECT_REFUSED(Embed(table, tokens, {.positionTable = &table, .positions = &one}),
                   "the position input has shape [1] but must have shape [5]");
    EXPECT_REFUSED(Embed(table, tokens, table), "the output overlaps the table");
    EXPECT_REFUSED(Embed(table, Marked({1, 1, 1, 1, 1, 1, 1, 1}, X_INT, devID)), "give 9 axes");
}

}  // namespace kbest::test::embed_test
