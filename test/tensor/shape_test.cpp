#include <kbest/shape.h>

#include <array>

#include "helpers.h"

namespace kbest::test {
namespace {

TEST(Shape, TakesIntAnd64BitSizes) {
    const int narrow[] = {4, 8};
    const long long wide[] = {4, 8};
    const Shape shape = {4, 8};
    EXPECT_EQ(Shape(2, narrow), shape);
    EXPECT_EQ(Shape(2, wide), shape);
    EXPECT_EQ(Shape(std::vector<int>{4, 8}), shape);
    EXPECT_EQ(Shape(std::array<std::int64_t, 2>{4, 8}), shape);
    EXPECT_EQ(Shape(shape.Sizes()), shape);
    EXPECT_EQ(shape.With(-1, 3).ToString(), "[4, 3]");
    EXPECT_EQ(Shape().ToString(), "[]");
    EXPECT_EQ(Shape().ElementCount(), 1);
    EXPECT_EQ(Shape({1 << 20, 1 << 20}).ElementCount(), std::int64_t{1} << 40);
}

TEST(Shape, RefusesWhatCannotBe) {
    constexpr std::int64_t kBig = std::int64_t{1} << 32;
    EXPECT_REFUSED(Shape(Sizes(9, 1)), "the order is 9 but must be 0 to 8");
    EXPECT_REFUSED(Shape(2, nullptr), "null");
    EXPECT_REFUSED(Shape({2, -1}), "[2, -1] has a negative size");
    EXPECT_REFUSED(Shape({kBig, kBig}), "over the limit");
    EXPECT_REFUSED(Shape({0, kBig, kBig}), "over the limit");
    EXPECT_REFUSED(Shape({kMaxElements + 1}), "over the limit");
    EXPECT_EQ(Shape({kMaxElements}).ElementCount(), kMaxElements);
}

TEST(Shape, NormalizesDims) {
    EXPECT_EQ(NormalizeDim("Op", -2, {4, 8}), 0);
    EXPECT_EQ(NormalizeDim("Op", 1, {4, 8}), 1);
    EXPECT_REFUSED(NormalizeDim("Op", 2, {4, 8}), "Op: dim is 2 but shape [4, 8] allows only -2 to 1");
    EXPECT_REFUSED(NormalizeDim("Op", -3, {4, 8}), "dim is -3");
    EXPECT_REFUSED(NormalizeDim("Op", 0, {}), "a scalar has no axes");
}

}  // namespace
}  // namespace kbest::test
