// Inputs of the kinds that broke other top-k libraries, with their answers spelled out.
#include <gmock/gmock.h>

#include <limits>
#include <vector>

#include "support/devices.h"
#include "support/encoding.h"
#include "support/reference.h"
#include "support/tensors.h"
#include "support/topk_case.h"

namespace kbest::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<std::int64_t> Sequence(std::int64_t first, std::int64_t count, std::int64_t step) {
    std::vector<std::int64_t> numbers(count);
    for (std::int64_t i = 0; i < count; ++i) numbers[i] = first + i * step;
    return numbers;
}

class TopKEdgeTest : public DeviceTest {
protected:
    // Holds the reference to the given answer for every row, and each family to the reference.
    void ExpectIndices(const Rows& input, const std::vector<std::int64_t>& answer, TopKCase c = {}) const {
        c.k = std::ssize(answer);
        const Rows index = ReferenceTopK(input, c.k, c.largest).index;
        for (std::int64_t slot = 0; slot < input.outer * c.k; ++slot) {
            ASSERT_EQ(DecodeInteger(X_INT64, index.Bits(slot)), answer[slot % c.k]) << "slot " << slot;
        }
        ExpectEveryFamilyMatches(devID, c, input);
    }
};
KBEST_TEST_ON_ALL_DEVICES(TopKEdgeTest);

TEST_P(TopKEdgeTest, NanIsGreatest) {
    Rows row = RowOf(X_FLOAT, {4, 0, 7, -2});
    row.SetBits(1, 0x7FC00000);
    ExpectIndices(row, {1, 2});
}

TEST_P(TopKEdgeTest, NegativeNanComesLastInAscendingOrder) {
    for (const std::int64_t n : {32, 33, 128, 129}) {
        Rows row = CountingRows(1, n);
        row.SetBits(2, 0xFFC00000);
        std::vector<std::int64_t> answer = Sequence(0, n, 1);
        answer.erase(answer.begin() + 2);
        answer.push_back(2);
        ExpectIndices(row, answer, {.largest = false});
    }
}

TEST_P(TopKEdgeTest, PaddingNeverOutranksData) {
    ExpectIndices(RowOf(X_FLOAT, {-kInfinity, -kInfinity, 2.5, -kInfinity, -kInfinity, -kInfinity}),
                  {2, 0, 1, 3});
}

TEST_P(TopKEdgeTest, SignedZerosTieAndKeepTheirBits) {
    const Rows row = RowOf(X_FLOAT, {-0.0, 0.0, -1});
    const Rows values = ReferenceTopK(row, 2, true).values;
    EXPECT_EQ(values.Bits(0), 0x80000000U);
    EXPECT_EQ(values.Bits(1), 0U);
    ExpectIndices(row, {0, 1});
}

TEST_P(TopKEdgeTest, LowerIndexWinsATie) {
    const Rows row = RowOf(X_INT, {5, 9, 5, 9, 5, 1});
    ExpectIndices(row, {1, 3, 0});
    ExpectIndices(row, {5, 0, 2}, {.largest = false});
}

TEST_P(TopKEdgeTest, WinnersMayAllFallToOneThread) {
    Rows row(X_FLOAT, 1, 2048, 1);
    for (int i = 0; i < 2048; ++i) row.SetBits(i, Encode(X_FLOAT, i % 512 == 0 ? 10 - (i >> 9) : -i));
    ExpectIndices(row, {0, 512, 1024, 1536});
}

TEST_P(TopKEdgeTest, NegativeHalvesKeepTheirOrder) {
    for (const TENSOR_DATA_TYPE type : {X_FLOAT16, X_BFLOAT16}) {
        ExpectIndices(RowOf(type, {-3, -2, -1, -0.5, 0.25, 1}), {5, 4, 3, 2});
    }
}

TEST_P(TopKEdgeTest, Int64KeepsWhatADoubleWouldRound) {
    Rows row(X_INT64, 1, 3, 1);
    for (int i = 0; i < 3; ++i) row.SetBits(i, (std::uint64_t{1} << 62) + i);
    ExpectIndices(row, {2, 1});
}

TEST_P(TopKEdgeTest, LengthsAroundPowersOfTwo) {
    for (std::int64_t power = 4; power <= 8192; power *= 2) {
        for (const std::int64_t n : {power - 1, power, power + 1})
            ExpectIndices(CountingRows(1, n), Sequence(n - 1, 3, -1));
    }
}

TEST_P(TopKEdgeTest, KAroundKernelBoundaries) {
    for (const std::int64_t k : {256, 257, 1025, 2049, 3841, 5000})
        ExpectIndices(CountingRows(1, 5000), Sequence(4999, k, -1));
}

TEST_P(TopKEdgeTest, AFullCandidateBufferLosesNothing) {
    constexpr std::int64_t kN = 16385;
    Rows rows(X_FLOAT, 33, kN, 1);
    for (std::int64_t i = 0; i < 33 * kN; ++i) rows.SetBits(i, 0x3F800000 + i % kN);
    ExpectIndices(rows, Sequence(16384, 512, -1));
}

TEST_P(TopKEdgeTest, RowsNeedNoAlignment) {
    ExpectIndices(CountingRows(3, 1001), {1000, 999}, {.misalignment = 1});
}

TEST_P(TopKEdgeTest, AFewFiniteValuesAmongInfinities) {
    Rows row(X_FLOAT16, 1, 255616, 1);
    for (int i = 0; i < row.n; ++i) row.SetBits(i, Encode(X_FLOAT16, i < 200 ? i : kInfinity));
    ExpectIndices(row, Sequence(0, 129, 1), {.largest = false});
}

TEST_P(TopKEdgeTest, MoreRowsThanAGridHasInYOrZ) {
    ExpectEveryFamilyMatches(devID, {.outer = 70001, .n = 5, .k = 2});
    ExpectEveryFamilyMatches(devID, {.n = 5, .inner = 70001, .k = 2});
    ExpectEveryFamilyMatches(devID, {.outer = 70001, .n = 3, .inner = 2, .k = 2});
}

TEST(TopKCheck, RejectsWhatIsOnlyNearlyRight) {
    const Selection expected = ReferenceTopK(RowOf(X_FLOAT, {-0.0, 7, 7}), 3, true);
    const auto holds = [&](const Rows& values, const Rows& index, bool sorted) -> bool {
        const XTensor indexTensor = ToTensor(index, -1);
        return HoldsSelection(expected, ToTensor(values, -1), &indexTensor, 1, sorted);
    };
    EXPECT_TRUE(holds(RowOf(X_FLOAT, {7, 7, -0.0}), RowOf(X_INT, {1, 2, 0}), true));
    EXPECT_FALSE(holds(RowOf(X_FLOAT, {7, 7, 0.0}), RowOf(X_INT, {1, 2, 0}), true));
    EXPECT_FALSE(holds(RowOf(X_FLOAT, {7, 7, -0.0}), RowOf(X_INT, {2, 1, 0}), true));
    EXPECT_TRUE(holds(RowOf(X_FLOAT, {7, 7, -0.0}), RowOf(X_INT, {2, 1, 0}), false));
    EXPECT_FALSE(holds(RowOf(X_FLOAT, {7, 7, -0.0}), RowOf(X_INT, {1, 1, 0}), false));
}

}  // namespace
}  // namespace kbest::test
