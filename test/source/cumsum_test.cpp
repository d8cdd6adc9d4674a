// CumSum against running sums in double.
#include <kbest/cumsum.h>

#include "support/row_operator.h"

namespace kbest::test::cumsum_test {
namespace {

using namespace row_operator;
using testing::HasSubstr;

Operator Scan(bool isExclusive) {
    return {[=](const XTensor& a, XTensor& b, int dim, const Context& context) {
                CumSum(a, b, dim, {.isExclusive = isExclusive, .context = context});
            },
            [=](const Numbers& row) {
                std::vector<Expected> sums;
                sums.reserve(row.size());
                Expected sum{0, 0};
                for (const double x : row) {
                    const Expected next{sum.value + x, sum.scale + std::abs(x)};
                    sums.push_back(isExclusive ? sum : next);
                    sum = next;
                }
                return sums;
            }};
}

using CumSumTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(CumSumTest);

TEST_P(CumSumTest, TakesEveryForm) {
    XTensor a = TensorOf({2, 3}, {1, 2, 3, 4, 5, 6}, devID);
    EXPECT_EQ(NumbersOf(CumSum(a, -1)), (Numbers{1, 3, 6, 4, 9, 15}));
    EXPECT_EQ(NumbersOf(CumSum(a, 1, {.isExclusive = true})), (Numbers{0, 1, 3, 0, 4, 9}));
    XTensor b(&a);
    _CumSum(&a, &b, 0);
    EXPECT_EQ(NumbersOf(b), (Numbers{1, 2, 3, 5, 7, 9}));
    CumSumMe(SliceView(a, 1, 2, -1, -1), 1);
    EXPECT_EQ(NumbersOf(a), (Numbers{6, 5, 3, 15, 11, 6}));
    EXPECT_EQ(CumSum(MakeTensor({4, 0}, X_FLOAT, devID), 1).GetShape(), (Shape{4, 0}));
    EXPECT_EQ(CumSum(MakeTensor({0, 4}, X_FLOAT, devID), 1).GetShape(), (Shape{0, 4}));
}

TEST_P(CumSumTest, IsRightAtKernelBoundaries) {
    for (const TENSOR_DATA_TYPE type : kSummedTypes) ExpectRightAtBoundaries(Scan(false), type, devID);
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_INT}) ExpectRightAtBoundaries(Scan(true), type, devID);
}

TEST_P(CumSumTest, IsRightOnEveryInstructionSet) {
    ForEachVectorTarget(devID, [&] {
        for (const TENSOR_DATA_TYPE type : kSummedTypes) {
            for (const bool isExclusive : {false, true})
                EXPECT_TRUE(MatchesReference(Scan(isExclusive), RandomRows(type, {2, 1117, 1}), devID));
        }
    });
}

TEST_P(CumSumTest, ANanOrInfinityReachesOnlyLaterSums) {
    for (const std::int64_t place : {0, 31, 32, 9000, 39999}) {
        for (const std::uint64_t bits : {0x7FC00000U, 0xFF800000U}) {
            Rows rows = RandomRows(X_FLOAT, {1, 40000, 1});
            rows.SetBits(place, bits);
            for (const bool isExclusive : {false, true})
                EXPECT_TRUE(MatchesReference(Scan(isExclusive), rows, devID));
        }
    }
}

TEST_P(CumSumTest, IntegersWrapInTheOutputsType) {
    const XTensor bytes = TensorOf({3}, {100, 100, -128}, devID, X_INT8);
    EXPECT_EQ(CumSum(bytes, 0).ToVector<std::int64_t>(), (std::vector<std::int64_t>{100, 200, 72}));
    EXPECT_EQ(NumbersOf(CumSum(bytes, 0, {.outputType = X_INT8})), (Numbers{100, -56, 72}));
    EXPECT_EQ(
        CumSum(TensorOf<std::int64_t>({3}, {INT64_MAX, 1, -2}, devID, X_INT64), 0).ToVector<std::int64_t>(),
        (std::vector<std::int64_t>{INT64_MAX, INT64_MIN, INT64_MAX - 1}));
}

TEST_P(CumSumTest, HalvesAreSummedInFloat) {
    XTensor ones = MakeTensor({70000}, X_BFLOAT16, devID);
    ones.SetDataFixed(1);
    EXPECT_EQ(CumSum(ones, 0).Get(65535), 65536);
    EXPECT_EQ(CumSum(ones, 0, {.outputType = X_FLOAT}).Get(69998), 69999);
}

// Added one by one in float, these would end 15% too high.
TEST_P(CumSumTest, TheErrorStaysSmallOnALongRow) {
    constexpr std::int64_t kLength = (1 << 24) + 5;
    XTensor a = MakeTensor({kLength}, X_FLOAT, devID);
    a.SetDataFixed(0.1F);
    CumSumMe(a, 0);
    const std::vector<float> sums = a.ToVector<float>();
    double worst = 0;
    for (std::int64_t i = 0; i < kLength; ++i)
        worst = std::max(worst, std::abs(sums[i] / (0.1F * static_cast<double>(i + 1)) - 1));
    EXPECT_LT(worst, 2e-6);
}

// On a GPU the sums of these columns' pieces are themselves scanned in pieces.
TEST_P(CumSumTest, ScansVeryLongColumns) {
    constexpr std::int64_t kLength = (1 << 21) + 200;
    constexpr std::int64_t kColumns = 17;
    XTensor a = MakeTensor({kLength, kColumns}, X_INT8, devID);
    a.SetDataFixed(3);
    CumSumMe(a, 0);
    const auto sums = SelectView(a, 1, kColumns - 1).ToVector<std::int8_t>();
    std::int64_t wrong = 0;
    for (std::int64_t i = 0; i < kLength; ++i)
        wrong += sums[i] != static_cast<std::int8_t>(3 * (i + 1)) ? 1 : 0;
    EXPECT_EQ(wrong, 0);
}

TEST_P(CumSumTest, RepeatsItsBits) {
    std::vector<float> x(1000000);
    for (std::size_t i = 0; i < x.size(); ++i)
        x[i] = static_cast<float>(std::fmod(0.618034 * static_cast<double>(i), 1));
    const XTensor a = TensorOf({std::ssize(x)}, x, devID);
    const std::vector<float> first = CumSum(a, 0).ToVector<float>();
    for (int run = 1; run < 100; ++run) ASSERT_TRUE(CumSum(a, 0).ToVector<float>() == first);
}

TEST_P(CumSumTest, LayoutChangesNoBit) {
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_FLOAT16, X_DOUBLE, X_INT8})
        ExpectSameBitsInEveryLayout(Scan(type == X_DOUBLE), type, devID);
}

TEST_P(CumSumTest, TheBatchChangesNoBit) { ExpectSameBitsInEveryBatch(Scan(false), devID); }

TEST_P(CumSumTest, StaysInItsScratch) { ExpectToStayInItsScratch(Scan(false), devID); }

TEST_P(CumSumTest, RejectsAWrongCall) {
    XTensor a = TensorOf({4}, {1, 2, 3, 4}, devID, X_INT);
    EXPECT_THAT(ErrorOf([&] { CumSum(a, 1); }), HasSubstr("CumSum: dim"));
    EXPECT_THAT(ErrorOf([&] { _CumSum(&a, nullptr, 0); }), HasSubstr("CumSum: the output"));
    EXPECT_THAT(ErrorOf([&] { CumSum(a, MakeTensor({5}, X_INT, devID), 0); }), HasSubstr("shape [5]"));
    EXPECT_EQ(ErrorOf([&] { CumSum(a, 0, {.outputType = X_INT8}); }),
              "CumSum: the output is int8 but with an input of int32 it must be int64 or int32");
    EXPECT_THAT(ErrorOf([&] { CumSum(SliceView(a, 0, 0, 3), SliceView(a, 0, 1, 4), 0); }),
                HasSubstr("overlap"));
    EXPECT_THAT(ErrorOf([&] { CumSum(SliceView(a, 0, 0, 2), WrapTensor(a.data, {2}, X_INT64, devID), 0); }),
                HasSubstr("overlap"));
    EXPECT_EQ(NumbersOf(a), (Numbers{1, 2, 3, 4}));
}

TEST(CumSumGraphTest, Replays) {
    KBEST_NEED_GPU();
    ExpectToReplayInAGraph(Scan(false));
}

}  // namespace
}  // namespace kbest::test::cumsum_test
