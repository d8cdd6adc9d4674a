// TopKMerge against std::stable_sort of the whole axis.
#include <kbest/kbest.h>

#include <deque>
#include <random>

#include "support/bad_data.h"
#include "support/contexts.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/views.h"

namespace kbest::test::topk_merge_test {
namespace {

using std::int64_t;
using testing::ElementsAre;

constexpr int64_t kFar = int64_t{5} << 31;

// Cuts an axis into shards of unequal length, and takes each one's result from the reference. A shard has k
// slots or a few more, so short ones have empty slots. The shards are shuffled, and some are reversed.
class Sharded {
public:
    Sharded(const XTensor& whole, int dim, int count, int64_t k, bool largest, int64_t firstOffset = 0) {
        const int64_t n = whole.GetDim(dim);
        for (int i = 0; i < count; ++i) {
            const int64_t begin = n * i * i / (count * count);
            const int64_t end = n * (i + 1) * (i + 1) / (count * count);
            const int64_t slots = k + i % 3;
            const Selection best =
                ReferenceTopK(ToRows(SliceView(whole, dim, begin, end), dim), slots, largest);
            Rows index(i % 2 == 0 ? X_INT : X_INT64, best.index.outer, slots, best.index.inner);
            for (int64_t at = 0; at < slots * index.Count(); ++at) index.SetBits(at, best.index.Bits(at));

            const auto place = [&](const Rows& rows, Layout layout) {
                XTensor tensor =
                    MarkedView(whole.GetShape().With(dim, slots), rows.dataType, whole.devID, layout);
                tensor.SetData(rows.bytes.data(), tensor.unitNum);
                return &tensors_.emplace_back(i % 2 == 0 ? View(tensor)
                                                         : SliceView(tensor, dim, slots - 1, -1, -1));
            };
            shards.push_back({place(best.values, kAllLayouts[i % 4]), place(index, kAllLayouts[i / 2 % 4]),
                              firstOffset + begin});
        }
        std::shuffle(shards.begin(), shards.end(), std::mt19937(count));
    }

    std::vector<TopKShard> shards;

private:
    std::deque<XTensor> tensors_;
};

Selection Expected(const XTensor& whole, int dim, int64_t k, bool largest, int64_t firstOffset = 0) {
    Selection expected = ReferenceTopK(ToRows(whole, dim), k, largest);
    for (int64_t at = 0; at < k * expected.index.Count(); ++at) {
        const auto index = static_cast<int64_t>(expected.index.Bits(at));
        expected.index.SetBits(at, index < 0 ? index : index + firstOffset);
    }
    return expected;
}

class TopKMergeTest : public DeviceTest {
protected:
    [[nodiscard]] XTensor List(TENSOR_DATA_TYPE type, std::initializer_list<double> numbers) const {
        return ReshapeView(ToTensor(RowOf(type, numbers), devID), {std::ssize(numbers)});
    }

    void ExpectMerges(const Rows& input, int count, int64_t k, bool largest) const {
        const XTensor whole = ToTensor(input, devID);
        const auto [values, index] =
            TopKMerge(Sharded(whole, 1, count, k, largest, kFar).shards, 1, k, {.largest = largest});
        EXPECT_TRUE(HoldsSelection(Expected(whole, 1, k, largest, kFar), values, &index, 1))
            << DataTypeName(input.dataType) << " " << whole.ShapeString() << ", " << count << " shards, k "
            << k;
    }
};
KBEST_TEST_ON_ALL_DEVICES(TopKMergeTest);

TEST_P(TopKMergeTest, TiesGoToTheLowerGlobalIndexInEveryForm) {
    const XTensor values = ReshapeView(List(X_INT, {7, 9, 9, 7}), {2, 2});
    const XTensor index = ReshapeView(List(X_INT, {0, 1, 3, 2}), {2, 2});
    const XTensor late[] = {SelectView(values, 0, 0), SelectView(index, 0, 0)};
    const XTensor early[] = {SelectView(values, 0, 1), SelectView(index, 0, 1)};
    const std::vector<TopKShard> shards = {{&late[0], &late[1], 10}, {&early[0], &early[1]}};
    const std::vector<std::function<void(XTensor&, XTensor&)>> forms = {
        [&](XTensor& b, XTensor& i) { TopKMerge(shards, b, i, 0, 3); },
        [&](XTensor& b, XTensor& i) {
            TopKMerge(values, index, {10, 0}, b, i, -1, 3);
        },
        [&](XTensor& b, XTensor& i) {
            _TopKMerge(&values, &index, {10, 0}, &b, &i, 0, 3);
        },
        [&](XTensor& b, XTensor& i) {
            _TopKMerge(shards, &b, nullptr, 0, 3);
            i = TopKMerge({shards[1], shards[0]}, 0, 3, {.indexType = X_INT}).index;
        }};
    for (const auto& form : forms) {
        XTensor b = Marked({3}, X_INT, devID);
        XTensor global = b;
        form(b, global);
        EXPECT_THAT(b.ToVector<int>(), ElementsAre(9, 9, 7));
        EXPECT_THAT(global.ToVector<int>(), ElementsAre(3, 11, 2));
    }
    EXPECT_THAT(TopKMerge(values, index, {}, 0, 4).index.ToVector<int64_t>(), ElementsAre(1, 3, 0, 2));
}

TEST_P(TopKMergeTest, EveryTypeAndKindOfData) {
    int round = 0;
    for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
        for (const DataKind kind : kAllDataKinds) {
            SCOPED_TRACE(DataKindName(kind));
            const bool largest = ++round % 3 != 0;
            ExpectMerges(MakeRows(type, 2, 50, 2, kind, round), 4, 6, largest);
            ExpectMerges(MakeRows(type, 2, 900, 1, kind, round), 3, 200, !largest);
        }
    }
}

TEST_P(TopKMergeTest, AnyNumberOfShardsAndSlots) {
    for (const int count : {1, 2, 16, 17, 40}) {
        for (const int64_t k : {1, 31, 33})
            ExpectMerges(MakeRows(X_FLOAT, 3, 500, 1, DataKind::FewValued, k), count, k, true);
    }
    ExpectMerges(MakeRows(X_FLOAT, 1, 30000, 1, DataKind::Ties, 1), 3, 6000, true);
}

TEST_P(TopKMergeTest, EmptySlotsRankBelowTheWorstValueAndEndTheResult) {
    for (const int64_t k : {8, 300}) {
        for (const TENSOR_DATA_TYPE type : {X_FLOAT, X_INT64}) {
            for (const int64_t n : {0, 5}) {
                Rows input(type, 2, n, 1);
                for (int64_t i = 0; i < 2 * n; ++i) input.SetBits(i, LeastBits(type));
                ExpectMerges(input, 3, k, true);
            }
        }
    }
    // Whatever value they hold.
    const XTensor values = List(X_INT, {99, 1});
    const XTensor index = List(X_INT, {-1, 0});
    const XTensor none = MakeTensor({0}, X_INT, devID);
    const TopKResult merged = TopKMerge({{&none, &none, 0}, {&values, &index, 4}}, 0, 2);
    EXPECT_THAT(merged.values.ToVector<int>(), ElementsAre(1, INT32_MIN));
    EXPECT_THAT(merged.index.ToVector<int64_t>(), ElementsAre(4, -1));
    EXPECT_EQ(TopKMerge({{&values, &index, 4}}, 0, 0).index.GetShape(), Shape{0});
}

TEST_P(TopKMergeTest, AnyViewsAlongAnyDim) {
    const Shape shape{5, 6, 1, 7};
    for (const Layout layout : kAllLayouts) {
        for (int dim = 0; dim < shape.Order(); ++dim) {
            const XTensor whole =
                FilledView(shape, X_BFLOAT16, devID, Layout::Dense, DataKind::SignedZeros, dim);
            XTensor b = MarkedView(shape.With(dim, 3), X_BFLOAT16, devID, layout);
            XTensor index = MarkedView(shape.With(dim, 3), X_INT, devID, kAllLayouts[dim]);
            TopKMerge(Sharded(whole, dim, 4, 3, true).shards, b, index, dim, 3);
            EXPECT_TRUE(HoldsSelection(Expected(whole, dim, 3, true), b, &index, dim));
        }
    }
}

TEST_P(TopKMergeTest, GatheredTopKResultsInItsOwnScratchAndInAGraph) {
    const XTensor whole = ToTensor(MakeRows(X_FLOAT, 5, 4000, 1, DataKind::Ties, 1), devID);
    const std::vector<int64_t> offsets = {3000, 0, 2000, 1000};
    for (const int64_t k : {8, 500}) {
        XTensor values = MakeTensor({4, 5, k, 1}, X_FLOAT, devID);
        XTensor index = MakeTensor({4, 5, k, 1}, X_INT, devID);
        for (int i = 0; i < 4; ++i) {
            TopK(SliceView(whole, 1, offsets[i], offsets[i] + 1000), SelectView(values, 0, i),
                 SelectView(index, 0, i), 1, k, {.isSorted = false});
        }
        XTensor b = Marked({5, k, 1}, X_FLOAT, devID);
        XTensor global = Marked({5, k, 1}, X_INT, devID);
        RunInOwnContext(devID, TopKMergeScratchBytes(&values, &index, offsets, &b, &global, 1, k),
                        [&](const Context& context) {
                            TopKMerge(values, index, offsets, b, global, 1, k, {.context = context});
                        });
        EXPECT_TRUE(HoldsSelection(Expected(whole, 1, k, true), b, &global, 1));
    }
}

TEST_P(TopKMergeTest, ABadIndexCountsAsEmptyAndIsReported) {
    const XTensor values = List(X_INT, {9, 8});
    const auto merge = [&](double firstIndex, int64_t offset, TENSOR_DATA_TYPE indexType,
                           const std::optional<Fault>& expected) {
        const XTensor index = List(X_INT64, {firstIndex, 0});
        TopKResult out{MakeTensor({1}, X_INT, devID), MakeTensor({1}, indexType, devID)};
        EXPECT_EQ(FaultOf(devID,
                          [&] {
                              TopKMerge({{&values, &index, offset}}, out.values, out.index, 0, 1,
                                        {.indexType = indexType});
                          }),
                  expected);
        return out.index.GetInt64(0);
    };
    const Fault fault{"TopKMerge", "index", kFaultIndex, 0};
    EXPECT_EQ(merge(1, INT32_MAX - 1, X_INT, {}), INT32_MAX);
    EXPECT_EQ(merge(2, INT32_MAX - 1, X_INT, fault), INT32_MAX - 1);
    EXPECT_EQ(merge(0x1p62, int64_t{1} << 62, X_INT64, fault), int64_t{1} << 62);
    EXPECT_EQ(merge(-2, 10, X_INT64, fault), 10);
}

TEST_P(TopKMergeTest, AWrongCallSaysWhyAndWritesNothing) {
    XTensor values = FilledView({2, 3}, X_INT, devID, Layout::Dense, DataKind::Ascending, 1);
    const XTensor index = Marked({2, 3}, X_INT, devID);
    const XTensor taller = Marked({3, 3}, X_INT, devID);
    const XTensor floats = Marked({2, 3}, X_FLOAT, devID);
    XTensor b = Marked({2, 3}, X_INT, devID);
    XTensor global = b;
    const TopKShard good{&values, &index, 0};
    const auto with = [&](TopKShard second, int dim = 1, int64_t k = 3) {
        return [&, second, dim, k] { TopKMerge({good, second}, b, global, dim, k); };
    };
    ExpectError([&] { TopKMerge(std::vector<TopKShard>{}, 1, 0); }, "TopKMerge: there are 0 shards");
    ExpectError(with({&values, nullptr, 0}), "the index tensor of shard 1 is a null pointer");
    ExpectError(with({&values, &floats, 0}), "the index tensor of shard 1 is float32");
    ExpectError(with({&floats, &index, 0}), "the values tensor of shard 1 is float32");
    ExpectError(with({&values, &taller, 0}), "has shape [3, 3] but must have shape [2, 3]");
    ExpectError(with({&taller, &taller, 0}), "only at dim 1");
    ExpectError(with({&values, &index, -1}), "the offset of shard 1 is -1");
    ExpectError(with({&values, &index, kFar}), "the index output holds is 2147483647");
    ExpectError(with({&values, &global, 0}), "the index output overlaps the index tensor of shard 1");
    ExpectError(with(good, 2), "TopKMerge: dim");
    ExpectError(with(good, 1, -1), "k is -1");
    ExpectError(with(good, 1, 7), "k is 7 but the shards together have only 6");
    ExpectError(with(good, 1, 2), "the values output has shape [2, 3] but must have shape [2, 2]");
    ExpectError([&] { TopKMerge(values, index, {0}, 0, 1); }, "2 shards but the number of offsets is 1");
    ExpectError([&] { TopKMerge(List(X_INT, {1}), List(X_INT, {1}), {0}, 0, 1); },
                "need an axis for the shards");
    EXPECT_TRUE(IsAllMarked(b) && IsAllMarked(global));
}

}  // namespace
}  // namespace kbest::test::topk_merge_test
