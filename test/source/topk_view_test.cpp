// Strided tensors: in place where their axes collapse, and through copies where they do not.
#include <gmock/gmock.h>
#include <kbest/kbest.h>

#include <algorithm>
#include <random>

#include "support/devices.h"
#include "support/tensors.h"
#include "support/topk_case.h"
#include "support/views.h"
#include "topk/call.h"

namespace kbest::test {
namespace {

using testing::ElementsAre;

using TopKViewTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(TopKViewTest);

void Fill(XTensor& view, DataKind kind, std::uint64_t seed) {
    view.SetData(MakeRows(view.dataType, 1, view.unitNum, 1, kind, seed).bytes.data(), view.unitNum);
}

// For new, contiguous outputs.
void ExpectMatchesWithoutCopies(const XTensor& a, int dim, std::int64_t k) {
    const Selection expected = ReferenceTopK(ToRows(a, dim), k, true);
    for (const TopKAlgorithm family : FamiliesThatFit(a.devID, a.dataType, k)) {
        EXPECT_EQ(PlanTopK(a, dim, k, {.algorithm = family}).copyBytes, 0U);
        const auto [values, index] = TopK(a, dim, k, {.algorithm = family});
        EXPECT_TRUE(HoldsSelection(expected, values, &index, dim))
            << TopKAlgorithmName(family) << " along dim " << dim << " of " << a.ShapeString();
    }
}

TEST_P(TopKViewTest, StridedOutputSparesItsGaps) {
    const XTensor a = ToTensor(RowOf(X_FLOAT, {3, 8, 1, 9, 4, 7}), devID);
    XTensor slots = MakeTensor({1, 6, 1}, X_FLOAT, devID);
    for (const TopKAlgorithm family : FamiliesThatFit(devID, X_FLOAT, 3)) {
        slots.SetZeroAll();
        TopK(a, SliceView(slots, 1, 0, 6, 2), 1, 3, {.algorithm = family});
        EXPECT_THAT(slots.ToVector<float>(), ElementsAre(9, 0, 8, 0, 7, 0));
    }
}

TEST_P(TopKViewTest, OutputsMayInterleaveWithEachOther) {
    const XTensor a = ToTensor(RowOf(X_INT, {30, 80, 10, 90}), devID);
    XTensor pairs = MakeTensor({1, 4, 1}, X_INT, devID);
    TopK(a, SliceView(pairs, 1, 0, 4, 2), SliceView(pairs, 1, 1, 4, 2), 1, 2);
    EXPECT_THAT(pairs.ToVector<int>(), ElementsAre(90, 3, 80, 1));
}

TEST_P(TopKViewTest, EveryAxisOfOrderEight) {
    XTensor a = MakeTensor({3, 2, 4, 1, 3, 2, 5, 3}, X_FLOAT, devID);
    Fill(a, DataKind::Ties, 1);
    for (int dim = 0; dim < a.order; ++dim) ExpectMatchesWithoutCopies(a, dim, (a.dimSize[dim] + 1) / 2);
}

TEST_P(TopKViewTest, ADecodersViewsNeedNoCopy) {
    XTensor logits = MakeTensor({4, 3, 20001}, X_FLOAT16, devID);
    Fill(logits, DataKind::Normal, 2);
    ExpectMatchesWithoutCopies(SelectView(logits, 1, 2), 1, 8);             // the last step
    ExpectMatchesWithoutCopies(SliceView(logits, 2, 1, 20000), 2, 8);       // a padded vocabulary
    ExpectMatchesWithoutCopies(SliceView(logits, 1, 1, 3), 2, 8);           // some of the beams
    ExpectMatchesWithoutCopies(SliceView(logits, 2, 20000, -1, -1), 2, 8);  // reversed
    ExpectMatchesWithoutCopies(SliceView(logits, 2, 0, 20001, 3), 2, 300);
    ExpectMatchesWithoutCopies(TransposeView(logits, 0, 2), 0, 8);
    ExpectMatchesWithoutCopies(WrapStrided(logits.data, {5, 20001}, {0, 1}, X_FLOAT16, devID), 1, 8);
    ExpectMatchesWithoutCopies(WrapStrided(logits.data, {5, 20001}, {1, 0}, X_FLOAT16, devID), 1, 8);
    ExpectMatchesWithoutCopies(WrapStrided(logits.data, {50, 2000}, {7, 1}, X_FLOAT16, devID), 1,
                               8);  // sliding windows
}

// Returns whether the call needed copies.
bool ExpectRandomViewsMatch(int devID, std::uint64_t seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    std::mt19937_64 random(seed);
    const auto upTo = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random() % most); };
    std::vector<std::int64_t> sizes(upTo(6));
    for (std::int64_t& size : sizes) size = upTo(4);
    const int dim = static_cast<int>(random() % sizes.size());
    const std::int64_t n = sizes[dim] = upTo(seed % 4 == 0 ? 3000 : 40);
    const std::int64_t k = upTo(std::min<std::int64_t>(n, 100));
    const TENSOR_DATA_TYPE type = kAllDataTypes[seed % std::size(kAllDataTypes)];

    RandomView a(sizes, type, devID, random);
    Fill(a.view, DataKind::Ties, seed);
    sizes[dim] = k;
    RandomView values(sizes, type, devID, random);
    RandomView index(sizes, upTo(2) == 1 ? X_INT : X_INT64, devID, random);
    sizes[dim] = 1;
    if (upTo(2) == 1) sizes.erase(sizes.begin() + dim);
    RandomView lengthView(sizes, X_INT64, devID, random);
    std::vector<std::int64_t> lengths(upTo(2) == 1 ? lengthView.view.unitNum : 0);
    for (std::int64_t& length : lengths) length = upTo(n + 1) - 1;
    if (!lengths.empty()) lengthView.view.SetData(lengths.data(), std::ssize(lengths));

    const Selection expected = ReferenceTopK(ToRows(a.view, dim), k, true, lengths);
    TopKOptions options{.lengths = lengths.empty() ? nullptr : &lengthView.view};
    TopKPlan plan;
    for (const TopKAlgorithm family : FamiliesThatFit(devID, type, k)) {
        options.algorithm = family;
        plan = PlanTopK(a.view, values.view, index.view, dim, k, options);
        const GuardedMemory scratch(devID, plan.scratchBytes);
        options.context = {.scratch = scratch.Data(), .scratchBytes = plan.scratchBytes};
        TopK(a.view, values.view, index.view, dim, k, options);
        EXPECT_TRUE(HoldsSelection(expected, values.view, &index.view, dim)) << plan;
        EXPECT_TRUE(values.GapsAreIntact()) << plan;
        EXPECT_TRUE(index.GapsAreIntact()) << plan;
        EXPECT_TRUE(scratch.GuardsAreIntact()) << plan;
    }
    return plan.copyBytes > 0;
}

TEST_P(TopKViewTest, RandomStrides) {
    int copied = 0;
    for (int seed = 0; seed < 200 && !HasFailure(); ++seed)
        copied += ExpectRandomViewsMatch(devID, seed) ? 1 : 0;
    EXPECT_GT(copied, 40);
    EXPECT_LT(copied, 160);
}

TEST_P(TopKViewTest, CopiesTheOutputsRatherThanTheInput) {
    const XTensor a = MakeTensor({4, 4, 4, 1000}, X_FLOAT, devID);
    const XTensor permuted = PermuteView(a, {2, 1, 0, 3});
    EXPECT_EQ(PlanTopK(permuted, 3, 2).copyBytes, 64 * 2 * (sizeof(float) + sizeof(int)));
}

topk::Problem ProblemOf(const XTensor& a, XTensor&& values, int dim) {
    const Context context;
    const topk::Call call({&a, &values, nullptr, nullptr, nullptr}, {dim, values.dimSize[dim], {}}, context);
    const core::Rows rows(call);
    EXPECT_EQ(rows.CopyBytes(), 0U);
    return call.ProblemOf(rows);
}

std::vector<std::int64_t> SizesAndStrides(const topk::Problem& p) {
    const core::Table& t = p.input;
    return {t.outer, t.length, t.inner, t.strides.outer, t.strides.along, t.strides.inner};
}

// The result would be right either way, but the backends choose their kernels by these numbers.
TEST(TopKLayout, PutsTheNearestRowsOnTheInnerAxis) {
    const XTensor a = MakeTensor({2, 3, 5, 7});
    EXPECT_THAT(SizesAndStrides(ProblemOf(a, MakeTensor({2, 3, 5, 2}), 3)), ElementsAre(30, 7, 1, 7, 1, 0));
    EXPECT_THAT(SizesAndStrides(ProblemOf(a, MakeTensor({1, 3, 5, 7}), 0)),
                ElementsAre(1, 2, 105, 0, 105, 1));
    EXPECT_THAT(SizesAndStrides(ProblemOf(a, MakeTensor({2, 2, 5, 7}), 1)),
                ElementsAre(2, 3, 35, 105, 35, 1));
    EXPECT_THAT(SizesAndStrides(ProblemOf(PermuteView(a, {3, 2, 1, 0}),
                                          PermuteView(MakeTensor({2, 3, 5, 2}), {3, 2, 1, 0}), 0)),
                ElementsAre(30, 7, 1, 7, 1, 0));
}

}  // namespace
}  // namespace kbest::test
