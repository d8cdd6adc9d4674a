#include <kbest/tensor_overlap.h>

#include "helpers.h"

namespace kbest::test {
namespace {

TEST(Overlap, TellsSlicesOfAHugeBufferApart) {
    float first = 0;  // no element is touched
    const XTensor a = WrapTensor(&first, {3000000, 50, 1000});
    EXPECT_FALSE(Overlaps(SliceView(a, 2, 0, 500), SliceView(a, 2, 500, 1000)));
    EXPECT_TRUE(Overlaps(SliceView(a, 2, 0, 501), SliceView(a, 2, 500, 1000)));
    EXPECT_FALSE(Overlaps(SliceView(a, 2, 0, 990), SliceView(SliceView(a, 0, 0, 3000000, 7), 2, 990, 1000)));
    EXPECT_FALSE(Overlaps(SliceView(a, 2, 0, 1000, 2), SliceView(a, 2, 999, 0, -2)));
    EXPECT_FALSE(Overlaps(SliceView(a, 0, 0, 3000000, 4), SliceView(a, 0, 1, 3000000, 2)));
    EXPECT_FALSE(Overlaps(SliceView(a, 0, 0, 3000000, 4), SliceView(a, 0, 1, 3000000, 6)));
    EXPECT_FALSE(Overlaps(SliceView(a, 1, 0, 25), TransposeView(SliceView(a, 1, 25, 50), 0, 2)));
    EXPECT_FALSE(Overlaps(a, SliceView(a, 1, 3, 3)));
    EXPECT_FALSE(Overlaps(a, XTensor()));
    EXPECT_FALSE(OverlapsItself(TransposeView(SliceView(a, 2, 999, 0, -3), 0, 1)));
}

TEST(Overlap, AgreesWithMarkingEveryByte) {
    constexpr int kHalf = 4096;
    const XTensor buffer = MakeTensor({2 * kHalf}, X_INT8);
    Dice dice;
    const auto anyTensor = [&] {
        const TENSOR_DATA_TYPE type = kAllDataTypes[dice.Between(0, 6)];
        const Shape shape = dice.AnyShape(4, 4);
        Sizes strides(shape.Order());
        for (std::int64_t& stride : strides) stride = dice.Between(-20, 20);
        return WrapStrided(buffer.Data<std::int8_t>() + kHalf + dice.Between(-12, 12) * UnitSize(type), shape,
                           strides, type);
    };
    int overlapping = 0;
    int selfOverlapping = 0;
    for (int round = 0; round < 20000; ++round) {
        const XTensor a = anyTensor();
        const XTensor b = anyTensor();
        std::vector<char> isInA(buffer.unitNum);
        bool repeats = false;
        for (const std::int64_t offset : ByteOffsets(a, buffer.data)) {
            repeats = repeats || isInA[offset] != 0;
            std::fill_n(&isInA[offset], a.unitSize, 1);
        }
        const bool shares = std::ranges::any_of(ByteOffsets(b, buffer.data), [&](std::int64_t offset) {
            return std::count(&isInA[offset], &isInA[offset + b.unitSize], 1) > 0;
        });
        ASSERT_EQ(OverlapsItself(a), repeats) << round;
        ASSERT_EQ(Overlaps(a, b), shares) << round;
        overlapping += shares ? 1 : 0;
        selfOverlapping += repeats ? 1 : 0;
    }
    EXPECT_GT(overlapping, 2000);
    EXPECT_GT(selfOverlapping, 2000);
}

}  // namespace
}  // namespace kbest::test
