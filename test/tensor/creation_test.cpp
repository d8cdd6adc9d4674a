#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>

#include <limits>
#include <memory>

#include "helpers.h"

namespace kbest::test {
namespace {

using CreationTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(CreationTest);

TEST_P(CreationTest, SetsNiuTensorsFields) {
    XTensor a;
    EXPECT_EQ(a.order, -1);
    InitTensor3D(&a, 2, 3, 4, X_DOUBLE, devID);
    EXPECT_EQ(a.GetShape(), Shape({2, 3, 4}));
    EXPECT_THAT(std::span(a.strides, 3), ElementsAre(12, 4, 1));
    EXPECT_EQ(a.devID, devID);
    EXPECT_EQ(a.unitSize, 8);
    EXPECT_EQ(a.GetSize(), 24);
    EXPECT_EQ(a.GetDataSizeInChar(), 192);
    EXPECT_EQ(a.GetDim(-3), 2);
    EXPECT_EQ(a.mem, nullptr);
    EXPECT_TRUE(a.IsContiguous());
    EXPECT_REFUSED(a.GetDim(3), "GetDim: dim is 3");
}

TEST(CreationFormTest, OrderZeroIsNoNullReference) {
    int dims[] = {1};
    EXPECT_EQ(std::unique_ptr<XTensor>(NewTensor(0, dims))->GetShape(), Shape());
}

// How many of the three plain forms compile with these arguments after the sizes.
template <class... Rest>
int FormsThatTake() {
    const auto init = [](auto... all) -> decltype(InitTensor(nullptr, 1, all...)) {};
    const auto make = [](auto... all) -> decltype(void(NewTensor(1, all...))) {};
    const auto makeBuf = [](auto... all) -> decltype(void(NewTensorBuf(1, all...))) {};
    return std::is_invocable_v<decltype(init), int*, TENSOR_DATA_TYPE, Rest...> +
           std::is_invocable_v<decltype(make), int*, TENSOR_DATA_TYPE, Rest...> +
           std::is_invocable_v<decltype(makeBuf), int*, TENSOR_DATA_TYPE, Rest...>;
}

TEST(CreationFormTest, ADenseRatioIsNoDevice) {
    EXPECT_EQ(FormsThatTake<int>(), 3);
    EXPECT_EQ((FormsThatTake<int, XMem*>()), 3);
    EXPECT_EQ(FormsThatTake<float>(), 0);
    EXPECT_EQ((FormsThatTake<float, std::nullptr_t>()), 0);
}

TEST_P(CreationTest, EveryFamilyGivesItsShape) {
    XMem pool(devID, FREE_ON_THE_FLY);
    const int dims[] = {2, 3, 4, 5, 6};
    const auto expect = [&](const XTensor& tensor, int order, XMem* mem) {
        EXPECT_EQ(tensor.GetShape(), Shape(order, dims));
        EXPECT_EQ(tensor.dataType, X_INT8);
        EXPECT_EQ(tensor.devID, devID);
        EXPECT_EQ(tensor.mem, mem);
        EXPECT_NE(tensor.data, nullptr);
    };
    XTensor plain[6];
    InitTensor0D(plain, X_INT8, devID);
    InitTensor1D(plain + 1, 2, X_INT8, devID, true);
    InitTensor2D(plain + 2, 2, 3, X_INT8, devID, false);
    InitTensor3D(plain + 3, 2, 3, 4, X_INT8, devID, nullptr);
    InitTensor4D(plain + 4, 2, 3, 4, 5, X_INT8, devID);
    InitTensor5D(plain + 5, 2, 3, 4, 5, 6, X_INT8, devID);
    XTensor pooled[6];
    InitTensor0DV2(pooled, X_INT8, -1, &pool);
    InitTensor1DV2(pooled + 1, 2, X_INT8, -1, &pool);
    InitTensor2DV2(pooled + 2, 2, 3, X_INT8, -1, &pool);
    InitTensor3DV2(pooled + 3, 2, 3, 4, X_INT8, -1, &pool);
    InitTensor4DV2(pooled + 4, 2, 3, 4, 5, X_INT8, -1, &pool);
    InitTensor5DV2(pooled + 5, 2, 3, 4, 5, 6, X_INT8, -1, &pool);
    XTensor* newPlain[] = {NewTensor0D(X_INT8, devID),
                           NewTensor1D(2, X_INT8, devID),
                           NewTensor2D(2, 3, X_INT8, devID),
                           NewTensor3D(2, 3, 4, X_INT8, devID),
                           NewTensor4D(2, 3, 4, 5, X_INT8, devID),
                           NewTensor5D(2, 3, 4, 5, 6, X_INT8, devID)};
    XTensor* newPooled[] = {NewTensor0DV2(X_INT8, -1, &pool),
                            NewTensor1DV2(2, X_INT8, -1, &pool),
                            NewTensor2DV2(2, 3, X_INT8, -1, &pool),
                            NewTensor3DV2(2, 3, 4, X_INT8, -1, &pool),
                            NewTensor4DV2(2, 3, 4, 5, X_INT8, -1, &pool),
                            NewTensor5DV2(2, 3, 4, 5, 6, X_INT8, -1, &pool)};
    for (int order = 0; order < 6; ++order) {
        expect(plain[order], order, nullptr);
        expect(pooled[order], order, &pool);
        expect(*newPlain[order], order, nullptr);
        expect(*newPooled[order], order, &pool);
        DelTensor(newPlain[order]);
        delete newPooled[order];
    }

    for (XTensor* tensor :
         {NewTensor(2, dims, X_INT8, devID, &pool), NewTensor(pooled + 2),
          NewTensorV2(2, dims, X_INT8, 1.0F, -1, &pool), NewTensorBuf(2, dims, X_INT8, devID, &pool),
          NewTensorBufV2(2, dims, X_INT8, 1.0F, -1, &pool), NewTensorBuf(plain + 2, devID, &pool),
          NewTensorBufV2(plain + 2, -1, &pool)}) {
        expect(*tensor, 2, &pool);
        DelTensorBuf(tensor);
    }
    expect(XTensor(3, dims, X_INT8, 1.0F, devID, nullptr), 3, nullptr);
    expect(XTensor(pooled + 4), 4, &pool);
    InitTensor(plain, pooled + 3);
    expect(plain[0], 3, &pool);
    InitTensorOnCPU(plain, pooled + 2);
    EXPECT_EQ(plain[0].devID, -1);
    EXPECT_EQ(plain[0].GetShape(), Shape({2, 3}));
}

TEST_P(CreationTest, InitialisingAgainKeepsThePool) {
    XMem pool(devID, FREE_ON_THE_FLY);
    XTensor a(2, -1, &pool);
    const std::int64_t dims[] = {8, 8};
    EXPECT_TRUE(a.Resize(2, dims, X_INT));
    EXPECT_EQ(pool.GetStats().usedBytes, 256U);
    InitTensor1D(&a, 128);
    EXPECT_EQ(a.devID, devID);
    EXPECT_EQ(pool.GetStats().usedBytes, 512U);
    a = XTensor();
    EXPECT_EQ(pool.GetStats().usedBytes, 0U);
}

TEST_P(CreationTest, NegativeSizeGivesNoStorageAndAssignedDataIsNotFreed) {
    XTensor owner = Counting({6}, devID);
    {
        XTensor a;
        InitTensor2D(&a, 2, -3, X_INT, devID);
        EXPECT_EQ(a.GetShape(), Shape({2, 3}));
        EXPECT_EQ(XTensor(a).data, nullptr);
        EXPECT_REFUSED(a.GetInt(0), "has shape [2, 3] but its data is null");
        a.data = owner.data;
        EXPECT_EQ(a.Get2DInt(1, 1), 4);
    }
    EXPECT_NE(MakeTensor({6}, X_INT, devID).data, owner.data);
    EXPECT_EQ(std::unique_ptr<XTensor>(NewTensor(&owner, false))->data, nullptr);
}

TEST_P(CreationTest, EmptyTensorsHaveNoStorageAndStillWork) {
    XTensor a = MakeTensor({0, 5}, X_INT, devID);
    EXPECT_EQ(a.data, nullptr);
    a.SetZeroAll();
    a.SetData(nullptr, 0);
    CopyValues(XTensor(a), a);
    a.Reshape({5, 0, 7});
    EXPECT_EQ(SliceView(a, 2, 1, 4).GetShape(), Shape({5, 0, 3}));
    EXPECT_THAT(Ints(a), ElementsAre());
}

TEST_P(CreationTest, ARefusedCallLeavesTheTensorWhole) {
    XMem pool(devID, FREE_ON_THE_FLY);
    pool.SetCap(1024);
    XTensor a = Counting({3}, devID, {.mem = &pool});
    const Sizes nine(9, 1);
    EXPECT_REFUSED(InitTensor(&a, 9, nine.data()), "InitTensor: the order is 9");
    EXPECT_REFUSED(InitTensor(&a, -1, nine.data()), "the order is -1");
    EXPECT_REFUSED(InitTensor(&a, 2, nullptr), "the sizes are null");
    EXPECT_REFUSED(InitTensor3D(&a, 1 << 30, 1 << 30, 1 << 30), "over the limit");
    EXPECT_REFUSED(InitTensor1D(&a, std::numeric_limits<std::int64_t>::min()), "negative");
    EXPECT_REFUSED(InitTensor1D(&a, 1, static_cast<TENSOR_DATA_TYPE>(13)), "the data type is 13");
    EXPECT_REFUSED(a.Resize(1, nine.data(), X_FLOAT, 0.5F), "denseRatio is 0.5");
    EXPECT_REFUSED(a.SetDevice(999), "999");
    EXPECT_REFUSED(InitTensor1D(nullptr, 1), "the tensor is null");
    EXPECT_THROW(InitTensor1D(&a, 1024), OutOfMemory);
    EXPECT_THAT(Ints(a), ElementsAre(0, 1, 2));
}

TEST_P(CreationTest, CopiesAreDeepAndContiguous) {
    XTensor a = Counting({2, 3}, devID);
    const XTensor view = TransposeView(std::as_const(a), 0, 1);
    XTensor constructed = view;
    XTensor assigned;
    assigned = view;
    a.SetZeroAll();
    for (const XTensor* copy : {&constructed, &assigned}) {
        EXPECT_TRUE(copy->IsContiguous());
        EXPECT_FALSE(copy->isReadOnly);
        EXPECT_EQ(copy->devID, devID);
        EXPECT_THAT(Ints(*copy), ElementsAre(0, 3, 1, 4, 2, 5));
    }
    constructed = XTensor(static_cast<const XTensor&>(XTensor()));
    EXPECT_EQ(constructed.order, -1);
}

TEST_P(CreationTest, MovesTakeTheStorage) {
    static_assert(std::is_nothrow_move_constructible_v<XTensor>);
    static_assert(!std::is_assignable_v<XTensor, XTensor>,
                  "assigning to a temporary view would write nothing");
    XTensor a = Counting({3}, devID);
    void* const data = a.data;
    XTensor b = Counting({1}, devID);
    b = std::move(a);
    EXPECT_EQ(b.data, data);
    EXPECT_EQ(a.order, -1);  // NOLINT(bugprone-use-after-move)
    XTensor& same = b;
    b = std::move(same);
    EXPECT_THAT(Ints(b), ElementsAre(0, 1, 2));
}

TEST_P(CreationTest, OutlivesItsPoolAndStreamObjects) {
    XTensor a;
    {
        const auto pool = std::make_unique<XMem>(devID, FREE_ON_THE_FLY);
        const Context context = {.stream = Stream::Create(devID), .mem = pool.get()};
        a = Counting({3}, devID, context);
        EXPECT_EQ(a.GetContext().stream.Handle(), context.stream.Handle());
    }
    const XTensor copy = a;
    InitTensor1D(&a, 4);
    EXPECT_THAT(Ints(copy), ElementsAre(0, 1, 2));
    EXPECT_EQ(a.GetContext().mem->GetStats().usedBytes, 512U);
}

TEST_P(CreationTest, MovesBetweenDevicesAndPools) {
    XTensor a = TransposeView(Counting({2, 2}, -1), 0, 1);
    a.FlushToDevice(devID);
    EXPECT_EQ(a.devID, devID);
    XMem pool(devID, FREE_ON_THE_FLY);
    a.SetDevice(-1, &pool);
    EXPECT_EQ(a.devID, devID);
    EXPECT_EQ(pool.GetStats().usedBytes, 256U);
    a.SetDevice(-1);
    EXPECT_THAT(std::span(a.Data<int>(), 4), ElementsAre(0, 2, 1, 3));

    XTensor later;
    later.SetDevice(devID);
    EXPECT_EQ(later.order, -1);
    later.Resize(0, nullptr);
    EXPECT_EQ(later.devID, devID);
}

}  // namespace
}  // namespace kbest::test
