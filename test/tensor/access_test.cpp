#include <kbest/tensor_check.h>

#include <cmath>
#include <cstdio>
#include <limits>
#include <memory>

#include "helpers.h"

namespace kbest::test {
namespace {

using AccessTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(AccessTest);

TEST_P(AccessTest, ReadsAndWritesEveryFloatingType) {
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_FLOAT16, X_BFLOAT16, X_DOUBLE}) {
        XTensor a = MakeTensor({2, 2, 2}, type, devID);
        XTensor plane = SelectView(a, 2, 1);
        XTensor row = SelectView(plane, 0, 1);
        XTensor one = SelectView(row, 0, 1);
        a.SetDataFixed(-1);
        EXPECT_TRUE(a.Set(0.5F, 0) && a.Set3D(1.5F, 0, 1, 0) && plane.Set2D(2.5F, 0, 1) &&
                    row.Set1D(3.5F, 0) && one.Set0D(4.5F));
        const float expected[] = {0.5F, -1, 1.5F, 2.5F, -1, 3.5F, -1, 4.5F};
        for (int i = 0; i < 8; ++i) EXPECT_EQ(a.Get(i), expected[i]);
        EXPECT_THAT((std::vector{a.Get3D(0, 1, 0), plane.Get2D(0, 1), row.Get1D(0), one.Get0D()}),
                    ElementsAre(1.5, 2.5, 3.5, 4.5));
    }
}

TEST_P(AccessTest, ReadsAndWritesEveryIntegerType) {
    for (const TENSOR_DATA_TYPE type : {X_INT8, X_INT, X_INT64}) {
        XTensor cube = MakeTensor({1, 2, 3}, type, devID);
        XTensor turned = TransposeView(SelectView(cube, 0, 0), 0, 1);
        XTensor pair = SelectView(turned, 0, 2);
        XTensor last = SelectView(pair, 0, 1);
        cube.SetZeroAll();
        turned.SetInt(-128, 1);
        cube.Set3DInt(127, 0, 0, 1);
        turned.Set2DInt(4, 1, 1);
        pair.Set1DInt(2, 0);
        last.Set0DInt(5);
        const int expected[] = {0, 127, 2, -128, 4, 5};
        for (int i = 0; i < 6; ++i) EXPECT_EQ(cube.GetInt(i), expected[i]);
        EXPECT_THAT(
            (std::vector{cube.Get3DInt(0, 1, 0), turned.Get2DInt(1, 0), pair.Get1DInt(0), last.Get0DInt()}),
            ElementsAre(-128, 127, 2, 5));
    }
}

TEST_P(AccessTest, WideAccessorsLoseNothing) {
    XTensor real = MakeTensor({1, 1, 1, 2}, X_DOUBLE, devID);
    real.SetDouble(1 + 0x1p-52, {0, 0, 0, 1});
    real.SetDouble(1e300, 0);
    EXPECT_EQ(real.GetDouble(1), 1 + 0x1p-52);
    EXPECT_EQ(real.GetDouble({0, 0, 0, 0}), 1e300);

    constexpr std::int64_t kOdd = (std::int64_t{1} << 62) + 1;
    XTensor integer = MakeTensor({3}, X_INT64, devID);
    integer.SetDataFixed(kOdd);
    integer.SetInt64(-kOdd, {1});
    integer.SetInt64(kOdd + 2, 2);
    EXPECT_THAT(integer.ToVector<std::int64_t>(), ElementsAre(kOdd, -kOdd, kOdd + 2));
    EXPECT_EQ(integer.GetInt64({1}), -kOdd);
    EXPECT_REFUSED(integer.GetInt(0), "does not fit an int; use GetInt64");
    EXPECT_REFUSED(integer.SetDataFixed(std::numeric_limits<std::uint64_t>::max()), "does not fit int64");
}

TEST_P(AccessTest, ChecksTypeAndRange) {
    XTensor a = Counting({2, 3}, devID);
    int host[8] = {};
    EXPECT_REFUSED(a.Get2D(0, 0), "Get2D: the tensor is int32 but must have a floating type");
    EXPECT_REFUSED(MakeTensor({1}, X_FLOAT, devID).SetInt(1, 0), "must have an integer type");
    EXPECT_REFUSED(a.Get2DInt(0, 3), "index 3 is outside the 3 items along dim 1 of shape [2, 3]");
    EXPECT_REFUSED(a.Set2DInt(0, -1, 0), "index -1");
    EXPECT_REFUSED(a.Get1DInt(0), "has 2 axes");
    EXPECT_REFUSED(a.GetInt(6), "offset 6 is outside");
    EXPECT_REFUSED(a.SetData(host, 4, 3), "4 elements from offset 3 do not fit");
    EXPECT_REFUSED(a.GetData(host, 1, std::numeric_limits<std::int64_t>::max()), "do not fit");
    EXPECT_REFUSED(a.SetData(nullptr, 1), "null");
    EXPECT_REFUSED(a.SetDataFixed(2.5), "2.5 does not fit int32");
    EXPECT_REFUSED(a.SetDataRand(), "floating type");
    EXPECT_REFUSED(a.ToVector<float>(), "asked for float32 but the tensor is int32");
    EXPECT_REFUSED(MakeTensor({1}, X_INT8, devID).SetInt(128, 0), "128 does not fit int8");
    EXPECT_REFUSED(XTensor().Get(0), "not initialised");
    EXPECT_THAT(Ints(a), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST_P(AccessTest, TransfersAnyRangeOfAnyView) {
    Dice dice;
    for (int round = 0; round < 150; ++round) {
        XTensor whole;
        XTensor view = dice.AnyView(dice.AnyShape(4, 4), X_INT8, devID, whole);
        std::vector<std::byte> expected = dice.Scramble(whole);
        const Sizes offsets = ByteOffsets(view, whole.data);
        const int beg = dice.Between(0, static_cast<int>(view.unitNum));
        std::vector<std::byte> host(dice.Between(0, static_cast<int>(view.unitNum) - beg));

        view.GetData(host.data(), std::ssize(host), beg);
        for (std::size_t i = 0; i < host.size(); ++i) {
            ASSERT_EQ(host[i], expected[offsets[beg + i]]) << round;
            expected[offsets[beg + i]] = host[i] = ~host[i];
        }
        view.SetData(host.data(), std::ssize(host), beg);
        ASSERT_EQ(BytesOf(whole), expected) << round;
    }
}

TEST_P(AccessTest, FillsOnlyAViewsElements) {
    XTensor a = Counting({2, 3}, devID);
    SelectView(a, 1, 2).SetDataFixed<int>(-7);
    SliceView(a, 1, 1, 2).SetZeroAll();
    EXPECT_THAT(Ints(a), ElementsAre(0, 0, -7, 3, 0, -7));
}

TEST_P(AccessTest, DrawsRepeatableRandomNumbers) {
    XTensor a = MakeTensor({10000}, X_FLOAT, devID);
    const auto moment = [&](int power, double centre) {
        double sum = 0;
        for (const float x : a.ToVector<float>()) sum += std::pow(x - centre, power);
        return sum / 10000;
    };
    SeedRandom(5);
    a.SetDataRand(-2, 4);
    const std::vector<float> first = a.ToVector<float>();
    EXPECT_GE(std::ranges::min(first), -2);
    EXPECT_LE(std::ranges::max(first), 4);
    EXPECT_NEAR(moment(2, 1), 3, 0.2);
    a.SetDataRandn(10, 2);
    EXPECT_NEAR(moment(1, 0), 10, 0.1);
    EXPECT_NEAR(moment(2, 10), 4, 0.3);
    SeedRandom(5);
    a.SetDataRand(-2, 4);
    EXPECT_EQ(a.ToVector<float>(), first);
    EXPECT_REFUSED(a.SetDataRand(1, 0), "the range is 1 to 0");
    EXPECT_REFUSED(a.SetDataRandn(0, -1), "deviation -1");
}

TEST_P(AccessTest, DumpsAndReadsBareElements) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
    TransposeView(Counting({2, 3}, devID), 0, 1).BinaryDump(file.get());
    std::rewind(file.get());
    XTensor a = MakeTensor({4}, X_INT, devID);
    a.BinaryRead(file.get());
    EXPECT_ERROR(IOError, a.BinaryRead(file.get()), "the file ends after 2 of the 4 elements");
    EXPECT_THAT(Ints(a), ElementsAre(0, 3, 1, 4));
}

TEST_P(AccessTest, CheckDataComparesBytesOrWithinATolerance) {
    const float values[] = {1, 20000, NAN};
    const float close[] = {1.01F, 20001, NAN};
    const float number[] = {1, 20000, 0};
    XTensor a = MakeTensor({3}, X_FLOAT, devID);
    a.SetData(values, 3);
    EXPECT_TRUE(_CheckData(&a, values, 3));
    EXPECT_TRUE(_CheckData(&a, values + 1, 2, 1));
    EXPECT_FALSE(_CheckData(&a, close, 3));
    EXPECT_TRUE(_CheckData(&a, close, 3, 0.02F));
    EXPECT_FALSE(_CheckData(&a, close, 3, 0.005));
    EXPECT_TRUE(_CheckData(&a, close + 1, 2, 0.005, 1));
    EXPECT_FALSE(_CheckData(&a, number, 3, 1e9));
    EXPECT_REFUSED(_CheckData(&a, values, 2), "2 elements from offset 0");
}

TEST_P(AccessTest, NumbersElementsAlongADim) {
    XTensor a = MakeTensor({2, 3}, X_INT, devID);
    SetAscendingOrder(a, 0);
    EXPECT_THAT(Ints(a), ElementsAre(0, 0, 0, 1, 1, 1));
    SetAscendingOrder(a, 1);
    EXPECT_THAT(Ints(a), ElementsAre(0, 1, 2, 0, 1, 2));
    InitTensor1D(&a, 129, X_INT8, devID);
    EXPECT_REFUSED(SetAscendingOrder(a, 0), "128 does not fit int8");

    InitTensor2D(&a, 3, 350000, X_INT, devID);  // more than one chunk
    SetAscendingOrder(a, -1);
    EXPECT_TRUE(_CheckData(&a, Counting({3, 350000}, -1).data, a.unitNum));
}

}  // namespace
}  // namespace kbest::test
