
#include <kbest/kbest.h>

#include <utility>

#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/views.h"

namespace kbest::test::sum_dim_test {

using SumDimTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(SumDimTest);

Numbers Reference(Numbers a, const Sizes& sizes, const Numbers& b, std::size_t dim, double beta) {
    const std::int64_t inner = CountOf(sizes, dim + 1, sizes.size());
    for (std::size_t i = 0; i < a.size(); ++i) a[i] += beta * b[i / inner % b.size()];
    return a;
}

TEST_P(SumDimTest, TakesNiuTensorsForms) {
    XTensor a = TensorOf({2, 2}, {1, 2, 3, 4}, devID);
    const XTensor b = TensorOf({1, 2}, {10, 20}, devID);
    EXPECT_TRUE(Holds(SumDim(a, b, 1, {}), {11, 22, 13, 24}));
    EXPECT_TRUE(Holds(SumDim(a, b, 0, 0.5F), {6, 7, 13, 14}));
    EXPECT_TRUE(Holds(SumDim(a, b, 1, false), {11, 22, 13, 24}));
    EXPECT_TRUE(Holds(SumDim(a, b, 1, false, 2), {21, 42, 23, 44}));
    EXPECT_TRUE(Holds(SumDim(a, b, 1, 0), {11, 22, 13, 24}));
    XTensor c;
    SumDim(a, b, c, -1, -1);
    EXPECT_TRUE(Holds(c, {-9, -18, -7, -16}));
    _SumDim(&a, &b, 0);
    _SumDim(&a, &b, 1, 2);
    EXPECT_TRUE(Holds(a, {31, 52, 43, 64}));
    _SumDim(&a, &b, 0, -0.5F);
    EXPECT_TRUE(Holds(a, {26, 47, 33, 54}));
}

TEST_P(SumDimTest, InPlaceOverwritesTheInputAndSharesItsMemory) {
    XTensor a = TensorOf({2, 2}, {1, 2, 3, 4}, devID);
    const XTensor b = TensorOf({2}, {10, 20}, devID);
    const void* const memory = a.data;
    SumDim(a, b, 1, /*inPlace=*/true);
    EXPECT_TRUE(Holds(a, {11, 22, 13, 24}));
    SumDim(TransposeView(a, 0, 1), b, 1, /*inPlace=*/1, 2);
    EXPECT_TRUE(Holds(a, {31, 42, 53, 64}));
    a = SumDim(a, b, 1, true, -1);
    EXPECT_EQ(a.data, memory);

    XTensor sum = SumDim(std::as_const(a), b, 1, true);
    EXPECT_TRUE(Holds(a, {31, 42, 53, 64}));
    a = XTensor();
    EXPECT_EQ(sum.MutableData<float>(), memory);
    EXPECT_TRUE(Holds(sum, {31, 42, 53, 64}));
}

TEST_P(SumDimTest, MatchesTheReferenceOnRandomViews) {
    std::mt19937_64 random(1);
    for (int round = 0; round < 320; ++round) {
        SCOPED_TRACE(round);
        const TENSOR_DATA_TYPE type = kRealTypes[round % 4];
        const Sizes sizes =
            round < 16 ? Sizes{15, 4504} : RandomSizes(1 + random() % 3, {1, 3, 8, 24, 35}, random);
        const std::size_t dim = random() % sizes.size();
        RandomView a(sizes, type, devID, random);
        RandomView b({sizes[dim]}, type, devID, random);
        RandomView other(sizes, type, devID, random);
        RandomView& c = round % 3 == 0 ? a : other;
        const Numbers bias = FillRandomly(b.view, -200, 200, random);
        const double beta = round % 5 == 0 ? 1 : -0.375;
        const Numbers expected = Reference(FillRandomly(a.view, -200, 200, random), sizes, bias, dim, beta);
        SumDim(a.view, b.view, c.view, static_cast<int>(dim), beta);
        ASSERT_TRUE(Holds(c.view, expected));
        ASSERT_TRUE(c.GapsAreIntact());
    }
}

TEST_P(SumDimTest, MasksWithInfinityAndIgnoresTheVectorAtBetaZero) {
    const double infinity = std::numeric_limits<double>::infinity();
    for (const TENSOR_DATA_TYPE type : kRealTypes) {
        const XTensor a = TensorOf({2}, {1, 2}, devID, type);
        const XTensor b = TensorOf({2}, {-infinity, 1}, devID, type);
        EXPECT_EQ(NumbersOf(SumDim(a, b, 0)), (Numbers{-infinity, 3}));
        EXPECT_TRUE(Holds(SumDim(a, b, 0, 0.0), {1, 2}));
    }
    EXPECT_EQ(SumDim(MakeTensor({3, 0}, X_FLOAT, devID), MakeTensor({0}, X_FLOAT, devID), 1).GetShape(),
              (Shape{3, 0}));
}

TEST_P(SumDimTest, RefusesWrongCalls) {
    XTensor a = MakeTensor({4, 4}, X_FLOAT, devID);
    const XTensor b = MakeTensor({4}, X_FLOAT, devID);
    const XTensor square = MakeTensor({2, 2}, X_FLOAT, devID);
    const XTensor ints = MakeTensor({4}, X_INT, devID);
    ExpectError([&] { _SumDim(&a, nullptr, 0); }, "SumDim: the vector is a null pointer");
    ExpectError([&] { SumDim(ints, ints, 0); }, "the input is int32 but must be float32");
    ExpectError([&] { SumDim(a, ints, 0); }, "the vector is int32 but the input is float32");
    ExpectError([&] { SumDim(a, b, 2); }, "SumDim: dim");
    ExpectError([&] { SumDim(a, a, 1); }, "dim 1 of shape [4, 4] needs 4 elements");
    ExpectError([&] { SumDim(a, TransposeView(square, 0, 1), 1); }, "not evenly spaced");
    ExpectError([&] { SumDim(a, b, TransposeView(a, 0, 1), 1); }, "the output overlaps the input");
    ExpectError([&] { SumDim(a, SelectView(a, 0, 0), a, 1); }, "the output overlaps the vector");
    ExpectError([&] { SumDim(a, b, 1, 2); }, "SumDim: inPlace is 2 but must be 0 or 1");
    ExpectError([&] { SumDim(View(std::as_const(a)), b, 1, true); },
                "SumDim: the output is a read-only view");
    ExpectError([&] { SumDim(XTensor(), b, 1, true); }, "SumDim: the input is not initialised");
}

TEST(SumDimGraphTest, ReplaysWithANewVector) {
    KBEST_NEED_GPU();
    XTensor a = TensorOf({2, 2}, {1, 2, 3, 4}, 0);
    XTensor b = TensorOf({2}, {0, 0}, 0);
    ReplayAfter([&](const Context& context) { SumDim(a, b, a, 1, {.context = context}); },
                [&] {
                    Fill(b, {10, 20});
                });
    EXPECT_TRUE(Holds(a, {11, 22, 13, 24}));
}

}  // namespace kbest::test::sum_dim_test
