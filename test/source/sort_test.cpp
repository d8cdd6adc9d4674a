// Sort and SortMe against std::stable_sort, by every algorithm.
#include <kbest/kbest.h>

#include <bit>

#include "sort/planner.h"
#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/views.h"

#if KBEST_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace kbest::test::sort_test {
namespace {

using std::int64_t;
using testing::ElementsAre;

class SortTest : public DeviceTest {
protected:
    [[nodiscard]] int64_t MaxBlockLength(TENSOR_DATA_TYPE type) const {
        return devID < 0 ? 1000 : sort::MaxBlockLength(type, GDevs.GetGPU(devID).limits);
    }

    [[nodiscard]] std::vector<SortAlgorithm> Algorithms(TENSOR_DATA_TYPE type, int64_t n) const {
        if (devID < 0) return {SortAlgorithm::Auto};
        if (n > MaxBlockLength(type))
            return {SortAlgorithm::Auto, SortAlgorithm::Merge, SortAlgorithm::Radix};
        return {SortAlgorithm::Block, SortAlgorithm::Merge, SortAlgorithm::Radix};
    }

    // Sorts into guarded outputs, and then in place.
    void ExpectSorts(const Rows& input, bool descending, TENSOR_DATA_TYPE indexType = X_INT) const {
        const Selection expected = ReferenceTopK(input, input.n, descending);
        for (const SortAlgorithm algorithm : Algorithms(input.dataType, input.n)) {
            XTensor a = ToTensor(input, devID);
            SCOPED_TRACE(MakeMessage(DataTypeName(a.dataType), " ", a.ShapeString(), " ",
                                     SortAlgorithmName(algorithm),
                                     descending ? " descending" : " ascending"));
            const SortOptions options{.descending = descending, .algorithm = algorithm};
            const GuardedMemory valueMemory(devID, a.GetDataSizeInChar(), a.unitSize);
            const GuardedMemory indexMemory(devID, a.unitNum * UnitSize(indexType), UnitSize(indexType));
            XTensor b = WrapTensor(valueMemory.Data(), a.GetShape(), a.dataType, devID);
            XTensor index = WrapTensor(indexMemory.Data(), a.GetShape(), indexType, devID);
            Sort(a, b, index, 1, options);
            EXPECT_TRUE(HoldsSelection(expected, b, &index, 1));
            EXPECT_TRUE(valueMemory.GuardsAreIntact() && indexMemory.GuardsAreIntact());
            EXPECT_TRUE(ToRows(a, 1).bytes == input.bytes);

            SortMe(a, 1, options);
            EXPECT_TRUE(HoldsSelection(expected, a, nullptr, 1)) << "in place";
        }
    }
};
KBEST_TEST_ON_ALL_DEVICES(SortTest);

TEST_P(SortTest, EveryFormSortsDescendingByDefault) {
    const Rows row = RowOf(X_INT, {5, 9, 5, 9, 5, 1});
    const std::vector<std::function<void(XTensor&, XTensor&, XTensor&)>> forms = {
        [](XTensor& a, XTensor& b, XTensor& index) { Sort(a, b, index, 1); },
        [](XTensor& a, XTensor& b, XTensor& index) { _Sort(&a, &b, &index, -2); },
        [](XTensor& a, XTensor& b, XTensor& index) { SortMe(a, index, 1), b = a; },
        [](XTensor& a, XTensor& b, XTensor& index) { _SortMe(&a, &index, 1), b = a; },
        [](XTensor& a, XTensor& b, XTensor& index) { Sort(a, View(a), index, 1, {}), b = a; },
        [](XTensor& a, XTensor& b, XTensor& index) { Sort(a, b, 1), index = Sort(a, 1).index; },
        [](XTensor& a, XTensor& b, XTensor& index) { b = Sort(a, 1).values, SortMe(a, index, 1); }};
    for (const auto& form : forms) {
        XTensor a = ToTensor(row, devID);
        XTensor b = Marked(a.GetShape(), X_INT, devID);
        XTensor index = b;
        form(a, b, index);
        EXPECT_THAT(b.ToVector<int>(), ElementsAre(9, 9, 5, 5, 5, 1));
        EXPECT_THAT(index.ToVector<int>(), ElementsAre(1, 3, 0, 2, 4, 5));
    }
    EXPECT_THAT(
        Sort(ToTensor(row, devID), 1, {.descending = false, .indexType = X_INT64}).index.ToVector<int64_t>(),
        ElementsAre(5, 0, 2, 4, 1, 3));
}

TEST_P(SortTest, EveryTypeAndKindOfData) {
    std::uint64_t seed = 0;
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        for (const DataKind kind : kAllDataKinds) {
            SCOPED_TRACE(DataKindName(kind));
            ExpectSorts(MakeRows(type, 3, 1777, 1, kind, ++seed), true);
            ExpectSorts(MakeRows(type, 2, 77, 3, kind, ++seed), false, X_INT64);
        }
    }
}

TEST_P(SortTest, LengthsAroundEveryBoundary) {
    for (const int64_t unit : {1, 9}) {
        for (int64_t length = unit; length <= 20000; length *= 2) {
            for (int64_t n = std::max<int64_t>(length - 1, 1); n <= length + 1; ++n)
                ExpectSorts(MakeRows(X_FLOAT, 2, n, 1, DataKind::Ties, n), n % 2 == 0);
        }
    }
    for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_DOUBLE}) {
        for (const int64_t more : {0, 1})
            ExpectSorts(MakeRows(type, 1, MaxBlockLength(type) + more, 2, DataKind::NanPayloads, 1), true);
    }
}

TEST_P(SortTest, ManyRowsShareBlocksAndBatches) {
    ExpectSorts(MakeRows(X_INT8, 70001, 3, 1, DataKind::FewValued, 1), true);
    ExpectSorts(MakeRows(X_FLOAT16, 1501, 100, 1, DataKind::SignedZeros, 2), false);
    ExpectSorts(MakeRows(X_DOUBLE, 37, 20, 41, DataKind::NanPayloads, 3), true);
    ExpectSorts(MakeRows(X_FLOAT, 1, 1200, 1001, DataKind::Ties, 4), true);
}

TEST_P(SortTest, ANegativeNanIsLastInAnAscendingSort) {
    for (const int64_t n : {32, 33, 128, 129}) {
        Rows row = CountingRows(1, n);
        row.SetBits(2, 0xFFC00000);
        for (const SortAlgorithm algorithm : Algorithms(X_FLOAT, n)) {
            const auto [values, index] =
                Sort(ToTensor(row, devID), 1, {.descending = false, .algorithm = algorithm});
            EXPECT_EQ(index.GetInt(n - 1), 2);
            EXPECT_EQ(ToRows(values, 1).Bits(n - 1), 0xFFC00000);
        }
    }
}

TEST_P(SortTest, AnyViewsAlongAnyDim) {
    const Shape shape{3, 4, 2, 11};
    int round = 0;
    for (const Layout inputLayout : kAllLayouts) {
        for (const Layout valueLayout : kAllLayouts) {
            for (int dim = 0; dim < shape.Order(); ++dim) {
                for (const SortAlgorithm algorithm : Algorithms(X_FLOAT, 11)) {
                    SCOPED_TRACE(MakeMessage("round ", ++round, ", ", SortAlgorithmName(algorithm)));
                    XTensor a = FilledView(shape, X_FLOAT, devID, inputLayout, DataKind::SignedZeros, round);
                    XTensor b = MarkedView(shape, X_FLOAT, devID, valueLayout);
                    XTensor index = MarkedView(shape, X_INT, devID, kAllLayouts[(round + round / 4) % 4]);
                    const Selection expected = ReferenceTopK(ToRows(a, dim), shape[dim], true);
                    Sort(a, b, index, dim, {.algorithm = algorithm});
                    EXPECT_TRUE(HoldsSelection(expected, b, &index, dim));
                    index.SetZeroAll();
                    SortMe(a, index, dim, {.algorithm = algorithm});
                    EXPECT_TRUE(HoldsSelection(expected, a, &index, dim));
                }
            }
        }
    }
}

TEST_P(SortTest, ZeroStridesInAndGapsOut) {
    const XTensor row = ToTensor(RowOf(X_INT, {3, 8, 1}), devID);
    const XTensor repeated = WrapStrided(row.data, {2, 3}, {0, 1}, X_INT, devID);
    for (const SortAlgorithm algorithm : Algorithms(X_INT, 3)) {
        XTensor wide = Marked({2, 6}, X_INT, devID);
        Sort(repeated, SliceView(wide, 1, 0, 6, 2), 1, {.algorithm = algorithm});
        EXPECT_THAT(SelectView(wide, 0, 1).ToVector<int>(), ElementsAre(8, kMark, 3, kMark, 1, kMark));
        EXPECT_THAT(Sort(repeated, 0, {.algorithm = algorithm}).index.ToVector<int>(),
                    ElementsAre(0, 0, 0, 1, 1, 1));
    }
}

TEST_P(SortTest, EmptyTensorsGiveEmptyResults) {
    for (const Shape& shape : {Shape{0, 5}, Shape{4, 0}}) {
        const XTensor a = MakeTensor(shape, X_FLOAT, devID);
        const auto [values, index] = Sort(a, 1);
        EXPECT_EQ(index.GetShape(), shape);
        EXPECT_EQ(SortScratchBytes(&a, &values, &index, 1), 0U);
    }
}

TEST_P(SortTest, RunsInTheReportedScratchAndInAGraph) {
    const Rows input = MakeRows(X_FLOAT, 501, 2048, 1, DataKind::NanPayloads, 1);
    const Selection expected = ReferenceTopK(input, input.n, true);
    for (const SortAlgorithm algorithm : Algorithms(X_FLOAT, input.n)) {
        XTensor a = ToTensor(input, devID);
        XTensor b = Marked(a.GetShape(), X_FLOAT, devID);
        XTensor index = Marked(a.GetShape(), X_INT, devID);
        RunInOwnContext(devID, SortScratchBytes(&a, &b, &index, 1, {.algorithm = algorithm}),
                        [&](const Context& context) {
                            Sort(a, b, index, 1, {.algorithm = algorithm, .context = context});
                        });
        EXPECT_TRUE(HoldsSelection(expected, b, &index, 1)) << SortAlgorithmName(algorithm);
        RunInOwnContext(
            devID, SortScratchBytes(&a, &a, nullptr, 1, {.algorithm = algorithm}),
            [&](const Context& context) { SortMe(a, 1, {.algorithm = algorithm, .context = context}); });
        EXPECT_TRUE(HoldsSelection(expected, a, nullptr, 1)) << SortAlgorithmName(algorithm);
    }
}

TEST_P(SortTest, AFullPoolLeavesAnInPlaceSortsInputAlone) {
    const Rows input = MakeRows(X_FLOAT, 1, 100000, 1, DataKind::Normal, 1);
    XTensor a = ToTensor(input, devID);
    XMem pool(devID, FREE_ON_THE_FLY);
    pool.SetCap(kMemAlignment);
    EXPECT_THROW(SortMe(a, 1, {.context = {.mem = &pool}}), OutOfMemory);
    EXPECT_TRUE(ToRows(a, 1).bytes == input.bytes);
}

TEST_P(SortTest, AWrongCallSaysWhyAndWritesNothing) {
    XTensor a = FilledView({4, 4}, X_INT, devID, Layout::Dense, DataKind::Ascending, 1);
    XTensor b = Marked({4, 4}, X_INT, devID);
    XTensor index = b;
    ExpectError([&] { _Sort(nullptr, &b, &index, 1); }, "Sort: the input is a null pointer");
    ExpectError([&] { _Sort(&a, nullptr, &index, 1); }, "the values output is a null pointer");
    ExpectError([&] { Sort(a, b, index, 2); }, "Sort: dim");
    ExpectError([&] { Sort(a, Marked({4, 3}, X_INT, devID), index, 1); }, "has shape [4, 3]");
    ExpectError(
        [&] {
            Sort(a, Marked({4, 4}, X_FLOAT, devID), index, 1);
        },
        "is float32 but the input is int32");
    ExpectError([&] { Sort(a, b, Marked({4, 4}, X_INT8, devID), 1); }, "must be int32 or int64");
    ExpectError([&] { Sort(a, 1, {.indexType = X_FLOAT}); }, "must be int32 or int64");
    ExpectError([&] { Sort(b, TransposeView(b, 0, 1), index, 1); }, "the values output overlaps the input");
    ExpectError([&] { SortMe(b, b, 1); }, "SortMe: the index output overlaps");
    ExpectError([&] { SortMe(View(std::as_const(a)), index, 1); }, "read-only");
    ExpectError([&] { Sort(a, b, 1, {.algorithm = std::bit_cast<SortAlgorithm>(9)}); }, "the algorithm is 9");
    ExpectError([&] { Sort(WrapStrided(a.data, {int64_t{1} << 31}, {0}, X_INT, devID), 0); },
                "the limit is 2147483647");
    if (devID >= 0) {
        ExpectError(
            [&] {
                Sort(Marked({MaxBlockLength(X_INT) + 1}, X_INT, devID), 0,
                     {.algorithm = SortAlgorithm::Block});
            },
            "the block algorithm takes at most");
    }
    EXPECT_TRUE(IsAllMarked(b) && IsAllMarked(index));
}

// Rows with x[i] = i / 2 + row, whose order is known without a reference sort.
TEST(SortGpuTest, LongRowsAndSeveralBatches) {
    KBEST_NEED_GPU();
    for (const auto& [rows, n] : {std::pair{2, (1 << 22) + 2}, std::pair{259, 20000}}) {
        std::vector<int> items(std::size_t{1} * rows * n);
        for (int i = 0; i < rows * n; ++i) items[i] = i % n / 2 + i / n;
        const SortResult sorted = Sort(CopyToDevice(WrapTensor(items.data(), {rows, n}), 0), 1,
                                       {.algorithm = SortAlgorithm::Radix});
        const std::vector<int> values = sorted.values.ToVector<int>();
        const std::vector<int> index = sorted.index.ToVector<int>();
        int wrong = 0;
        for (int i = 0; i < rows * n; ++i) {
            const int source = (n - 1 - i % n) ^ 1;
            wrong += index[i] != source || values[i] != source / 2 + i / n ? 1 : 0;
        }
        EXPECT_EQ(wrong, 0) << rows << " x " << n;
    }
}

#if KBEST_WITH_CUDA
TEST(SortGpuTest, IgnoresTheCallersEarlierCudaError) {
    KBEST_NEED_GPU();
    int items[] = {1, 3, 2};
    const XTensor a = CopyToDevice(WrapTensor(items, {1, 3}), 0);
    ASSERT_EQ(cudaSetDevice(GDevs.GetGPUCount()), cudaErrorInvalidDevice);
    const SortResult sorted = Sort(a, 1, {.algorithm = SortAlgorithm::Radix});
    EXPECT_THAT(sorted.values.ToVector<int>(), ElementsAre(3, 2, 1));
}
#endif

}  // namespace
}  // namespace kbest::test::sort_test
