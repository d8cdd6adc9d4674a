#include <kbest/tensor_view.h>

#include <limits>

#include "helpers.h"

namespace kbest::test {
namespace {

using ViewTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(ViewTest);

TEST_P(ViewTest, WrapsMemoryAtAnyElementAlignment) {
    XTensor owner = Counting({8}, devID);
    int* const data = owner.MutableData<int>();
    WrapTensor(data + 1, {2, 3}, devID).Set2DInt(-1, 1, 2);
    EXPECT_THAT(Ints(owner), ElementsAre(0, 1, 2, 3, 4, 5, -1, 7));
    EXPECT_THAT(Ints(WrapStrided(data + 5, {2, 3}, {0, -2}, X_INT, devID)), ElementsAre(5, 3, 1, 5, 3, 1));

    EXPECT_REFUSED(WrapTensor(static_cast<char*>(owner.data) + 2, {1}, X_INT, devID), "starts 2 bytes past");
    EXPECT_REFUSED(WrapTensor(static_cast<int*>(nullptr), {1}, devID), "null");
    EXPECT_REFUSED(WrapTensor(data, {1}, 999), "999");
    EXPECT_REFUSED(WrapStrided(data, {2, 3}, {1}, X_INT, devID), "got strides [1] but shape [2, 3] needs 2");
    EXPECT_REFUSED(WrapStrided(data, {3}, {std::numeric_limits<std::int64_t>::min()}, X_INT, devID), "limit");
    EXPECT_REFUSED(WrapStrided(data, {3}, {0}, X_INT, devID).SetZeroAll(), "overlaps itself");
}

TEST_P(ViewTest, ConstSourcesGiveReadOnlyViews) {
    const XTensor owner = Counting({4}, devID);
    XTensor wrapped = WrapTensor(owner.Data<int>(), {4}, devID);
    EXPECT_REFUSED(wrapped.SetInt(1, 0), "read-only");
    EXPECT_REFUSED(wrapped.MutableData<int>(), "read-only");
    EXPECT_REFUSED(SliceView(wrapped, 0, 0, 2).SetZeroAll(), "read-only");
    EXPECT_REFUSED(View(owner).SetZeroAll(), "read-only");
    wrapped.Reshape(2, 2);
    EXPECT_TRUE(wrapped.isReadOnly);
    EXPECT_THAT(Ints(wrapped), ElementsAre(0, 1, 2, 3));
}

TEST_P(ViewTest, Slices) {
    const XTensor a = Counting({2, 5}, devID);
    EXPECT_THAT(Ints(SliceView(a, -1, 1, 3)), ElementsAre(1, 2, 6, 7));
    EXPECT_THAT(Ints(SliceView(a, 1, 0, 5, 2)), ElementsAre(0, 2, 4, 5, 7, 9));
    EXPECT_THAT(Ints(SliceView(a, 1, 4, -1, -3)), ElementsAre(4, 1, 9, 6));
    EXPECT_THAT(Ints(SliceView(a, 0, 1, -1, std::numeric_limits<std::int64_t>::min())),
                ElementsAre(5, 6, 7, 8, 9));
    EXPECT_EQ(SliceView(a, 1, 5, 5).GetShape(), Shape({2, 0}));
    EXPECT_TRUE(SliceView(a, 0, 1, 2, 9).IsContiguous());
    EXPECT_FALSE(SliceView(a, 1, 0, 4).IsContiguous());
    EXPECT_REFUSED(SliceView(a, 1, 0, 6), "0 to 6 by 1 does not fit the 5 items along dim 1");
    EXPECT_REFUSED(SliceView(a, 1, 3, 2), "does not fit");
    EXPECT_REFUSED(SliceView(a, 1, 5, 0, -1), "does not fit");
    EXPECT_REFUSED(SliceView(a, 1, 0, 1, 0), "step");
    EXPECT_REFUSED(SliceView(XTensor(), 0, 0, 0), "not initialised");
}

TEST_P(ViewTest, SelectsAndPermutes) {
    const XTensor a = Counting({2, 2, 3}, devID);
    EXPECT_THAT(Ints(SelectView(a, 1, 1)), ElementsAre(3, 4, 5, 9, 10, 11));
    EXPECT_THAT(Ints(TransposeView(a, 0, -2)), ElementsAre(0, 1, 2, 6, 7, 8, 3, 4, 5, 9, 10, 11));
    EXPECT_THAT(Ints(PermuteView(a, {-1, 0, 1})), ElementsAre(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11));
    EXPECT_REFUSED(SelectView(a, 2, 3), "index 3");
    EXPECT_REFUSED(TransposeView(a, 0, 3), "dim is 3");
    EXPECT_REFUSED(PermuteView(a, {0, 2, -1}), "must name each axis");
    EXPECT_REFUSED(PermuteView(a, {0, 1}), "must name each axis");
}

TEST_P(ViewTest, KeepsItsStorageAlive) {
    XMem pool(devID, FREE_ON_THE_FLY);
    XTensor view = SelectView(Counting({2, 2}, devID, {.mem = &pool}), 0, 1);
    EXPECT_GT(pool.GetStats().usedBytes, 0U);
    EXPECT_THAT(Ints(view), ElementsAre(2, 3));
    view = XTensor();
    EXPECT_EQ(pool.GetStats().usedBytes, 0U);
}

TEST_P(ViewTest, ReshapesInPlace) {
    XTensor a = Counting({2, 3, 4, 5}, devID);
    a.ReshapeMerged(-1);
    a.ReshapeMerged(1);
    EXPECT_EQ(a.GetShape(), Shape({2, 12, 5}));
    EXPECT_REFUSED(a.ReshapeMerged(2), "has no axes 2 to 3");
    a.ReshapeMerged(0, 2);
    EXPECT_EQ(a.GetShape(), Shape({120}));
    a.Reshape(10, 12);
    EXPECT_EQ(a.Get2DInt(1, 0), 12);
    EXPECT_REFUSED(a.Reshape(121), "shape [121] has 121 elements but shape [10, 12] has 120");
    EXPECT_REFUSED(TransposeView(a, 0, 1).Reshape(120), "strides [1, 12] has no view of shape [120]");
}

// The only strides that could give `shape` are the steps from element 0 along each axis.
bool HasView(const XTensor& source, const Shape& shape) {
    const Sizes offsets = ByteOffsets(source, source.data);
    const XTensor dense = MakeTensor(shape, X_INT8);
    Sizes strides(shape.Order());
    for (int dim = 0; dim < shape.Order(); ++dim)
        strides[dim] = shape[dim] > 1 ? offsets[dense.strides[dim]] : 0;
    return ByteOffsets(WrapStrided(source.data, shape, strides, X_INT8), source.data) == offsets;
}

TEST(ReshapeView, SucceedsExactlyWhenStridesExist) {
    Dice dice;
    int views = 0;
    for (int round = 0; round < 1000; ++round) {
        XTensor whole;
        const XTensor source = dice.AnyView(dice.AnyShape(4, 4), X_INT8, -1, whole);
        Sizes sizes(dice.Between(1, 4), 1);
        for (std::int64_t left = source.unitNum; left > 1;) {
            const int factor = left % 3 == 0 ? 3 : 2;
            sizes[dice.Between(0, static_cast<int>(sizes.size()) - 1)] *= factor;
            left /= factor;
        }
        if (HasView(source, sizes)) {
            ++views;
            ASSERT_EQ(ByteOffsets(ReshapeView(source, sizes), whole.data), ByteOffsets(source, whole.data));
        } else {
            ASSERT_THROW(ReshapeView(source, sizes), InvalidArgument);
        }
    }
    EXPECT_GT(views, 200);
    EXPECT_LT(views, 800);
}

}  // namespace
}  // namespace kbest::test
