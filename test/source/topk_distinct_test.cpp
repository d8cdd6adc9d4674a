// TopKDistinct against std::stable_sort and std::unique.
#include <kbest/kbest.h>

#include <limits>

#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/views.h"

namespace kbest::test::topk_distinct_test {
namespace {

using std::int64_t;
using testing::ElementsAre;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// `count` is int64.
void ExpectDistinct(const Rows& input, bool largest, const XTensor& b, const XTensor& index,
                    const XTensor& count, int dim) {
    const int64_t k = b.GetDim(dim);
    std::vector<int64_t> counts(input.Count());
    const Selection all = ReferenceTopK(input, input.n, largest);
    const auto isNew = [&](int64_t row, int64_t rank) {
        const bool differs = rank == 0 || !AreEqual(all.values, row, rank, rank - 1);
        counts[row] += differs ? 1 : 0;
        return differs;
    };
    const Selection expected = Keeping(all, k, isNew, largest);
    EXPECT_TRUE(HoldsSelection(expected, b, &index, dim));
    EXPECT_EQ(count.ToVector<int64_t>(), counts);
}

class TopKDistinctTest : public DeviceTest {
protected:
    void ExpectMatches(const Rows& input, int64_t k, bool largest) const {
        SCOPED_TRACE(MakeMessage(DataTypeName(input.dataType), ", n ", input.n, ", k ", k,
                                 largest ? " largest" : " smallest"));
        const auto [values, index, count] =
            TopKDistinct(ToTensor(input, devID), 1, k, {.largest = largest, .indexType = X_INT64});
        ExpectDistinct(input, largest, values, index, count, 1);
    }

    // A GPU takes several scans only of a large input, so there the row is repeated with a zero stride.
    void ExpectScansMatch(const Rows& row, int64_t k, bool largest) const {
        const XTensor once = ToTensor(row, devID);
        const int64_t rows = devID < 0 ? 1 : (1 << 21) / row.n + 1;
        const auto [values, index, count] =
            TopKDistinct(WrapStrided(once.data, {rows, row.n}, {0, 1}, row.dataType, devID), 1, k,
                         {.largest = largest, .indexType = X_INT64});
        ExpectDistinct(row, largest, SelectView(values, 0, rows - 1), SelectView(index, 0, rows - 1),
                       SelectView(count, 0, rows - 1), 0);
    }
};
KBEST_TEST_ON_ALL_DEVICES(TopKDistinctTest);

TEST_P(TopKDistinctTest, NansAreOneValueAndSoAreZeros) {
    Rows row = RowOf(X_FLOAT, {-0.0, 0.0, 1, 1, -kInfinity, 0.0, -kInfinity});
    row.SetBits(2, 0xFFC00001);
    row.SetBits(3, 0x7FC00000);
    const auto [values, index, count] = TopKDistinct(ToTensor(row, devID), 1, 5);
    EXPECT_THAT(index.ToVector<int>(), ElementsAre(2, 0, 4, -1, -1));
    EXPECT_THAT(count.ToVector<int>(), ElementsAre(3));
    EXPECT_EQ(count.GetShape(), (Shape{1, 1}));
    const Rows bits = ToRows(values, 1);
    EXPECT_THAT((std::array{bits.Bits(0), bits.Bits(1), bits.Bits(2), bits.Bits(4)}),
                ElementsAre(0xFFC00001, 0x80000000, 0xFF800000, 0xFF800000));
}

TEST_P(TopKDistinctTest, IndexAndCountAreOptional) {
    const XTensor a = ToTensor(RowOf(X_INT, {5, 9, 5, 9, 5, 1}), devID);
    XTensor b = Marked({1, 4, 1}, X_INT, devID);
    _TopKDistinct(&a, &b, nullptr, nullptr, 1, 4, {.largest = false});
    EXPECT_THAT(b.ToVector<int>(), ElementsAre(1, 5, 9, INT32_MAX));
}

TEST_P(TopKDistinctTest, EveryTypeAndKindOfData) {
    constexpr int64_t kSizes[] = {1, 2, 8, 31, 32, 33, 64, 65, 128, 129, 2500};
    int round = 0;
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        for (const DataKind kind : kAllDataKinds) {
            SCOPED_TRACE(DataKindName(kind));
            ExpectMatches(MakeRows(type, 2, 2500, 1, kind, round), kSizes[round % std::size(kSizes)], true);
            ExpectMatches(MakeRows(type, 1, 600, 3, kind, round),
                          std::min<int64_t>(kSizes[(round + 5) % std::size(kSizes)], 600), false);
            ++round;
        }
    }
}

TEST_P(TopKDistinctTest, LongRowsAreScannedInPiecesAndLevels) {
    ExpectScansMatch(MakeRows(X_FLOAT, 1, 300007, 1, DataKind::Ties, 1), 100, true);
    ExpectScansMatch(MakeRows(X_BFLOAT16, 1, 70001, 1, DataKind::Normal, 2), 50, false);
    ExpectScansMatch(MakeRows(X_DOUBLE, 1, 70001, 1, DataKind::FewValued, 3), 128, true);
    ExpectScansMatch(MakeRows(X_INT, 1, 70001, 1, DataKind::Ascending, 4), 8, true);
}

// The type's worst value has the least key, so no scan may follow it.
TEST_P(TopKDistinctTest, ARowThatEndsExactlyWithAScan) {
    for (const int different : {31, 32, 33, 63, 64, 65}) {
        Rows row(X_INT8, 1, 1000, 1);
        for (int i = 0; i < row.n; ++i) row.SetBits(i, 128 + i * 11 % 997 % different);
        ExpectScansMatch(row, 128, true);
    }
}

TEST_P(TopKDistinctTest, AnyViewsAlongAnyDim) {
    const Shape shape{3, 4, 2, 11};
    for (const Layout inputLayout : kAllLayouts) {
        for (const Layout outputLayout : kAllLayouts) {
            for (int dim = 0; dim < shape.Order(); ++dim) {
                const XTensor a = FilledView(shape, X_FLOAT, devID, inputLayout, DataKind::FewValued, dim);
                XTensor b = MarkedView(shape.With(dim, 2), X_FLOAT, devID, outputLayout);
                XTensor index = MarkedView(shape.With(dim, 2), X_INT, devID, inputLayout);
                XTensor count = MarkedView(shape.With(dim, 1), X_INT64, devID, outputLayout);
                TopKDistinct(a, b, index, count, dim, 2);
                ExpectDistinct(ToRows(a, dim), true, b, index, count, dim);
            }
        }
    }
}

TEST_P(TopKDistinctTest, RunsInItsOwnScratchAndInAGraph) {
    const Rows input = MakeRows(X_FLOAT16, 2, 40000, 1, DataKind::Normal, 1);
    const XTensor a = ToTensor(input, devID);
    for (const int64_t k : {30, 70, 30000}) {
        XTensor b = Marked({2, k, 1}, X_FLOAT16, devID);
        XTensor index = Marked({2, k, 1}, X_INT, devID);
        XTensor count = Marked({2, 1}, X_INT64, devID);
        RunInOwnContext(
            devID, TopKDistinctScratchBytes(&a, &b, &index, &count, 1, k),
            [&](const Context& context) { TopKDistinct(a, b, index, count, 1, k, {.context = context}); });
        ExpectDistinct(input, true, b, index, count, 1);
    }
}

TEST_P(TopKDistinctTest, NoSlotsCountZero) {
    for (const int64_t n : {0, 5}) {
        XTensor count = Marked({2}, X_INT, devID);
        TopKDistinct(MakeTensor({2, n}, X_FLOAT, devID), MakeTensor({2, 0}, X_FLOAT, devID),
                     MakeTensor({2, 0}, X_INT, devID), count, 1, 0);
        EXPECT_THAT(count.ToVector<int>(), ElementsAre(0, 0));
    }
    EXPECT_EQ(TopKDistinct(MakeTensor({0, 5}, X_FLOAT, devID), 1, 2).values.GetShape(), (Shape{0, 2}));
}

TEST_P(TopKDistinctTest, AWrongCallSaysWhyAndWritesNothing) {
    const XTensor a = FilledView({4, 5}, X_INT, devID, Layout::Dense, DataKind::Ascending, 1);
    XTensor b = Marked({4, 2}, X_INT, devID);
    XTensor index = b;
    XTensor count = Marked({4}, X_INT, devID);
    ExpectError([&] { TopKDistinct(a, b, index, count, 1, -1); }, "TopKDistinct: k is -1");
    ExpectError([&] { TopKDistinct(a, b, index, count, 1, 6); }, "has only 5 items");
    ExpectError([&] { TopKDistinct(a, b, index, count, 1, 3); }, "needs [4, 3]");
    ExpectError([&] { TopKDistinct(a, b, index, Marked({5}, X_INT, devID), 1, 2); },
                "the count output has shape [5]");
    ExpectError([&] { TopKDistinct(a, b, index, Marked({4}, X_FLOAT, devID), 1, 2); },
                "the count output is float32");
    ExpectError([&] { TopKDistinct(a, b, index, SelectView(b, 1, 0), 1, 2); }, "the count output overlaps");
    EXPECT_TRUE(IsAllMarked(b) && IsAllMarked(index) && IsAllMarked(count));
}

}  // namespace
}  // namespace kbest::test::topk_distinct_test
