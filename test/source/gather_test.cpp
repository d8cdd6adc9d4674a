
#include <kbest/kbest.h>

#include "support/bad_data.h"
#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/views.h"

namespace kbest::test::gather_test {

using GatherTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(GatherTest);

// `indexSizes` has the source's order, with 1 wherever an entry serves a whole axis.
Numbers Reference(const Numbers& source, const Sizes& sizes, const Numbers& index, const Sizes& indexSizes,
                  std::size_t dim) {
    Sizes outputSizes = sizes;
    outputSizes[dim] = indexSizes[dim];
    Numbers output(CountOf(outputSizes, 0, sizes.size()));
    for (std::size_t i = 0; i < output.size(); ++i) {
        std::int64_t from = 0;
        std::int64_t entry = 0;
        for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
            const std::int64_t place = i / CountOf(outputSizes, axis + 1, sizes.size()) % outputSizes[axis];
            from = from * sizes[axis] + (axis == dim ? 0 : place);
            entry = entry * indexSizes[axis] + place % indexSizes[axis];
        }
        output[i] =
            source[from + static_cast<std::int64_t>(index[entry]) * CountOf(sizes, dim + 1, sizes.size())];
    }
    return output;
}

TEST_P(GatherTest, PicksRowsInNiuTensorsForms) {
    const XTensor table = TensorOf({3, 2}, {1, 2, 3, 4, 5, 6}, devID);
    const XTensor words = TensorOf({2, 2}, {2, 0, 2, 1}, devID, X_INT);
    const Numbers rows = {5, 6, 1, 2, 5, 6, 3, 4};
    const XTensor made = Gather(table, words, {});
    EXPECT_EQ(made.GetShape(), (Shape{2, 2, 2}));
    EXPECT_TRUE(Holds(made, rows));
    XTensor flat = MakeTensor({4, 2}, X_FLOAT, devID);
    _Gather(&table, &flat, &words);
    EXPECT_TRUE(Holds(flat, rows));
    EXPECT_TRUE(Holds(Gather(table, TransposeView(words, 0, 1)), {5, 6, 5, 6, 1, 2, 3, 4}));
    EXPECT_EQ(Gather(table, TensorOf({}, {1}, devID, X_INT64)).GetShape(), Shape{2});
    EXPECT_TRUE(Holds(Gather(table, words, 0), {5, 2, 5, 4}));
    EXPECT_FALSE((std::is_convertible_v<XTensor*, InputTensor>));
}

TEST_P(GatherTest, MatchesTheReferenceOnRandomViews) {
    std::mt19937_64 random(1);
    for (int round = 0; round < 420; ++round) {
        SCOPED_TRACE(round);
        const TENSOR_DATA_TYPE type = kAllDataTypes[round % std::size(kAllDataTypes)];
        const std::size_t order = 1 + random() % 4;
        const std::size_t dim = random() % order;
        const Sizes sizes = RandomSizes(order, {1, 2, 3, 6, 16}, random);
        Sizes outputSizes = sizes;
        outputSizes[dim] = 1 + static_cast<std::int64_t>(random() % 5);
        Sizes spread(order, 1);
        spread[dim] = outputSizes[dim];
        Sizes indexSizes = {spread[dim]};
        if (random() % 2 == 0) {
            indexSizes.resize(dim + 1 + random() % (order - dim));
            for (std::size_t axis = 0; axis < indexSizes.size(); ++axis) {
                if (random() % 4 != 0) spread[axis] = outputSizes[axis];
                indexSizes[axis] = spread[axis];
            }
        }
        RandomView s(sizes, type, devID, random);
        RandomView index(indexSizes, round % 2 == 0 ? X_INT : X_INT64, devID, random);
        RandomView t(outputSizes, type, devID, random);
        const Numbers source =
            FillRandomly(s.view, IsUnsigned(type) ? 0 : -120, type == X_BOOL ? 1 : 120, random);
        const Numbers entries = FillRandomly(index.view, 0, sizes[dim] - 1, random);
        Gather(s.view, t.view, index.view, static_cast<int>(dim) - (round % 3 == 0 ? s.view.order : 0));
        ASSERT_EQ(NumbersOf(t.view), Reference(source, sizes, entries, spread, dim));
        ASSERT_TRUE(t.GapsAreIntact());
    }
    Context{}.Synchronize();
}

TEST_P(GatherTest, ReordersCachesOfEveryAlignment) {
    std::mt19937_64 random(2);
    const XTensor parents = TensorOf({2, 3}, {2, 2, 0, 1, 0, 1}, devID, X_INT);
    for (const std::int64_t width : {1, 2, 4, 8, 16, 24, 20000}) {
        for (const std::int64_t gap : {0, 1, 4}) {
            XTensor store = MakeTensor({2, 3, width + gap}, X_INT8, devID);
            XTensor cache = SliceView(store, 2, 0, width);
            const Numbers source = FillRandomly(cache, -120, 120, random);
            EXPECT_TRUE(Holds(Gather(cache, parents, 1),
                              Reference(source, {2, 3, width}, NumbersOf(parents), {2, 3, 1}, 1)))
                << gap;
        }
    }
}

TEST_P(GatherTest, ABadIndexGivesZerosAndIsReported) {
    const XTensor s = TensorOf({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8}, devID);
    const auto gather = [&](std::int64_t badEntry, const XTensor& source, const XTensor& index, auto... dim) {
        XTensor t;
        EXPECT_EQ(FaultOf(devID, [&] { Gather(source, t, index, dim...); }),
                  (Fault{"Gather", "index", kFaultIndex, badEntry}));
        return t;
    };
    for (const double bad : {-1.0, 4.0, 7.0, 0x1p32, -0x1p63}) {
        EXPECT_TRUE(Holds(gather(0, s, TensorOf({2}, {bad, 1}, devID, X_INT64)), {0, 0, 0, 0, 5, 6, 7, 8}));
        EXPECT_TRUE(Holds(gather(1, s, TensorOf({2}, {1, bad}, devID, X_INT64), 1), {2, 0, 6, 0}));
    }
    EXPECT_TRUE(
        Holds(gather(0, MakeTensor({0, 2}, X_FLOAT, devID), TensorOf({1}, {0}, devID, X_INT)), {0, 0}));
    EXPECT_EQ(Gather(s, MakeTensor({0}, X_INT, devID), 1).GetShape(), (Shape{2, 0}));
    EXPECT_NO_THROW(Context{}.Synchronize());
}

TEST_P(GatherTest, RefusesWrongCalls) {
    XTensor s = MakeTensor({2, 3, 4}, X_FLOAT, devID);
    const XTensor index = TensorOf({2}, {1, 0}, devID, X_INT);
    const auto ints = [&](const Shape& shape) { return MakeTensor(shape, X_INT, devID); };
    ExpectError([&] { _Gather(&s, nullptr, &index); }, "Gather: the output is a null pointer");
    ExpectError([&] { Gather(s, s); }, "the index is float32 but must be int32 or int64");
    ExpectError([&] { Gather(s, s, index); }, "the output overlaps the source");
    ExpectError([&] { Gather(s, ints({2, 3, 4}), index); }, "the output is int32 but the source is float32");
    ExpectError([&] { Gather(s, s, index, 1); }, "has shape [2, 3, 4] but must have shape [2, 2, 4]");
    ExpectError([&] { Gather(s, index, 3); }, "Gather: dim");
    ExpectError([&] { Gather(ints({}), index); }, "Gather: dim");
    ExpectError([&] { Gather(s, ints({2, 3}), 2); }, "the index has shape [2, 3] but dim 2");
    ExpectError([&] { Gather(s, ints({3, 3}), 1); }, "the index has shape [3, 3] but dim 1");
    ExpectError([&] { Gather(s, ints({1, 1, 1, 1, 1, 1, 1})); }, "give 9 axes but the limit is 8");
}

TEST(GatherGraphTest, ReplaysWithANewIndex) {
    KBEST_NEED_GPU();
    const XTensor s = TensorOf({3, 2}, {1, 2, 3, 4, 5, 6}, 0);
    XTensor index = TensorOf({2}, {0, 0}, 0, X_INT);
    XTensor t = MakeTensor({2, 2}, X_FLOAT, 0);
    ReplayAfter([&](const Context& context) { Gather(s, t, index, {.context = context}); },
                [&] {
                    Fill(index, {2, 1});
                });
    EXPECT_TRUE(Holds(t, {5, 6, 3, 4}));
    ExpectError([&] { Gather(s, MakeTensor({2}, X_INT)); },
                "the index is on the CPU but the source is on GPU 0");
}

}  // namespace kbest::test::gather_test
