#include <gtest/gtest.h>
#include <kbest/block/shared_layout.h>

namespace kbest::test {
namespace {

TEST(SharedLayoutTest, FiveFloatsThreeIntsAndADouble) {
    SharedLayout layout;
    EXPECT_EQ(layout.Add<float>(5).offset, 0U);
    EXPECT_EQ(layout.Add<int>(3).offset, 20U);
    EXPECT_EQ(layout.Add<double>(1).offset, 32U);
    EXPECT_EQ(layout.Bytes(), 40U);
}

TEST(SharedLayoutTest, ArraysArePaddedToTheirAlignment) {
    SharedLayout layout;
    layout.Add<char>(1);
    EXPECT_EQ(layout.Add<short>(0).offset, 2U);
    EXPECT_EQ(layout.Add<float>(2).offset, 4U);
    EXPECT_EQ(layout.Add<double>(1).offset, 16U);
    EXPECT_EQ(layout.AddBytes(3).offset, 32U);
    EXPECT_EQ(layout.Bytes(), 35U);
}

}  // namespace
}  // namespace kbest::test
