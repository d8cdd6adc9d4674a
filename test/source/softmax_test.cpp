// Softmax and LogSoftmax against their definitions in double.
#include <kbest/softmax.h>

#include "support/row_operator.h"

namespace kbest::test::softmax_test {
namespace {

using namespace row_operator;
using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr TENSOR_DATA_TYPE kTypes[] = {X_FLOAT, X_FLOAT16, X_BFLOAT16, X_DOUBLE};

// For rows with a finite maximum.
Operator Normalizer(bool isLog) {
    return {[=](const XTensor& x, XTensor& y, int dim, const Context& context) {
                isLog ? LogSoftmax(x, y, dim, {.context = context})
                      : Softmax(x, y, dim, {.context = context});
            },
            [=](const Numbers& row) {
                const double maximum = *std::max_element(row.begin(), row.end());
                double sum = 0;
                for (const double x : row) sum += std::exp(x - maximum);
                const double logSum = std::log(sum);
                std::vector<Expected> results;
                results.reserve(row.size());
                for (const double x : row) {
                    const double log = x - maximum - logSum;
                    const double p = std::exp(log);
                    // Probabilities that would be subnormal may be 0.
                    results.push_back(isLog ? Expected{log, 1 - log}
                                            : Expected{p, p == 0 ? 0 : p * (2 - log / 4) + 1e-31});
                }
                return results;
            }};
}

using SoftmaxTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(SoftmaxTest);

TEST_P(SoftmaxTest, TakesEveryForm) {
    const float log3 = std::log(3.0F);
    const XTensor x = TensorOf({2, 2}, {0, log3, 0, 0}, devID);
    const Numbers byRow = {0.25, 0.75, 0.5, 0.5};
    const Numbers logByColumn = {std::log(0.5), std::log(0.75), std::log(0.5), std::log(0.25)};
    const auto isNear = [](const Numbers& expected) { return Pointwise(DoubleNear(1e-6), expected); };
    EXPECT_THAT(NumbersOf(Softmax(x, -1)), isNear(byRow));
    EXPECT_THAT(NumbersOf(LogSoftmax(x, 0)), isNear(logByColumn));
    XTensor y(&x);
    _Softmax(&x, &y, 1);
    EXPECT_THAT(NumbersOf(y), isNear(byRow));
    _LogSoftmax(&x, &y, 0);
    EXPECT_THAT(NumbersOf(y), isNear(logByColumn));
    SoftmaxMe(y = x, 1);
    EXPECT_THAT(NumbersOf(y), isNear(byRow));
    LogSoftmaxMe(y = x, 0);
    EXPECT_THAT(NumbersOf(y), isNear(logByColumn));
    const XTensor halves = ToTensor(RowOf(X_FLOAT16, {5, 5, 5}), devID);
    EXPECT_THAT(NumbersOf(Softmax(halves, 1, {.outputType = X_FLOAT})), isNear(Numbers(3, 1.0 / 3)));
    EXPECT_EQ(Softmax(MakeTensor({4, 0}, X_FLOAT, devID), 1).GetShape(), (Shape{4, 0}));
}

TEST_P(SoftmaxTest, ANearlyCertainItemKeepsItsSmallLoss) {
    ForEachVectorTarget(devID, [&] {
        for (const std::int64_t n : {3, 1117, 70000}) {
            for (const std::int64_t best : {std::int64_t{0}, n - 1}) {
                std::vector<float> row(n, -18 - std::log(static_cast<float>(n - 1) / 2));
                row[best] = 0;
                EXPECT_NEAR(LogSoftmax(TensorOf({n}, row, devID), 0).Get(best), -3.046e-8, 1e-11) << n;
            }
        }
    });
}

TEST_P(SoftmaxTest, Float64KeepsItsPrecisionAndRange) {
    for (const std::int64_t n : {3, 1117, 70000}) {
        // The others add up to 2 e^-50, far below a double's rounding of 1.
        const double other = 1e6 - 50 - std::log(static_cast<double>(n - 1) / 2);
        std::vector<double> row(n, other);
        row[n / 2] = 1e6;
        const XTensor x = TensorOf({n}, row, devID, X_DOUBLE);
        const double rest = static_cast<double>(n - 1) * std::exp(other - 1e6);
        EXPECT_NEAR(LogSoftmax(x, 0).GetDouble(n / 2) / -rest, 1, 1e-11) << n;
        EXPECT_NEAR(Softmax(x, 0).GetDouble(0) / std::exp(other - 1e6), 1, 1e-13) << n;
    }
    EXPECT_EQ(NumbersOf(Softmax(TensorOf({3}, {-1e300, -1e301, -1e300}, devID, X_DOUBLE), 0)),
              (Numbers{0.5, 0, 0.5}));
}

TEST_P(SoftmaxTest, IsRightAtKernelBoundaries) {
    for (const TENSOR_DATA_TYPE type : kTypes) {
        for (const bool isLog : {false, true}) ExpectRightAtBoundaries(Normalizer(isLog), type, devID);
    }
}

TEST_P(SoftmaxTest, TakesLargeOffsetsAndHasNoFloor) {
    ForEachVectorTarget(devID, [&] {
        for (const double offset : {0.0, 1e4, -1e9, 3e38, -3e38}) {
            for (const std::int64_t n : {5, 1117, 70000}) {
                Rows rows = RandomRows(X_FLOAT, {1, n, 1});
                const Numbers numbers = NumbersOf(rows);
                for (std::int64_t i = 0; i < n; ++i)
                    rows.SetBits(i, Encode(X_FLOAT, offset + 30 * numbers[i]));
                for (const bool isLog : {false, true})
                    EXPECT_TRUE(MatchesReference(Normalizer(isLog), rows, devID)) << offset;
            }
        }
    });
}

TEST_P(SoftmaxTest, MaskedItemsGetNothing) {
    for (const TENSOR_DATA_TYPE type : kTypes) {
        for (const std::int64_t n : {3, 32000, 70000}) {
            XTensor x = MakeTensor({n}, type, devID);
            x.SetDataFixed(-kInf);
            EXPECT_TRUE(NumbersOf(Softmax(x, 0)) == Numbers(n, 0));
            EXPECT_TRUE(NumbersOf(LogSoftmax(x, 0)) == Numbers(n, -kInf));
            SliceView(x, 0, n - 2, n).SetZeroAll();
            Numbers expected(n, 0);
            expected[n - 2] = expected[n - 1] = 0.5;
            EXPECT_TRUE(NumbersOf(Softmax(x, 0)) == expected);
            EXPECT_TRUE(MatchesReference(Normalizer(true), Flatten(x), devID));
        }
    }
}

TEST_P(SoftmaxTest, ANanOrInfinitySpoilsItsOwnRowOnly) {
    ForEachVectorTarget(devID, [&] {
        for (const std::int64_t n : {1, 37, 40000}) {
            for (const double bad : {kNan, kInf}) {
                // Row 0 is sound, row 1 starts badly, and row 2 is masked but for its bad end.
                XTensor x = ToTensor(RandomRows(n == 37 ? X_FLOAT16 : X_FLOAT, {3, n, 1}), devID);
                SelectView(x, 0, 2).SetDataFixed(-kInf);
                x.SetDouble(bad, n);
                x.SetDouble(bad, 3 * n - 1);
                for (const bool isLog : {false, true}) {
                    const Numbers y = NumbersOf(Apply(Normalizer(isLog), x, 1));
                    EXPECT_TRUE(
                        std::all_of(y.begin(), y.begin() + n, [](double p) { return std::isfinite(p); }));
                    EXPECT_TRUE(std::all_of(y.begin() + n, y.end(), [](double p) { return std::isnan(p); }))
                        << n << " " << bad;
                }
            }
        }
    });
}

TEST_P(SoftmaxTest, TheErrorStaysSmallOnALongRow) {
    constexpr std::int64_t kLength = (1 << 24) + 5;
    XTensor x = MakeTensor({kLength}, X_FLOAT, devID);
    x.SetDataFixed(-1);
    x.Set(0, 0);
    SoftmaxMe(x, 0);
    const double sum = 1 + (kLength - 1) * std::exp(-1.0);
    EXPECT_NEAR(x.Get(0) * sum, 1, 2e-6);
    EXPECT_NEAR(x.Get(kLength - 1) * sum, std::exp(-1.0), 1e-6);
}

TEST_P(SoftmaxTest, LayoutChangesNoBit) {
    ExpectSameBitsInEveryLayout(Normalizer(false), X_FLOAT, devID);
    for (const TENSOR_DATA_TYPE type : kTypes) ExpectSameBitsInEveryLayout(Normalizer(true), type, devID);
}

TEST_P(SoftmaxTest, TheBatchChangesNoBit) { ExpectSameBitsInEveryBatch(Normalizer(false), devID); }

TEST_P(SoftmaxTest, StaysInItsScratch) { ExpectToStayInItsScratch(Normalizer(true), devID); }

TEST_P(SoftmaxTest, RejectsAWrongCall) {
    XTensor x = TensorOf({4}, {1, 2, 3, 4}, devID);
    EXPECT_THAT(ErrorOf([&] { Softmax(x, -2); }), HasSubstr("Softmax: dim"));
    EXPECT_THAT(ErrorOf([&] { _LogSoftmax(nullptr, &x, 0); }), HasSubstr("LogSoftmax: the input"));
    EXPECT_THAT(ErrorOf([&] { Softmax(MakeTensor({4}, X_INT, devID), 0); }), HasSubstr("int32"));
    EXPECT_THAT(ErrorOf([&] { Softmax(MakeTensor({4}, X_UINT8, devID), 0); }), HasSubstr("uint8"));
    EXPECT_THAT(ErrorOf([&] { Softmax(x, 0, {.outputType = X_FLOAT16}); }), HasSubstr("must be float32"));
    EXPECT_THAT(ErrorOf([&] { Softmax(x, SliceView(x, 0, 3, -1, -1), 0); }), HasSubstr("overlap"));
    EXPECT_EQ(NumbersOf(x), (Numbers{1, 2, 3, 4}));
}

TEST(SoftmaxGraphTest, Replays) {
    KBEST_NEED_GPU();
    ExpectToReplayInAGraph(Normalizer(true));
}

}  // namespace
}  // namespace kbest::test::softmax_test
