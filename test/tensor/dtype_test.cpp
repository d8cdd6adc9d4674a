#include <kbest/dtype_traits.h>
#include <kbest/float16.h>
#include <kbest/tensor_print.h>

#include <bit>
#include <cmath>
#include <limits>

#include "helpers.h"
#include "support/encoding.h"

namespace kbest::test {
namespace {

TEST(DataType, DispatchAndTraitAgree) {
    std::vector<std::string> names;
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        DispatchDataType(type, [&]<class T>(std::type_identity<T>) {
            EXPECT_EQ(DataTypeOf<T>(), type);
            EXPECT_EQ(static_cast<int>(sizeof(T)), UnitSize(type));
            EXPECT_EQ(std::is_integral_v<T>, IsInteger(type));
            EXPECT_EQ(std::is_unsigned_v<T>, IsUnsigned(type));
        });
        names.emplace_back(DataTypeName(type));
    }
    EXPECT_THAT(names, ElementsAre("int32", "int8", "float32", "float16", "float64", "bfloat16", "int64",
                                   "uint8", "int16", "uint16", "uint32", "uint64", "bool"));
    EXPECT_EQ(DataTypeOf<long long>(), X_INT64);
    EXPECT_REFUSED(DispatchDataType(static_cast<TENSOR_DATA_TYPE>(13), [](auto) {}), "the data type is 13");
    EXPECT_REFUSED(DispatchDataType<FloatTypes>(X_DOUBLE, [](auto) {}), "float64 is not in the given set");
}

TEST(DataType, TheWidestIntegersAreExactUpToTheirLimits) {
    XTensor wide = MakeTensor({1}, X_INT64);
    for (const std::int64_t value : {INT64_MIN, INT64_MIN + 1, INT64_MAX - 1, INT64_MAX}) {
        wide.SetInt64(value, 0);
        EXPECT_EQ(wide.GetInt64(0), value);
    }
    EXPECT_REFUSED(wide.SetDataFixed(0x1p63), "9223372036854775808 does not fit int64");
    EXPECT_REFUSED(wide.SetDataFixed(1e30), "1e+30 does not fit int64");
    EXPECT_REFUSED(MakeTensor({1}, X_UINT64).SetDataFixed(0x1p64), "does not fit uint64");
    EXPECT_REFUSED(MakeTensor({1}, X_INT8).SetDataFixed(100000), "100000 does not fit int8");
    EXPECT_REFUSED(MakeTensor({1}, X_BOOL).SetDataFixed(0.5), "0.5 does not fit bool");
}

TEST(DataType, UnsignedElementsKeepTheirRange) {
    XTensor wide = MakeTensor({2}, X_UINT64);
    wide.SetDataFixed(UINT64_MAX - 1);
    wide.SetInt(7, 1);
    EXPECT_THAT(wide.ToVector<std::uint64_t>(), ElementsAre(UINT64_MAX - 1, 7));
    EXPECT_EQ(ElementToString(wide, 0), "18446744073709551614");
    EXPECT_REFUSED(wide.GetInt64(0), "18446744073709551614 does not fit int64");
    EXPECT_REFUSED(wide.SetInt(-1, 0), "-1 does not fit uint64");

    XTensor bytes = MakeTensor({1}, X_UINT8);
    bytes.SetDataFixed(255);
    EXPECT_EQ(bytes.GetInt(0), 255);
    EXPECT_REFUSED(bytes.SetDataFixed(256), "256 does not fit uint8");

    XTensor flags = MakeTensor({2}, X_BOOL);
    flags.SetDataFixed(true);
    flags.SetInt(0, 1);
    EXPECT_THAT(flags.ToVector<bool>(), ElementsAre(true, false));
    EXPECT_REFUSED(flags.SetInt(2, 0), "2 does not fit bool");
}

// Every value, and both sides of every midpoint between two of them.
template <class Half>
void CheckEveryValue(Half (*narrow)(double)) {
    constexpr TENSOR_DATA_TYPE kType = DataTypeOf<Half>();
    constexpr auto kInfinity = static_cast<unsigned>(GreatestBits(kType));
    for (unsigned bits = 0; bits <= 0xFFFF; ++bits) {
        const float wide = ToFloat(Half{static_cast<std::uint16_t>(bits)});
        const double value = DecodeFloat(kType, bits);
        if (std::isnan(value)) {
            ASSERT_TRUE(std::isnan(wide) && std::isnan(ToFloat(narrow(wide)))) << bits;
            continue;
        }
        ASSERT_EQ(std::bit_cast<std::uint64_t>(double{wide}), std::bit_cast<std::uint64_t>(value)) << bits;
        ASSERT_EQ(narrow(value).bits, bits);
        if ((bits & 0x7FFF) == kInfinity) continue;

        const bool isGreatest = (bits & 0x7FFF) + 1 == kInfinity;
        const double gap =
            isGreatest ? value - DecodeFloat(kType, bits - 1) : DecodeFloat(kType, bits + 1) - value;
        const double middle = value + gap / 2;
        ASSERT_EQ(narrow(middle).bits, bits + bits % 2);
        ASSERT_EQ(narrow(std::nextafter(middle, 0)).bits, bits);
        ASSERT_EQ(narrow(std::nextafter(middle, 2 * middle)).bits, bits + 1);
    }
    EXPECT_EQ(narrow(1e300).bits, kInfinity);
    EXPECT_EQ(narrow(-1e-300).bits, 0x8000);
    EXPECT_EQ(narrow(std::numeric_limits<double>::denorm_min()).bits, 0);
    EXPECT_TRUE(std::isnan(ToFloat(narrow(std::bit_cast<double>(0x7FF0000000000001)))));
}

TEST(DataType, Float16RoundsToNearestEven) { CheckEveryValue(ToFloat16); }

TEST(DataType, BFloat16RoundsToNearestEven) { CheckEveryValue(ToBFloat16); }

}  // namespace
}  // namespace kbest::test
