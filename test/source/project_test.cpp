// Project. Its inputs are small whole numbers, so every order of summing is exact.
#include <kbest/kbest.h>

#include "support/bad_data.h"
#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/vector_targets.h"
#include "support/views.h"

namespace kbest::test::project_test {

using ProjectTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(ProjectTest);

// `bias` and `shortlist` may be empty.
Numbers Reference(const Numbers& hidden, const Numbers& weight, const Numbers& bias, Numbers shortlist,
                  std::size_t width) {
    if (shortlist.empty()) {
        shortlist.resize(weight.size() / width);
        std::iota(shortlist.begin(), shortlist.end(), 0);
    }
    Numbers logits;
    for (std::size_t row = 0; row < hidden.size(); row += width) {
        for (const double entry : shortlist) {
            const auto word = static_cast<std::size_t>(entry);
            logits.push_back(std::inner_product(&hidden[row], &hidden[row] + width, &weight[word * width],
                                                bias.empty() ? 0 : bias[word]));
        }
    }
    return logits;
}

void ExpectRight(int devID, TENSOR_DATA_TYPE type, std::int64_t rows, std::int64_t width,
                 std::int64_t words) {
    SCOPED_TRACE(MakeMessage(DataTypeName(type), ' ', rows, " x ", width, " x ", words));
    std::mt19937_64 random(words);
    XTensor hidden = MakeTensor({rows, width}, type, devID);
    XTensor weight = MakeTensor({words, width}, type, devID);
    XTensor bias = MakeTensor({words}, type, devID);
    const Numbers left = FillRandomly(hidden, -2, 2, random);
    const Numbers right = FillRandomly(weight, -2, 2, random);
    const Numbers added = FillRandomly(bias, -9, 9, random);

    const XTensor logits = Project(hidden, weight, {.bias = &bias});
    EXPECT_EQ(logits.GetShape(), (Shape{rows, words}));
    EXPECT_TRUE(rows == 1 || logits.strides[0] == AlignedRowStride(words));
    EXPECT_TRUE(Holds(logits, Reference(left, right, added, {}, width)));
    EXPECT_TRUE(Holds(Project(hidden, weight), Reference(left, right, {}, {}, width)));
}

TEST_P(ProjectTest, TakesOddVocabulariesInEveryType) {
    for (const TENSOR_DATA_TYPE type : kRealTypes) {
        for (const std::int64_t rows : {1, 5, 70}) {
            for (const std::int64_t words : {1, 7, 8, 64, 203}) ExpectRight(devID, type, rows, 64, words);
            for (const std::int64_t width : {1, 19, 530}) ExpectRight(devID, type, rows, width, 77);
        }
        ExpectRight(devID, type, 4, 32, 58101);
    }
}

TEST(ProjectCpuTest, IsRightWithEveryInstructionSet) {
    ForEachVectorTarget(-1, [] {
        for (const std::int64_t width : {3, 16, 47, 803}) {
            for (const TENSOR_DATA_TYPE type : kRealTypes) ExpectRight(-1, type, 7, width, 29);
        }
    });
}

TEST_P(ProjectTest, TakesAnyStridesAndAShortlist) {
    std::mt19937_64 random(1);
    for (int round = 0; round < 200; ++round) {
        const TENSOR_DATA_TYPE type = kRealTypes[round % 4];
        Sizes sizes = RandomSizes(1 + round / 4 % 4, {1, 2, 3, 7}, random);
        const std::int64_t width = sizes.back() = RandomSizes(1, {1, 8, 21}, random)[0];
        const std::int64_t words = RandomSizes(1, {3, 16, 45}, random)[0];
        const std::int64_t listed = RandomSizes(1, {0, 0, 1, 19, 64}, random)[0];
        const bool hasBias = random() % 3 != 0;
        RandomView hidden(sizes, type, devID, random);
        RandomView weight({words, width}, type, devID, random);
        RandomView bias({words}, type, devID, random);
        RandomView shortlist({std::max<std::int64_t>(listed, 1)}, round % 3 == 0 ? X_INT : X_INT64, devID,
                             random);
        sizes.back() = listed > 0 ? listed : words;
        RandomView logits(sizes, type, devID, random);

        const Numbers expected =
            Reference(FillRandomly(hidden.view, -2, 2, random), FillRandomly(weight.view, -2, 2, random),
                      hasBias ? FillRandomly(bias.view, -9, 9, random) : Numbers{},
                      listed > 0 ? FillRandomly(shortlist.view, 0, words - 1, random) : Numbers{}, width);
        Project(
            hidden.view, weight.view, logits.view,
            {.bias = hasBias ? &bias.view : nullptr, .shortlist = listed > 0 ? &shortlist.view : nullptr});
        ASSERT_TRUE(Holds(logits.view, expected)) << "round " << round;
        ASSERT_TRUE(logits.GapsAreIntact()) << "round " << round;
    }
}

TEST_P(ProjectTest, RunsInItsOwnScratchAndInAGraph) {
    std::mt19937_64 random(2);
    XTensor hidden = MakeTensor({40, 32}, X_FLOAT16, devID);
    XTensor weight = MakeTensor({501, 32}, X_FLOAT16, devID);
    XTensor bias = MakeTensor({501}, X_FLOAT16, devID);
    XTensor shortlist = MakeTensor({99}, X_INT, devID);
    const Numbers expected =
        Reference(FillRandomly(hidden, -2, 2, random), FillRandomly(weight, -2, 2, random),
                  FillRandomly(bias, -9, 9, random), FillRandomly(shortlist, 0, 500, random), 32);
    XTensor logits = Marked({40, 99}, X_FLOAT16, devID);
    const auto call = [&](const Context& context) {
        Project(hidden, weight, logits, {.bias = &bias, .shortlist = &shortlist, .context = context});
    };
    std::size_t bytes = 0;
    call({.dryRun = &bytes});
    EXPECT_TRUE(IsAllMarked(logits));
    RunInOwnContext(devID, bytes, call);
    EXPECT_TRUE(Holds(logits, expected));
}

void ExpectBadWordsToGiveNan(int devID, TENSOR_DATA_TYPE type, std::int64_t rows, bool hasBias) {
    SCOPED_TRACE(MakeMessage(DataTypeName(type), ", rows: ", rows, ", bias: ", hasBias));
    const XTensor hidden = TensorOf({rows, 8}, Numbers(rows * 8, 2), devID, type);
    const XTensor weight = TensorOf({2, 8}, Numbers(16, 3), devID, type);
    const XTensor bias = TensorOf({2}, Numbers{10, 20}, devID, type);
    // A GPU multiplies the first eight words by cuBLAS, and may leave the last two to a kernel of ours.
    const XTensor shortlist = TensorOf({10}, Numbers{1, 2, 1, 1, 1, 1, 1, 1, 1, -1}, devID, X_INT);
    XTensor logits = Marked({rows, 10}, type, devID);
    ProjectOptions options{.bias = hasBias ? &bias : nullptr, .shortlist = &shortlist, .allowTF32 = true};
    const auto call = [&] { Project(hidden, weight, logits, options); };
    EXPECT_EQ(FaultOf(devID, call), (Fault{"Project", "shortlist", kFaultIndex, 1}));
    std::vector<testing::Matcher<double>> expected(10, hasBias ? 68 : 48);
    expected[1] = expected[9] = testing::IsNan();
    EXPECT_THAT(NumbersOf(SelectView(logits, 0, rows - 1)), testing::ElementsAreArray(expected));

    XTensor status = Marked({10}, X_INT, devID);
    options.status = &status;
    EXPECT_EQ(FaultOf(devID, call), std::nullopt);
    EXPECT_TRUE(Holds(status, {0, kFaultIndex, 0, 0, 0, 0, 0, 0, 0, kFaultIndex}));
}

TEST_P(ProjectTest, AWordOutsideTheVocabularyIsBadDataAndGivesNan) {
    for (const TENSOR_DATA_TYPE type : kRealTypes) {
        for (const std::int64_t rows : {1, 50, 200}) {
            for (const bool hasBias : {false, true}) ExpectBadWordsToGiveNan(devID, type, rows, hasBias);
        }
    }
}

// A GPU keeps one plan for each layout and alignment, which must not hold on to an address.
TEST_P(ProjectTest, TheSameShapesAtOtherAddressesGetTheirOwnResults) {
    std::mt19937_64 random(3);
    for (const TENSOR_DATA_TYPE type : kRealTypes) {
        XTensor memory = MakeTensor({1 << 16}, type, devID);
        for (const std::int64_t shift : {0, 256, 1, 257, 4, 0}) {
            const auto place = [&](std::int64_t start, const Shape& shape, std::int64_t count) {
                return ReshapeView(SliceView(memory, 0, start + shift, start + shift + count), shape);
            };
            XTensor hidden = place(0, {40, 64}, 2560);
            XTensor weight = place(4096, {200, 64}, 12800);
            XTensor bias = place(20480, {200}, 200);
            const Numbers expected =
                Reference(FillRandomly(hidden, -1, 1, random), FillRandomly(weight, -2, 2, random),
                          FillRandomly(bias, -9, 9, random), {}, 64);
            EXPECT_TRUE(Holds(Project(hidden, weight, {.bias = &bias}), expected))
                << DataTypeName(type) << " + " << shift;
        }
    }
}

TEST_P(ProjectTest, TakesNoRowsAndNoWords) {
    const auto make = [&](const Shape& shape) { return Marked(shape, X_FLOAT, devID); };
    EXPECT_EQ(Project(make({0, 4}), make({9, 4})).GetShape(), (Shape{0, 9}));
    EXPECT_EQ(Project(make({3, 4}), make({0, 4})).GetShape(), (Shape{3, 0}));
}

TEST_P(ProjectTest, AWrongCallWritesNothing) {
    const auto make = [&](const Shape& shape, TENSOR_DATA_TYPE type = X_FLOAT) {
        return Marked(shape, type, devID);
    };
    const XTensor hidden = make({2, 4});
    const XTensor weight = make({9, 4});
    const XTensor eight = make({8});
    XTensor logits = make({2, 9});
    EXPECT_REFUSED(Project(hidden, make({4, 9}), logits),
                   "Project: the weight has shape [4, 9] but must be [words, width]");
    EXPECT_REFUSED(Project(hidden, make({9, 4}, X_FLOAT16), logits), "the weight is float16");
    EXPECT_REFUSED(Project(make({2, 4}, X_INT), make({9, 4}, X_INT), logits), "is int32");
    EXPECT_REFUSED(Project(hidden, weight, logits, {.bias = &eight}), "the bias has shape [8]");
    EXPECT_REFUSED(Project(hidden, weight, logits, {.shortlist = &eight}), "shortlist is float32");
    EXPECT_REFUSED(Project(hidden, make({8, 4}), logits), "the logits output has shape [2, 9]");
    EXPECT_TRUE(IsAllMarked(logits));
}

}  // namespace kbest::test::project_test
