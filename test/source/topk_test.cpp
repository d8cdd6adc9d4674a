// The ways to call TopK and to ask for its plan.
#include <gmock/gmock.h>
#include <kbest/kbest.h>

#include <span>
#include <sstream>

#include "support/devices.h"
#include "support/tensors.h"
#include "support/topk_case.h"

namespace kbest::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class TopKTest : public DeviceTest {
protected:
    void SetUp() override {
        DeviceTest::SetUp();
        if (IsSkipped() || HasFatalFailure()) return;
        const float values[] = {5, 1, 2, 8, 4, 3, 7, 6};
        InitTensor2D(&a, 2, 4, X_FLOAT, devID);
        InitTensor2D(&b, 2, 2, X_FLOAT, devID);
        InitTensor2D(&index, 2, 2, X_INT, devID);
        a.SetData(values, 8);
        b.SetZeroAll();
        index.SetZeroAll();
    }

    void ExpectBestTwo() const {
        EXPECT_THAT(b.ToVector<float>(), ElementsAre(8, 5, 7, 6));
        EXPECT_THAT(index.ToVector<int>(), ElementsAre(3, 0, 2, 3));
    }

    XTensor a, b, index;
};
KBEST_TEST_ON_ALL_DEVICES(TopKTest);

TEST_P(TopKTest, FillsShapedOutputs) {
    TopK(a, b, index, 1, 2);
    EXPECT_EQ(index.Get2DInt(0, 0), 3);
    EXPECT_EQ(b.Get2D(0, 0), 8);
    ExpectBestTwo();
}

TEST_P(TopKTest, TakesPointers) {
    _TopK(&a, &b, &index, 1, 2);
    ExpectBestTwo();
}

TEST_P(TopKTest, TakesNiuTensorsSixthArgument) {
    _TopK(&a, &b, &index, 1, 2, true);
    ExpectBestTwo();
    b.SetZeroAll();
    TopK(a, b, index, 1, 2, false);
    const std::vector<float> values = b.ToVector<float>();
    EXPECT_THAT(std::vector(values.begin(), values.begin() + 2), UnorderedElementsAre(8, 5));
    EXPECT_THAT(std::vector(values.begin() + 2, values.end()), UnorderedElementsAre(7, 6));
}

TEST_P(TopKTest, CountsANegativeDimFromTheEnd) {
    TopK(a, b, index, -1, 2);
    ExpectBestTwo();
    EXPECT_THAT(TopK(a, -2, 1).index.ToVector<int>(), ElementsAre(0, 1, 1, 0));
}

TEST_P(TopKTest, FindsTheSmallest) {
    TopK(a, b, index, 1, 2, {.largest = false});
    EXPECT_THAT(b.ToVector<float>(), ElementsAre(1, 2, 3, 4));
    EXPECT_THAT(index.ToVector<int>(), ElementsAre(1, 2, 1, 0));
}

TEST_P(TopKTest, NeedsNoValues) {
    TopKIndices(a, index, 1, 2);
    EXPECT_THAT(index.ToVector<int>(), ElementsAre(3, 0, 2, 3));
    const XTensor least = TopKIndices(a, -1, 1, {.largest = false, .indexType = X_INT64});
    EXPECT_THAT(least.ToVector<std::int64_t>(), ElementsAre(1, 1));
    EXPECT_THROW(TopKIndices(a, index, 1, 3), InvalidArgument);
}

TEST_P(TopKTest, EveryFamilyGivesTheSameIndicesWithoutValues) {
    for (const auto [outer, n, inner, k] :
         {std::array{700, 40, 1, 4}, {3, 50000, 1, 50}, {2, 300, 70, 9}, {2, 30000, 1, 20000}}) {
        const XTensor input = ToTensor(MakeRows(X_FLOAT, outer, n, inner, DataKind::Ties, 1), devID);
        const std::vector<int> expected = TopK(input, 1, k).index.ToVector<int>();
        for (const TopKAlgorithm family : FamiliesThatFit(devID, X_FLOAT, k))
            EXPECT_EQ(TopKIndices(input, 1, k, {.algorithm = family}).ToVector<int>(), expected) << n;
    }
}

TEST_P(TopKTest, NeedsNoIndex) {
    TopK(a, b, 1, 2);
    EXPECT_THAT(b.ToVector<float>(), ElementsAre(8, 5, 7, 6));
    _TopK(&a, &b, nullptr, 1, 2, {.largest = false});
    EXPECT_THAT(b.ToVector<float>(), ElementsAre(1, 2, 3, 4));
}

TEST_P(TopKTest, WritesThroughTemporaryViews) {
    for (const int row : {0, 1})
        TopK(SelectView(a, 0, row), SelectView(b, 0, row), SelectView(index, 0, row), 0, 2);
    ExpectBestTwo();
}

TEST_P(TopKTest, ReturnsItsOutputs) {
    const auto [values, positions] = TopK(a, 1, 3, {.indexType = X_INT64});
    EXPECT_EQ(values.GetShape(), Shape({2, 3}));
    EXPECT_EQ(values.devID, devID);
    EXPECT_THAT(values.ToVector<float>(), ElementsAre(8, 5, 2, 7, 6, 4));
    EXPECT_THAT(positions.ToVector<std::int64_t>(), ElementsAre(3, 0, 2, 2, 3, 0));
}

TEST_P(TopKTest, GivesEmptyResults) {
    EXPECT_EQ(TopK(MakeTensor({4, 5}, X_FLOAT, devID), 1, 0).values.GetShape(), Shape({4, 0}));
    EXPECT_EQ(TopK(MakeTensor({0, 5}, X_FLOAT, devID), 1, 2).index.GetShape(), Shape({0, 2}));
    EXPECT_EQ(TopK(MakeTensor({4, 0}, X_FLOAT, devID), 1, 0).index.GetShape(), Shape({4, 0}));
    EXPECT_EQ(PlanTopK(a, 1, 0).scratchBytes, 0U);
}

TEST_P(TopKTest, RadixSelectTakesReferencesAndPointers) {
    CudaTopKRadixSelect(a, b, index, 1, 2);
    ExpectBestTwo();
    CudaTopKRadixSelect(&a, &b, &index, 1, 2, {.largest = false});
    EXPECT_THAT(index.ToVector<int>(), ElementsAre(1, 2, 1, 0));
}

// Collects the debug log while it lives.
struct DebugLog {
    DebugLog() {
        SetLogSink([this](LogLevel, std::string_view message) { text += message; });
        SetLogLevel(LogLevel::Debug);
    }
    ~DebugLog() {
        SetLogLevel(previous);
        SetLogSink({});
    }

    LogLevel previous = GetLogLevel();
    std::string text;
};

TEST_P(TopKTest, LogsTheCallAndItsPlan) {
    DebugLog log;
    TopK(a, b, index, -1, 2);
    EXPECT_THAT(log.text, AllOf(HasSubstr("TopK: float32 [2, 4]"), HasSubstr("dim 1, k 2"),
                                HasSubstr(PlanTopK(a, b, index, -1, 2).reason)));
}

TEST_P(TopKTest, RadixSelectSortsOnlyWhatDoesNotFit) {
    const Rows rows = MakeRows(X_FLOAT, 2, 200000, 1, DataKind::Ties, 1);
    const XTensor input = ToTensor(rows, devID);
    for (const std::int64_t k : {100, 150000}) {
        XTensor values = MakeTensor({2, k, 1}, X_FLOAT, devID);
        XTensor positions = MakeTensor({2, k, 1}, X_INT, devID);
        DebugLog log;
        CudaTopKRadixSelect(input, values, positions, 1, k);
        EXPECT_THAT(log.text, HasSubstr(k > 100 && devID >= 0 ? ": sort (" : ": radix ("));
        EXPECT_TRUE(HoldsSelection(ReferenceTopK(rows, k, true), values, &positions, 1));
    }
}

TEST_P(TopKTest, PlansAlikeWithAndWithoutOutputs) {
    const TopKPlan plan = PlanTopK(a, b, index, 1, 2);
    EXPECT_NE(plan.algorithm, TopKAlgorithm::Auto);
    EXPECT_EQ(plan.ToString(), PlanTopK(a, 1, 2).ToString());
    EXPECT_THAT(b.ToVector<float>(), ElementsAre(0, 0, 0, 0));
}

TEST(TopKOfHostArray, TakesContainersAndPointers) {
    const std::vector<float> scores = {3, 8, 1, 9, 4, 7};
    const auto [values, index] = TopK(scores, 3);
    EXPECT_THAT(values, ElementsAre(9, 8, 7));
    EXPECT_THAT(index, ElementsAre(3, 1, 5));
    EXPECT_THAT(TopK(scores.data(), 3, 2).index, ElementsAre(1, 0));
    EXPECT_THAT(TopK(std::span(scores).last(2), 1).values, ElementsAre(7));

    const std::int64_t counts[] = {5, 7, 5};
    EXPECT_THAT(TopK(counts, 2, {.largest = false}).index, ElementsAre(0, 2));
}

TEST(TopKOfHostArray, TakesBoolsAndUnsignedIntegers) {
    const bool flags[] = {false, true, false};
    EXPECT_THAT(TopK(flags, 2).values, ElementsAre(true, false));
    EXPECT_THAT(TopK(std::vector<std::uint8_t>{0, 255, 1, 128}, 2).index, ElementsAre(1, 3));
    EXPECT_THAT(TopK(std::vector<std::int16_t>{-300, 300, 0, 5}, 2).index, ElementsAre(1, 3));
}

TEST(TopKOfHostArray, ChecksKBeforeItAllocates) {
    EXPECT_THAT(TopK(std::vector<double>(), 0).values, IsEmpty());
    EXPECT_THROW(TopK(std::vector<double>(3), -1), InvalidArgument);
    EXPECT_THROW(TopK(std::vector<double>(3), std::int64_t{1} << 60), InvalidArgument);
}

TEST(TopKPlanWithoutGpu, PrintsEveryField) {
    const TopKPlan plan = PlanTopK({256, 32128}, X_FLOAT16, -1, 8, kSmallCard);
    std::ostringstream text;
    text << plan;
    EXPECT_THAT(text.str(),
                AllOf(HasSubstr(TopKAlgorithmName(plan.algorithm)), HasSubstr(plan.kernel),
                      HasSubstr(plan.reason), HasSubstr(std::to_string(plan.scratchBytes) + " bytes")));
    EXPECT_THAT(plan.launch, AllOf(HasSubstr("grid"), HasSubstr("block"), HasSubstr("shared")));
}

TEST(TopKPlanWithoutGpu, FallsBackToSortButNeverSubstitutes) {
    const Shape shape = {4, 1000000};
    EXPECT_EQ(PlanTopK(shape, X_FLOAT, 1, 500000, kSmallCard).algorithm, TopKAlgorithm::Sort);
    EXPECT_THAT([&] { PlanTopK(shape, X_FLOAT, 1, 500000, kSmallCard, {.algorithm = TopKAlgorithm::Heap}); },
                testing::ThrowsMessage<InvalidArgument>(
                    HasSubstr("TopK: k is 500000 but the heap algorithm takes at most ")));
}

}  // namespace
}  // namespace kbest::test
