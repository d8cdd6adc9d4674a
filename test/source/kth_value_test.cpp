// KthValue against std::stable_sort.
#include <kbest/kbest.h>

#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/views.h"

namespace kbest::test::kth_value_test {
namespace {

using std::int64_t;
using testing::ElementsAre;

Selection Kth(const Rows& input, int64_t k, bool largest) {
    const Selection best = ReferenceTopK(input, k, largest);
    return Keeping(
        best, 1, [k](std::int64_t /*row*/, std::int64_t rank) { return rank == k - 1; }, largest);
}

using KthValueTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(KthValueTest);

TEST_P(KthValueTest, EveryFormCountsFromTheLargest) {
    const XTensor a = ReshapeView(ToTensor(RowOf(X_INT, {5, 9, 5, 9, 5, 1}), devID), {6});
    const auto [values, index] = KthValue(a, 0, 4);
    EXPECT_EQ(values.GetShape(), Shape{});
    EXPECT_EQ(values.Get0DInt(), 5);
    EXPECT_EQ(index.Get0DInt(), 2);
    EXPECT_THAT(KthValue(a, -1, 6, {.largest = false, .indexType = X_INT64, .keepDim = true})
                    .index.ToVector<int64_t>(),
                ElementsAre(3));

    XTensor b = Marked({1}, X_INT, devID);
    KthValue(a, b, 0, 6);
    EXPECT_THAT(b.ToVector<int>(), ElementsAre(1));
    _KthValue(&a, &b, nullptr, 0, 1);
    EXPECT_THAT(b.ToVector<int>(), ElementsAre(9));
}

TEST_P(KthValueTest, EveryTypeAndKindOfData) {
    constexpr int64_t kRanks[] = {1, 2, 50, 1024, 1025, 1500, 2999, 3000, 3001};
    int round = 0;
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        for (const DataKind kind : kAllDataKinds) {
            for (const bool largest : {true, false}) {
                const int64_t k = kRanks[++round % std::size(kRanks)];
                const Rows input = MakeRows(type, 1, 3001, round % 5 == 0 ? 3 : 1, kind, round);
                const auto [values, index] =
                    KthValue(ToTensor(input, devID), 1, k, {.largest = largest, .keepDim = true});
                EXPECT_TRUE(HoldsSelection(Kth(input, k, largest), values, &index, 1))
                    << DataTypeName(type) << " " << DataKindName(kind) << ", k " << k;
            }
        }
    }
}

TEST_P(KthValueTest, AnyViewsAlongAnyDim) {
    const Shape shape{3, 4, 2, 11};
    for (const Layout inputLayout : kAllLayouts) {
        for (const Layout outputLayout : kAllLayouts) {
            for (int dim = 0; dim < shape.Order(); ++dim) {
                const XTensor a =
                    FilledView(shape, X_FLOAT16, devID, inputLayout, DataKind::SignedZeros, dim);
                XTensor b = MarkedView(shape.With(dim, 1), X_FLOAT16, devID, outputLayout);
                XTensor index = MarkedView(shape.With(dim, 1), X_INT64, devID, inputLayout);
                KthValue(a, b, SelectView(index, dim, 0), dim, 2);
                EXPECT_TRUE(HoldsSelection(Kth(ToRows(a, dim), 2, true), b, &index, dim));
            }
        }
    }
}

TEST_P(KthValueTest, TheMedianOfLongRowsInItsOwnScratchAndInAGraph) {
    const Rows input = MakeRows(X_FLOAT, 2, 200001, 1, DataKind::Ties, 1);
    const XTensor a = ToTensor(input, devID);
    XTensor b = Marked({2, 1, 1}, X_FLOAT, devID);
    XTensor index = Marked({2, 1, 1}, X_INT, devID);
    RunInOwnContext(devID, KthValueScratchBytes(&a, &b, &index, 1, 100001),
                    [&](const Context& context) { KthValue(a, b, index, 1, 100001, {.context = context}); });
    EXPECT_TRUE(HoldsSelection(Kth(input, 100001, true), b, &index, 1));
}

TEST_P(KthValueTest, NoRowsGiveAnEmptyResult) {
    EXPECT_EQ(KthValue(MakeTensor({0, 5}, X_FLOAT, devID), 1, 2).index.GetShape(), Shape{0});
}

TEST_P(KthValueTest, AWrongCallSaysWhyAndWritesNothing) {
    XTensor a = FilledView({4, 5}, X_INT, devID, Layout::Dense, DataKind::Ascending, 1);
    XTensor b = Marked({4}, X_INT, devID);
    ExpectError([&] { KthValue(a, b, 1, 0); }, "KthValue: k is 0 but must be at least 1");
    ExpectError([&] { KthValue(a, b, 1, 6); }, "k is 6 but dim 1 of shape [4, 5] has only 5 items");
    ExpectError([&] { KthValue(MakeTensor({4, 0}, X_INT, devID), b, 1, 1); }, "has only 0 items");
    ExpectError([&] { KthValue(a, b, 0, 1); }, "the values output has shape [4]");
    ExpectError([&] { KthValue(a, b, b, 1, 1); }, "the index output overlaps the values output");
    ExpectError([&] { KthValue(a, SelectView(a, 1, 0), b, 1, 1); }, "overlaps the input");
    ExpectError([&] { KthValue(a, 1, 1, {.indexType = X_INT8}); }, "must be int32 or int64");
    EXPECT_TRUE(IsAllMarked(b));
}

}  // namespace
}  // namespace kbest::test::kth_value_test
