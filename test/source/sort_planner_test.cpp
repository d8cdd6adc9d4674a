// Sort's GPU plans, with no GPU.
#include <gtest/gtest.h>

#include "select/cuda/sizes.h"
#include "sort/planner.h"
#include "support/topk_case.h"

namespace kbest::test::sort_planner_test {
namespace {

using sort::BlockPlan;
using sort::MergePlan;
using sort::PlanSort;
using sort::RadixPlan;
using std::int64_t;

constexpr DeviceLimits kH100 = {90, 132, 2048, 32, 233472, 232448, 16};

sort::Table Dense(int64_t outer, int64_t n, int64_t inner = 1, TENSOR_DATA_TYPE type = X_FLOAT) {
    return {nullptr, type, outer, inner, n, {n * inner, inner, 1}};
}

template <class Kind>
bool Chooses(const sort::Table& input, const DeviceLimits& limits = kH100) {
    return std::holds_alternative<Kind>(PlanSort(input, SortAlgorithm::Auto, limits));
}

TEST(SortPlannerTest, ChoosesByLengthAndSize) {
    EXPECT_TRUE(Chooses<BlockPlan>(Dense(65536, 1024)));
    EXPECT_TRUE(Chooses<MergePlan>(Dense(1, 32128)));
    EXPECT_TRUE(Chooses<RadixPlan>(Dense(1, 1 << 24)));
    EXPECT_TRUE(Chooses<MergePlan>(Dense(1, 8192)));
    EXPECT_TRUE(Chooses<MergePlan>(Dense(256, 32128)));
    EXPECT_TRUE(Chooses<RadixPlan>(Dense(1, 32128, 256)));
    EXPECT_TRUE(Chooses<RadixPlan>(Dense(256, 32128, 1, X_FLOAT16)));
    EXPECT_TRUE(Chooses<RadixPlan>(Dense(1, 1 << 20)));
    EXPECT_TRUE(Chooses<RadixPlan>(Dense(64, 131072)));
    EXPECT_TRUE(Chooses<BlockPlan>(Dense(4096, 8192)));
    EXPECT_TRUE(Chooses<MergePlan>(Dense(4096, 8192), kSmallCard));
}

TEST(SortPlannerTest, EveryBlockPlanFitsItsCard) {
    for (const DeviceLimits& limits : {kH100, kSmallCard}) {
        for (const TENSOR_DATA_TYPE type : {X_INT8, X_DOUBLE}) {
            for (int64_t n = 1; n <= sort::MaxBlockLength(type, limits); ++n) {
                for (const sort::Table& input :
                     {Dense(1, n, 1, type), Dense(99999, n, 1, type), Dense(3, n, 9999, type)}) {
                    const auto plan = std::get<BlockPlan>(PlanSort(input, SortAlgorithm::Block, limits));
                    const std::size_t bufferBytes =
                        std::size_t{plan.rows} * plan.pitch * select::ItemBytes(UnitSize(type));
                    ASSERT_TRUE(plan.rows * plan.threadsPerRow >= 1 &&
                                plan.rows * plan.threadsPerRow <= BlockPlan::kMaxThreads)
                        << n;
                    ASSERT_TRUE(plan.pitch >= n && plan.buffers[1].offset >= bufferBytes) << n;
                    ASSERT_LE(plan.buffers[1].offset + bufferBytes, plan.sharedBytes) << n;
                    ASSERT_LE(plan.sharedBytes, limits.sharedBytesPerBlock) << n;
                }
            }
        }
    }
}

TEST(SortPlannerTest, RadixBatchesBoundTheScratchAndTheirTagsFit) {
    for (const int64_t n : {1, 2, 1000, 16384, 65537, 1 << 22, (1 << 22) + 1, 1 << 28, INT32_MAX}) {
        for (const int64_t rows : {1, 3, 257, 100000, INT32_MAX}) {
            const auto plan = std::get<RadixPlan>(PlanSort(Dense(rows, n), SortAlgorithm::Radix, kH100));
            SCOPED_TRACE(testing::Message() << rows << " x " << n);
            ASSERT_TRUE(plan.batchRows >= 1 && plan.batchRows <= rows);
            EXPECT_LE(n, int64_t{1} << plan.indexBits);
            EXPECT_LE(plan.batchRows << plan.indexBits, int64_t{1} << 31);
            EXPECT_GE(plan.arrayBytes, static_cast<std::size_t>(4 * plan.batchRows * n));
            EXPECT_LE(plan.ScratchBytes(),
                      static_cast<std::size_t>(17 * std::max<int64_t>(n, 1 << 24) + (1 << 19)));
        }
    }
}

}  // namespace
}  // namespace kbest::test::sort_planner_test
