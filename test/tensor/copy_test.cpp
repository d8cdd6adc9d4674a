#include <kbest/graph.h>
#include <kbest/tensor_copy.h>

#include <cstring>

#include "helpers.h"

namespace kbest::test {
namespace {

using CopyTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(CopyTest);

// The target's whole storage is compared, so a stray write shows.
void CheckCopy(Dice& dice, const Shape& shape, TENSOR_DATA_TYPE type, int from, int to,
               const Context& context) {
    XTensor sourceWhole;
    XTensor targetWhole;
    const XTensor source = dice.AnyView(shape, type, from, sourceWhole);
    XTensor target = dice.AnyView(shape, type, to, targetWhole);
    const std::vector<std::byte> sourceBytes = dice.Scramble(sourceWhole);
    std::vector<std::byte> expected = dice.Scramble(targetWhole);
    const Sizes reads = ByteOffsets(source, sourceWhole.data);
    const Sizes writes = ByteOffsets(target, targetWhole.data);
    for (std::size_t i = 0; i < reads.size(); ++i)
        std::memcpy(&expected[writes[i]], &sourceBytes[reads[i]], source.unitSize);

    CopyValues(source, target, context);
    if (from == to) context.Synchronize();
    EXPECT_TRUE(BytesOf(targetWhole) == expected)
        << DataTypeName(type) << shape.ToString() << " from " << from << " to " << to;
}

TEST_P(CopyTest, CopiesBetweenAnyViewsAndDevices) {
    const Context contexts[] = {{}, {.stream = Stream::Create(devID)}};
    Dice dice;
    for (int round = 0; round < 300; ++round) {
        const Shape shapes[] = {dice.AnyShape(8, 3), dice.AnyShape(4, 7), dice.AnyShape(2, 70),
                                dice.AnyShape(1, 3000)};
        CheckCopy(dice, shapes[dice.Between(0, 3)], kAllDataTypes[round % std::size(kAllDataTypes)],
                  round % 3 == 1 ? -1 : devID, round % 3 == 2 ? -1 : devID, contexts[round % 2]);
    }
}

TEST_P(CopyTest, RepeatsASourceWithZeroStridesIntoATemporaryView) {
    const XTensor pair = Counting({2}, devID);
    XTensor target = Counting({2, 3}, devID);
    CopyValues(WrapStrided(pair.data, {2, 2}, {0, 1}, X_INT, devID), SliceView(target, 1, 1, 3));
    EXPECT_THAT(Ints(target), ElementsAre(0, 0, 1, 3, 0, 1));
}

TEST_P(CopyTest, CopiesWithinOneBufferUnlessTheViewsOverlap) {
    XTensor a = Counting({6}, devID);
    EXPECT_REFUSED(CopyValues(SliceView(a, 0, 0, 3), SliceView(a, 0, 2, 5)), "overlaps the source");
    EXPECT_REFUSED(CopyValues(a, SliceView(a, 0, 5, -1, -1)), "overlaps the source");
    _CopyValues(&a, &a);
    CopyValues(SliceView(a, 0, 0, 6, 2), SliceView(a, 0, 1, 6, 2));
    EXPECT_THAT(Ints(a), ElementsAre(0, 0, 2, 2, 4, 4));
}

TEST_P(CopyTest, RefusesMismatchedTensors) {
    const XTensor a = Counting({2, 3}, devID);
    EXPECT_REFUSED(CopyValues(a, Counting({6}, devID)),
                   "the source is int32 [2, 3] but the target is int32 [6]");
    EXPECT_REFUSED(CopyValues(a, MakeTensor({2, 3}, X_FLOAT, devID)), "the target is float32");
    EXPECT_REFUSED(CopyValues(a, XTensor()), "the target is not initialised");
    EXPECT_REFUSED(CopyValues(Counting({2, 3}, devID), View(a)), "the target is a read-only view");
    EXPECT_REFUSED(_CopyValues(&a, nullptr), "the target is null");
}

TEST_P(CopyTest, FollowsBothTensorsStreams) {
    const XTensor a = Counting({300, 300}, devID);
    XTensor b = MakeTensor({300, 300}, X_INT, devID, {.stream = Stream::Create(devID)});
    XTensor c = MakeTensor({300, 300}, X_INT, devID, {.stream = Stream::Create(devID)});
    CopyValues(TransposeView(a, 0, 1), b);
    CopyValues(TransposeView(b, 0, 1), c);
    EXPECT_EQ(Ints(CopyToDevice(c, -1)), Ints(a));
}

TEST(GpuCopy, IsCapturedInAGraph) {
    KBEST_NEED_GPU();
    const Context context = {.stream = Stream::Create(0)};
    XTensor source = Counting({2, 2}, 0);
    XTensor turned = Counting({2, 2}, 0);
    XTensor target = Counting({2, 2}, 0);
    XTensor host = Counting({2, 2}, -1);
    const Graph graph = Graph::Capture(context.stream, [&] {
        CopyValues(TransposeView(source, 0, 1), turned, context);
        EXPECT_REFUSED(CopyValues(turned, TransposeView(host, 0, 1), context), "can be captured only if");
        CopyValues(turned, target, context);
    });
    EXPECT_EQ(graph.NodeCount(), 2U);
    for (const int value : {7, 8}) {
        source.Set2DInt(value, 0, 1);
        graph.Launch();
        context.Synchronize();
        EXPECT_THAT(Ints(target), ElementsAre(0, 2, value, 3));
    }
}

TEST(GpuCopy, IsCapturedToAndFromTheHost) {
    KBEST_NEED_GPU();
    const Context context = {.stream = Stream::Create(0)};
    XTensor in = Counting({2, 2}, -1);
    XTensor out = Counting({2, 2}, -1);
    XTensor device = Counting({2, 2}, 0);
    const Graph graph = Graph::Capture(context.stream, [&] {
        CopyValues(in, TransposeView(device, 0, 1), context);
        CopyValues(device, out, context);
    });
    in.Set2DInt(9, 0, 1);
    graph.Launch();
    context.Synchronize();
    EXPECT_THAT(Ints(out), ElementsAre(0, 2, 9, 3));
}

TEST(GpuCopy, IndexesPast32Bits) {
    KBEST_NEED_GPU();
    constexpr std::int64_t kRows = (std::int64_t{1} << 31) + 5;
    XMem pool(0, FREE_ON_THE_FLY);
    XTensor target = MakeTensor({kRows, 2}, X_INT8, 0, {.mem = &pool});
    target.SetZeroAll();
    const std::int8_t values[] = {3, 4};
    const XTensor pair = CopyToDevice(WrapTensor(values, {2}), 0);
    CopyValues(WrapStrided(pair.data, {kRows, 2}, {0, 1}, X_INT8, 0), target);
    for (const std::int64_t row : {std::int64_t{0}, kRows / 2, kRows - 1}) {
        EXPECT_THAT(SelectView(target, 0, row).ToVector<std::int8_t>(), ElementsAre(3, 4)) << row;
    }
}

}  // namespace
}  // namespace kbest::test
