// The CPU planner: its choices on both sides of each threshold, and the promises that every plan keeps.
#include <gtest/gtest.h>

#include <array>
#include <string>

#include "support/dense_problem.h"
#include "topk/cpu/cpu_topk.h"
#include "topk/cpu/selector/selector.h"

namespace kbest::topk {
namespace {

using select::cpu::kVectorBytes;
using std::int64_t;
using test::DenseProblem;

CpuPlan AutoPlan(const Problem& problem, int threads = 1) {
    return PlanCpu(problem, TopKAlgorithm::Auto, threads, kVectorBytes);
}

TEST(CpuPlanTest, ARowInALaneIsAsLongAsTheVectorsAllow) {
    for (const int64_t vectorBytes : {16, 32, 64}) {
        const auto inLanes = [&](const Problem& problem) {
            return PlanCpu(problem, TopKAlgorithm::Auto, 1, vectorBytes).inLanes;
        };
        for (const auto& [type, most] : {std::pair(X_INT8, 10 * vectorBytes),
                                         {X_FLOAT16, 10 * vectorBytes},
                                         {X_FLOAT, 5 * vectorBytes},
                                         {X_DOUBLE, 5 * vectorBytes / 2}}) {
            for (const int64_t extra : {0, 1}) {
                EXPECT_EQ(inLanes(DenseProblem(500, most + extra, 1, 4, type)), extra == 0);
                EXPECT_EQ(inLanes(DenseProblem(8, most / 4 + extra, 1, 4, type)), extra == 0);
                EXPECT_EQ(inLanes(DenseProblem(1, 2 * most + extra, 32, 4, type)), extra == 0);
                EXPECT_EQ(inLanes(DenseProblem(500, most / 2 + extra, 8, 4, type)), extra == 0);
            }
        }
    }
}

TEST(CpuPlanTest, LanesNeedEnoughRowsOfOneLengthAndFewWinners) {
    EXPECT_STREQ(AutoPlan(DenseProblem(32, 200, 1, 128)).kernel, "row per lane");
    EXPECT_FALSE(AutoPlan(DenseProblem(32, 200, 1, 129)).inLanes);
    EXPECT_TRUE(AutoPlan(DenseProblem(32, 128, 1, 10, X_DOUBLE)).inLanes);
    EXPECT_FALSE(AutoPlan(DenseProblem(32, 128, 1, 11, X_DOUBLE)).inLanes);
    for (const int64_t k : {32, 33}) {
        Problem unsorted = DenseProblem(32, 200, 1, k);
        unsorted.sorted = false;
        EXPECT_EQ(AutoPlan(unsorted).inLanes, k == 32);
    }
    EXPECT_FALSE(AutoPlan(DenseProblem(7, 16, 7, 2)).inLanes);

    Problem ragged = DenseProblem(8, 16, 1, 2);
    ragged.lengths.data = &ragged;
    EXPECT_FALSE(AutoPlan(ragged).inLanes);
}

TEST(CpuPlanTest, LanesWakeNoIdleThreadAndLeaveFewWithoutWork) {
    const CpuPlan fewTiles = AutoPlan(DenseProblem(128, 256, 1, 128), 16);
    EXPECT_FALSE(fewTiles.inLanes);
    EXPECT_EQ(fewTiles.threads, 16);
    const CpuPlan enough = AutoPlan(DenseProblem(512, 256, 1, 128), 16);
    EXPECT_TRUE(enough.inLanes);
    EXPECT_EQ(enough.threads, 8);
}

TEST(CpuPlanTest, GroupsNeedALongRowAndThreeGroupsForTwoWinners) {
    EXPECT_STREQ(AutoPlan(DenseProblem(1, 512, 1, 4)).kernel, "group maxima");
    EXPECT_STREQ(AutoPlan(DenseProblem(1, 511, 1, 4)).kernel, "running bound");
    EXPECT_GT(AutoPlan(DenseProblem(1, 4800, 1, 100)).groups, 0);
    EXPECT_EQ(AutoPlan(DenseProblem(1, 4799, 1, 100)).groups, 0);
    EXPECT_GT(AutoPlan(DenseProblem(1, 19200, 1, 100, X_INT8)).groups, 0);
    EXPECT_EQ(AutoPlan(DenseProblem(1, 19199, 1, 100, X_INT8)).groups, 0);
}

TEST(CpuPlanTest, GroupsGrowWithTheItemsForEachWinner) {
    using select::cpu::GroupItems;
    EXPECT_EQ(GroupItems(127 * 64, 64, 8), 16);
    EXPECT_EQ(GroupItems(128 * 64, 64, 8), 32);
    EXPECT_EQ(GroupItems(8191, 1, 4), 128);
    EXPECT_EQ(GroupItems(8192, 1, 4), 256);
    EXPECT_EQ(GroupItems(1 << 30, 1, 4), select::cpu::kMaxGroupItems);
}

TEST(CpuPlanTest, AWholeRowIsSorted) {
    Problem whole = DenseProblem(4, 1000, 1, 1000);
    EXPECT_EQ(AutoPlan(whole).algorithm, TopKAlgorithm::Sort);
    EXPECT_EQ(AutoPlan(DenseProblem(4, 1000, 1, 999)).algorithm, TopKAlgorithm::Heap);
    whole.sorted = false;
    EXPECT_EQ(AutoPlan(whole).algorithm, TopKAlgorithm::Heap);
}

TEST(CpuPlanTest, AForcedFamilyIsKeptAndSaidSo) {
    for (const auto family : {TopKAlgorithm::Heap, TopKAlgorithm::Radix, TopKAlgorithm::Sort}) {
        for (const Problem& problem :
             {DenseProblem(100, 8, 1, 2), DenseProblem(1, 1 << 20, 3, 8), DenseProblem(1, 5000, 1, 5000)}) {
            const CpuPlan plan = PlanCpu(problem, family, 4, kVectorBytes);
            EXPECT_EQ(plan.algorithm, family);
            EXPECT_NE(std::string(plan.reason).find("forced"), std::string::npos);
            EXPECT_TRUE(family == TopKAlgorithm::Heap || (plan.groups == 0 && !plan.inLanes));
        }
    }
}

TEST(CpuPlanTest, ThreadsAreWokenOnlyForEnoughWork) {
    EXPECT_EQ(AutoPlan(DenseProblem(1, 130000, 1, 4), 16).threads, 1);
    EXPECT_EQ(AutoPlan(DenseProblem(1, 131072, 1, 4), 16).threads, 2);
    EXPECT_EQ(AutoPlan(DenseProblem(256, 192000, 1, 8), 16).threads, 16);
    EXPECT_EQ(AutoPlan(DenseProblem(256, 192000, 1, 8), 0).threads, 1);
}

TEST(CpuPlanTest, RowsAreSplitOnlyWhereThreadsWouldIdle) {
    EXPECT_EQ(AutoPlan(DenseProblem(1, 1 << 24, 1, 100), 16).pieces, 16);
    EXPECT_EQ(AutoPlan(DenseProblem(8, 1 << 20, 1, 100), 16).pieces, 2);
    EXPECT_GT(AutoPlan(DenseProblem(13, 1 << 20, 1, 100), 16).pieces, 1);
    EXPECT_EQ(AutoPlan(DenseProblem(14, 1 << 20, 1, 100), 16).pieces, 1);
    EXPECT_GT(AutoPlan(DenseProblem(17, 1 << 20, 1, 100), 16).pieces, 1);
    EXPECT_EQ(AutoPlan(DenseProblem(256, 1 << 20, 1, 100), 16).pieces, 1);
}

TEST(CpuPlanTest, APieceIsMuchLongerThanK) {
    EXPECT_EQ(AutoPlan(DenseProblem(1, 1 << 20, 1, 1 << 15), 16).pieces, 2);
    EXPECT_EQ(AutoPlan(DenseProblem(1, (1 << 20) - 1, 1, 1 << 15), 16).pieces, 1);
}

TEST(CpuPlanTest, OnlyStridedRowsAreCopied) {
    EXPECT_EQ(AutoPlan(DenseProblem(64, 48000, 1, 8)).tileItems, 0);
    EXPECT_EQ(AutoPlan(DenseProblem(64, 48000, 64, 8)).tileRows, 32);
    EXPECT_EQ(AutoPlan(DenseProblem(64, 48000, 3, 8)).tileRows, 3);

    Problem transposed = DenseProblem(64, 48000, 1, 8);
    transposed.input.strides = {1, 64, 0};
    EXPECT_EQ(AutoPlan(transposed).tileRows, 32);
}

TEST(CpuPlanTest, ScratchStaysWithinAnEighthOfTheInputAndFourMiB) {
    constexpr std::array<int64_t, 5> kCounts = {1, 3, 17, 64, 1000};
    for (const auto family : {TopKAlgorithm::Auto, TopKAlgorithm::Radix, TopKAlgorithm::Sort}) {
        for (const auto type : {X_INT8, X_FLOAT16, X_FLOAT, X_DOUBLE}) {
            for (int64_t n = 1; n < int64_t{1} << 31; n = 3 * n + 1) {
                for (const int64_t k : {1, 9, 128, 600, 2048}) {
                    for (std::size_t shape = 0; k <= n && shape < kCounts.size() * kCounts.size(); ++shape) {
                        const int64_t outer = kCounts[shape % kCounts.size()];
                        const int64_t inner = kCounts[shape / kCounts.size()];
                        for (const int threads : {1, 2, 16, 192}) {
                            const CpuPlan plan = PlanCpu(DenseProblem(outer, n, inner, k, type), family,
                                                         threads, kVectorBytes);
                            ASSERT_LE(plan.scratchBytes, outer * n * inner * UnitSize(type) / 8 + (4 << 20))
                                << outer << " x " << n << " x " << inner << ", k " << k << ", type " << type;
                            ASSERT_TRUE(plan.threads >= 1 && plan.threads <= threads);
                        }
                    }
                }
            }
        }
    }
}

}  // namespace
}  // namespace kbest::topk
