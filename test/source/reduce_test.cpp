// Sums against sums in double, and maxima against a stable sort.
#include <kbest/reduce.h>
#include <kbest/scratch_layout.h>

#include <limits>
#include <numbers>

#include "core/math/integer.h"
#include "fold/cuda/tiling.h"
#include "support/row_operator.h"

namespace kbest::test::reduce_test {
namespace {

using namespace row_operator;
using testing::HasSubstr;

Expected SumOfTerms(const Numbers& row, const std::function<double(double)>& term) {
    double sum = 0;
    double lost = 0;  // Kahan's correction, as a plain sum errs more than a float64 result may
    double scale = 0;
    for (const double x : row) {
        const double next = term(x) - lost;
        lost = (sum + next - sum) - next;
        sum += next;
        scale += std::abs(next);
    }
    return {sum, scale};
}

Operator Sum() {
    return {[](const XTensor& a, XTensor& b, int dim, const Context& context) {
                ReduceSum(a, b, dim, {.context = context});
            },
            [](const Numbers& row) { return std::vector{SumOfTerms(row, [](double x) { return x; })}; }};
}

Operator Mean() {
    return {[](const XTensor& a, XTensor& b, int dim, const Context& context) {
                ReduceMean(a, b, dim, {.context = context});
            },
            [](const Numbers& row) {
                return std::vector{
                    SumOfTerms(row, [&](double x) { return x / static_cast<double>(row.size()); })};
            }};
}

// Each row is shifted by its own first item, through a view.
Operator ShiftedSum(double power, bool isExp) {
    return {
        [=](const XTensor& a, XTensor& b, int dim, const Context& context) {
            const XTensor shift = SelectView(a, dim, 0);
            const auto type = a.dataType == X_DOUBLE ? X_DOUBLE : X_FLOAT;
            ReduceSum(
                a, b, dim,
                {.shift = &shift, .power = power, .isExp = isExp, .outputType = type, .context = context});
        },
        [=](const Numbers& row) {
            return std::vector{SumOfTerms(row, [&](double x) {
                const double raised = std::pow(x - row[0], power);
                return isExp ? std::exp(raised) : raised;
            })};
        }};
}

// These two have no reference but HoldsTheBest.
Operator Position() {
    return {[](const XTensor& a, XTensor& b, int dim, const Context& context) {
                ArgMax(a, b, dim, {.context = context});
            },
            {}};
}
Operator Least() {
    return {[](const XTensor& a, XTensor& b, int dim, const Context& context) {
                ReduceMin(a, b, dim, {.context = context});
            },
            {}};
}

testing::AssertionResult HoldsTheBest(const Rows& rows, int devID) {
    const XTensor a = ToTensor(rows, devID);
    for (const bool largest : {true, false}) {
        const XTensor values =
            largest ? ReduceMax(a, 1, {.keepDim = true}) : ReduceMin(a, 1, {.keepDim = true});
        const XTensor index =
            ArgMax(a, 1, {.largest = largest, .indexType = largest ? X_INT : X_INT64, .keepDim = true});
        if (auto holds = HoldsSelection(ReferenceTopK(rows, 1, largest), values, &index, 1); !holds)
            return holds << " in " << DataTypeName(a.dataType) << " " << a.ShapeString() << ", largest "
                         << largest;
    }
    return testing::AssertionSuccess();
}

using ReduceTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(ReduceTest);

TEST_P(ReduceTest, TakesEveryFormOfSum) {
    const XTensor a = TensorOf({2, 3}, {1, 2, 3, 4, 5, 9}, devID);
    const XTensor shift = TensorOf({2}, {2, 6}, devID);
    EXPECT_EQ(NumbersOf(ReduceSum(a, 0)), (Numbers{5, 7, 12}));
    EXPECT_EQ(NumbersOf(ReduceSum(a, -1, {})), (Numbers{6, 18}));
    EXPECT_EQ(NumbersOf(ReduceSum(a, 1, 2.0F)), (Numbers{14, 122}));
    EXPECT_EQ(NumbersOf(ReduceSum(a, 1, shift)), (Numbers{0, 0}));
    EXPECT_EQ(NumbersOf(ReduceSum(a, 1, shift, 2.0F, false)), (Numbers{2, 14}));
    EXPECT_EQ(NumbersOf(ReduceSumSquared(a, 1, shift)), (Numbers{2, 14}));
    EXPECT_FLOAT_EQ(ReduceVariance(a, 1, shift, false).Get(1), 14.0F / 3);
    EXPECT_FLOAT_EQ(ReduceVariance(a, 1, shift, true).Get(1), 2 * std::sqrt(std::numbers::pi_v<float> / 2));
    EXPECT_EQ(NumbersOf(ReduceMean(a, 1)), (Numbers{2, 6}));
    EXPECT_EQ(ReduceSumAllValue(a), 24);
    EXPECT_EQ(ReduceSumAllValue(SliceView(a, 1, 1, 3)), 19);
    EXPECT_EQ(ReduceSumAllValue(ArgMax(a, 1)), 4);

    XTensor b;
    ReduceSum(a, b, 1, shift, 2);
    EXPECT_EQ(NumbersOf(b), (Numbers{2, 14}));
    ReduceSum(a, b, 1, 1.0F, true);
    EXPECT_FLOAT_EQ(b.Get(0), std::exp(1.0F) + std::exp(2.0F) + std::exp(3.0F));
    _ReduceSum(&a, &b, 1);
    EXPECT_EQ(NumbersOf(b), (Numbers{6, 18}));
    _ReduceSum(&a, &b, 1, &shift, 2.0F);
    EXPECT_EQ(NumbersOf(b), (Numbers{2, 14}));
}

TEST_P(ReduceTest, RemovesOrKeepsTheAxis) {
    const XTensor a = TensorOf({2, 3}, {1, 7, 3, 4, 5, 9}, devID);
    EXPECT_EQ(ReduceMax(a, 0).GetShape(), Shape{3});
    EXPECT_EQ(ReduceMean(a, 0, {.keepDim = true}).GetShape(), (Shape{1, 3}));
    EXPECT_EQ(ReduceMin(ReduceMax(a, 0), 0).Get0D(), 4);
    EXPECT_EQ(ArgMax(a, 1).ToVector<int>(), (std::vector{1, 2}));
}

TEST_P(ReduceTest, TakesEmptyTensors) {
    const XTensor a = MakeTensor({2, 0}, X_FLOAT, devID);
    EXPECT_EQ(NumbersOf(ReduceSum(a, 1)), (Numbers{0, 0}));
    EXPECT_TRUE(std::isnan(ReduceMean(a, 1).Get(1)));
    EXPECT_EQ(ReduceMax(a, 0).GetShape(), Shape{0});
    EXPECT_EQ(ReduceSumAllValue(a), 0);
}

TEST_P(ReduceTest, SumsAreRightAtKernelBoundaries) {
    for (const TENSOR_DATA_TYPE type : kSummedTypes) ExpectRightAtBoundaries(Sum(), type, devID);
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_INT8}) ExpectRightAtBoundaries(Mean(), type, devID);
}

TEST_P(ReduceTest, ShiftsRaisesAndExponentiates) {
    const std::pair<double, bool> settings[] = {{1, false}, {2, false}, {3, false},
                                                {0, false}, {1, true},  {0, true}};
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_FLOAT16, X_DOUBLE}) {
        for (const Size size : {Size{50, 6, 3}, Size{40, 37, 1}, Size{2, 300, 35}, Size{2, 33001, 1}}) {
            const Rows rows = RandomRows(type, size);
            for (const auto& [power, isExp] : settings)
                EXPECT_TRUE(MatchesReference(ShiftedSum(power, isExp), rows, devID)) << power << " " << isExp;
        }
    }
}

TEST_P(ReduceTest, IntegersWrapInTheOutputsType) {
    const XTensor ints = TensorOf({2}, {INT32_MAX, 1}, devID, X_INT);
    EXPECT_EQ(ReduceSum(ints, 0).GetInt64(0), std::int64_t{1} << 31);
    EXPECT_EQ(ReduceSum(ints, 0, {.outputType = X_INT}).GetInt(0), INT32_MIN);
    const XTensor longs = TensorOf<std::int64_t>({2}, {INT64_MAX, INT64_MAX}, devID, X_INT64);
    EXPECT_EQ(ReduceSum(longs, 0).GetInt64(0), -2);
    EXPECT_EQ(ReduceMean(longs, 0).GetDouble(0), 0x1p63);
}

TEST_P(ReduceTest, AMeanOfHalvesDoesNotOverflow) {
    XTensor a = MakeTensor({3000}, X_FLOAT16, devID);
    a.SetDataFixed(1000);
    EXPECT_EQ(ReduceMean(a, 0).Get0D(), 1000);
    EXPECT_EQ(ReduceSum(a, 0).Get0D(), kInf);
    EXPECT_EQ(ReduceSum(a, 0, {.outputType = X_FLOAT}).Get0D(), 3e6);
}

TEST_P(ReduceTest, TakesALongRowWithASmallError) {
    constexpr std::int64_t kLength = (1 << 25) + (1 << 20) + 5;
    XTensor a = MakeTensor({kLength}, X_FLOAT, devID);
    a.SetDataFixed(0.1F);
    EXPECT_NEAR(ReduceSum(a, 0).Get0D() / (0.1F * static_cast<double>(kLength)), 1, 5e-7);
    a.Set(1, kLength - 2);
    EXPECT_EQ(ArgMax(a, 0).Get0DInt(), kLength - 2);
}

TEST_P(ReduceTest, MaximaAreRightAtKernelBoundaries) {
    for (const Size size : BoundarySizes()) {
        for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_INT})
            ASSERT_TRUE(HoldsTheBest(RandomRows(type, size), devID));
    }
}

TEST_P(ReduceTest, MaximaFollowTopKsOrder) {
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        for (const DataKind kind : kAllDataKinds) {
            SCOPED_TRACE(DataKindName(kind));
            const Rows rows = MakeRows(type, 3, 531, 1, kind, 1);
            ForEachVectorTarget(devID, [&] { EXPECT_TRUE(HoldsTheBest(rows, devID)); });
            EXPECT_TRUE(HoldsTheBest(MakeRows(type, 20, 5, 1, kind, 1), devID));
            if (type == X_FLOAT) {
                EXPECT_TRUE(HoldsTheBest(MakeRows(type, 1, 33001, 2, kind, 1), devID));
            }
        }
    }
}

TEST_P(ReduceTest, SumsRefuseTheTypesThatOnlyMaximaTake) {
    for (const TENSOR_DATA_TYPE type : {X_UINT8, X_INT16, X_UINT16, X_UINT32, X_UINT64, X_BOOL}) {
        const XTensor a = MakeTensor({4}, type, devID);
        ExpectInvalid([&] { ReduceSum(a, 0); }, MakeMessage("ReduceSum: the input is ", DataTypeName(type)),
                      "int64");
        ExpectInvalid([&] { ReduceMean(a, 0); },
                      MakeMessage("ReduceMean: the input is ", DataTypeName(type)));
    }
}

TEST_P(ReduceTest, PaddingNeverWins) {
    for (const double value : {kNan, kInf, -kInf}) {
        for (const std::int64_t n : {1, 45, 33001}) {
            XTensor a = MakeTensor({n}, X_FLOAT, devID);
            a.SetDataFixed(value);
            EXPECT_TRUE(HoldsTheBest(Flatten(a), devID));
            a.SetDouble(kInf, n - 1);
            EXPECT_TRUE(HoldsTheBest(Flatten(a), devID));
        }
    }
}

TEST_P(ReduceTest, SumsAreRightOnEveryInstructionSet) {
    ForEachVectorTarget(devID, [&] {
        for (const TENSOR_DATA_TYPE type : kSummedTypes)
            EXPECT_TRUE(MatchesReference(Sum(), RandomRows(type, {2, 1117, 1}), devID));
    });
}

TEST_P(ReduceTest, LayoutChangesNoBit) {
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_DOUBLE, X_INT8})
        ExpectSameBitsInEveryLayout(Sum(), type, devID);
    ExpectSameBitsInEveryLayout(ShiftedSum(2, false), X_FLOAT16, devID);
    ExpectSameBitsInEveryLayout(Position(), X_INT, devID);
    ExpectSameBitsInEveryLayout(Least(), X_BFLOAT16, devID);
}

// The CPU reads rows that lie side by side, and small contiguous ones, with kernels of their own.
TEST_P(ReduceTest, ColumnsGetTheBitsOfContiguousRows) {
    const auto expectSame = [&](const Operator& op, const Rows& rows) {
        const XTensor columns = ToTensor(rows, devID);
        const XTensor contiguous = CopyToDevice(TransposeView(columns, 1, 2), devID);
        ASSERT_TRUE(contiguous.IsContiguous());
        EXPECT_TRUE(HaveSameBits(Apply(op, columns, 1), Apply(op, contiguous, 2)));
    };
    for (const Size size : {Size{2, 5, 40}, Size{9, 7, 5}, Size{1, 16, 531}, Size{3, 17, 16}, Size{2, 45, 3},
                            Size{2, 63, 21}, Size{37, 9, 7}, Size{50, 33, 2}, Size{19, 128, 5},
                            Size{17, 514, 3}, Size{2, 65, 19}, Size{1, 531, 517}, Size{2, 33'100, 4}}) {
        SCOPED_TRACE(MakeMessage(size.outer, " x ", size.n, " x ", size.inner));
        ForEachVectorTarget(devID, [&] {
            for (const TENSOR_DATA_TYPE type : kSummedTypes) {
                for (const Operator& op : {Sum(), Mean(), Position(), Least()})
                    expectSame(op, RandomRows(type, size));
            }
            Rows zeros(X_FLOAT, size.outer, size.n, size.inner);
            for (std::int64_t i = 0; i < zeros.Count() * zeros.n; ++i)
                zeros.SetBits(i, Encode(X_FLOAT, -0.0));
            expectSame(Sum(), zeros);
        });
        for (const DataKind kind : kAllDataKinds) {
            SCOPED_TRACE(DataKindName(kind));
            EXPECT_TRUE(HoldsTheBest(MakeRows(X_FLOAT, size.outer, size.n, size.inner, kind, 1), devID));
        }
    }
}

// A GPU reads long contiguous rows of 16-bit items with a kernel of their own. An odd length gives the rows
// every alignment.
TEST_P(ReduceTest, NarrowRowsGetTheBitsOfColumns) {
    for (const TENSOR_DATA_TYPE type : {X_FLOAT16, X_BFLOAT16}) {
        for (const Size size : {Size{1, 1501, 9}, Size{1, 2041, 9}, Size{1, 2048, 2}, Size{1, 2049, 9},
                                Size{1, 4099, 150}, Size{1, 16'391, 140}, Size{1, 70'001, 9}}) {
            SCOPED_TRACE(MakeMessage(DataTypeName(type), " ", size.n, " x ", size.inner));
            const XTensor columns = ToTensor(RandomRows(type, size), devID);
            const XTensor contiguous = CopyToDevice(TransposeView(columns, 1, 2), devID);
            for (const Operator& op : {Sum(), Position(), Least()})
                EXPECT_TRUE(HaveSameBits(Apply(op, columns, 1), Apply(op, contiguous, 2)));
        }
        for (const DataKind kind : kAllDataKinds)
            EXPECT_TRUE(HoldsTheBest(MakeRows(type, 9, 4099, 1, kind, 1), devID)) << DataKindName(kind);
    }
}

// A maximum that needs no index has faster kernels. One odd row among ordinary ones must not slip through.
TEST_P(ReduceTest, OneRowOfSpecialValuesKeepsItsBits) {
    constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
    const std::pair<double, double> specials[] = {{kNan, 1},    {1, -kNan},    {-kNan, kNan},
                                                  {kNan, kInf}, {-kInf, kNan}, {-0.0, 0.0},
                                                  {0.0, -0.0},  {kInf, kInf},  {-kInf, -kInf}};
    ForEachVectorTarget(devID, [&] {
        for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_FLOAT16, X_DOUBLE}) {
            for (const Size size : {Size{30, 3, 1}, Size{30, 33, 1}, Size{3, 1100, 1}, Size{1, 8, 70},
                                    Size{1, 300, 3}, Size{40, 20, 9}}) {
                for (const auto& [most, last] : specials) {
                    Rows rows = RandomRows(type, size);
                    for (std::int64_t i = 0; i < size.n; ++i)
                        rows.SetBits(i * size.inner, Encode(type, i + 1 < size.n ? most : last));
                    EXPECT_TRUE(HoldsTheBest(rows, devID)) << most << ", " << last;
                }
            }
        }
    });
}

TEST_P(ReduceTest, TheBatchChangesNoBit) {
    for (const Operator& op : {Sum(), Position()}) ExpectSameBitsInEveryBatch(op, devID);
}

TEST_P(ReduceTest, StaysInItsScratch) {
    for (const Operator& op : {Sum(), Position()}) ExpectToStayInItsScratch(op, devID);
}

TEST_P(ReduceTest, RejectsAWrongCall) {
    XTensor a = TensorOf({2, 2}, {1, 2, 3, 4}, devID);
    const XTensor ints = TensorOf({2}, {1, 2}, devID, X_INT);
    XTensor b;
    EXPECT_THAT(ErrorOf([&] { ReduceSum(a, b, 2); }), HasSubstr("ReduceSum: dim"));
    EXPECT_THAT(ErrorOf([&] { ReduceSum(a, b, 0, ints); }), HasSubstr("the shift is int32"));
    EXPECT_THAT(ErrorOf([&] { ReduceVariance(a, b, 0, a); }),
                HasSubstr("ReduceVariance: the mean has shape [2, 2]"));
    EXPECT_THAT(ErrorOf([&] { ReduceSum(ints, b, 0, 2); }), HasSubstr("needs a float type"));
    EXPECT_THAT(ErrorOf([&] { ReduceMean(ints, b, 0, {.outputType = X_INT}); }),
                HasSubstr("must be float64"));
    EXPECT_THAT(ErrorOf([&] { ArgMax(a, b, 0, {.indexType = X_FLOAT}); }),
                HasSubstr("must be int32 or int64"));
    EXPECT_THAT(ErrorOf([&] { ReduceMax(a, SelectView(a, 0, 0), 0); }), HasSubstr("overlap"));
    EXPECT_THAT(ErrorOf([&] { ReduceMax(a, MakeTensor({3}, X_FLOAT, devID), 0); }), HasSubstr("shape [3]"));
    EXPECT_EQ(ErrorOf([&] {
                  ReduceMin(MakeTensor({2, 0}, X_FLOAT, devID), b, 1);
              }),
              "ReduceMin: dim 1 of shape [2, 0] has 0 items but needs at least 1");
    EXPECT_THAT(
        ErrorOf([&] { ArgMax(WrapStrided(a.data, {std::int64_t{1} << 31}, {0}, X_FLOAT, devID), b, 0); }),
        HasSubstr("the limit is 2147483647"));
    EXPECT_EQ(b.order, -1);
    EXPECT_EQ(NumbersOf(a), (Numbers{1, 2, 3, 4}));
}

TEST(ReduceGraphTest, Replays) {
    KBEST_NEED_GPU();
    for (const Operator& op : {Sum(), Position()}) ExpectToReplayInAGraph(op);
}

TEST(ReduceArrayTest, TakesHostArrays) {
    const std::vector<int> counts = {INT32_MAX, 5, -2};
    EXPECT_EQ(ReduceSum(counts), std::int64_t{INT32_MAX} + 3);
    EXPECT_EQ(ReduceMin(counts), -2);
    const float scores[] = {0.5F, 4, 2};
    EXPECT_EQ(ReduceMax(scores), 4);
    EXPECT_EQ(ReduceSum(scores, 2), 4.5);
    EXPECT_EQ(ReduceSum(std::vector{ToBFloat16(256), ToBFloat16(1)}), 257);
    EXPECT_EQ(ReduceSum(std::vector<double>{}), 0);
    EXPECT_THROW(ReduceMax(std::vector<double>{}), InvalidArgument);
}

// Whether the tiling covers its rows with nodes of the tree, and fits the card.
bool IsSound(const fold::cuda::Tiling& tiling, const DeviceLimits& limits) {
    const std::int64_t pieceItems = std::int64_t{1} << (tiling.rowThreadBits + tiling.runBits);
    return tiling.pieces == math::CeilDiv(tiling.n, pieceItems) &&
           tiling.groups << tiling.rowBits >= tiling.rows && tiling.Threads() <= 1024 &&
           tiling.SharedBytes() <= limits.sharedBytesPerBlock;
}

TEST(ReducePlanTest, FitsEveryCard) {
    std::minstd_rand random(1);
    const auto upToBits = [&](unsigned bits) {
        return static_cast<std::int64_t>(1 + random() % (1U << random() % bits));
    };
    for (const std::size_t sharedKib : {48, 64, 99, 163, 227}) {
        for (int trial = 0; trial < 2000; ++trial) {
            const DeviceLimits limits{.multiprocessors = static_cast<int>(upToBits(9)),
                                      .sharedBytesPerBlock = sharedKib * 1024};
            const std::int64_t inner = trial % 2 == 0 ? 1 : upToBits(8);
            const std::int64_t n = upToBits(26);
            const core::Table view{nullptr, kSummedTypes[trial % 7], upToBits(8), inner,
                                   n,       {n * inner, inner, 1}};
            const fold::cuda::Tiling fold = fold::cuda::PlanFold(view, limits);
            ASSERT_TRUE(IsSound(fold::cuda::PlanMap(view, limits), limits)) << trial;
            ASSERT_TRUE(IsSound(fold, limits) && IsSound(fold::cuda::PlanMerge(fold, limits), limits))
                << trial;
            detail::ScratchLayout states;
            for (auto pass = fold; pass.pieces > 1; pass = fold::cuda::PlanMerge(pass, limits))
                states.Add(pass.rows * pass.pieces * 16);
            ASSERT_LE(states.Bytes(), static_cast<std::size_t>(view.RowCount() * n / 2 + 1024)) << trial;
        }
    }
}

}  // namespace
}  // namespace kbest::test::reduce_test
