// Every launch shape must give the right answer, not only those that the planner chooses today.
#include <gtest/gtest.h>
#include <kbest/context.h>
#include <kbest/devices.h>
#include <kbest/tensor_view.h>

#include <functional>
#include <random>

#include "support/dense_problem.h"
#include "support/devices.h"
#include "support/tensors.h"
#include "support/topk_case.h"
#include "topk/cuda/kernels.h"
#include "topk/cuda/planner.h"
#include "topk/cuda/shapes.h"

namespace kbest::test {
namespace {

using std::int64_t;

class TopKCudaShapes : public testing::Test {
protected:
    void SetUp() override { KBEST_NEED_GPU(); }

    int Between(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }

    // Small sizes are as likely as large ones.
    int64_t SizeUpTo(int64_t most) {
        const int bits = Between(0, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(most))));
        return std::min<int64_t>(most, 1 + static_cast<int64_t>(random_() % (std::uint64_t{1} << bits)));
    }

    TopKCase DrawCase(int64_t mostN, int64_t mostK) {
        TopKCase c;
        c.dataType = kAllDataTypes[random_() % std::size(kAllDataTypes)];
        c.n = std::max(SizeUpTo(mostN), SizeUpTo(mostN));
        c.k = std::max(SizeUpTo(std::min(c.n, mostK)), SizeUpTo(std::min(c.n, mostK)));
        const int64_t rows = std::clamp<int64_t>(200000 / c.n, 2, 300);
        c.inner = Between(0, 2) == 0 ? SizeUpTo(rows) : 1;
        c.outer = SizeUpTo(rows / c.inner);
        c.largest = Between(0, 1) == 0;
        c.sorted = Between(0, 1) == 0;
        c.data = kAllDataKinds[random_() % kAllDataKinds.size()];
        c.seed = random_();
        c.misalignment = Between(0, 1) * Between(1, 15);
        c.lengths = Between(0, 3) == 0 ? IntKind::Int64 : IntKind::None;
        return c;
    }

    int DrawThreads(int mostShift) {
        return 32 * (Between(0, 3) == 0 ? Between(1, 1 << mostShift) : 1 << Between(0, mostShift));
    }
    topk::StripesShape DrawStripes() { return {DrawThreads(4), 1 << Between(0, 4), Between(0, 5)}; }
    topk::SieveShape DrawSieve() {
        return {.threads = DrawThreads(5),
                .clusterSize = 1 << Between(0, 4),
                .guess = Between(0, std::ssize(topk::kGuesses) - 1),
                .samplesWholeVectors = Between(0, 1) == 0,
                .prefetchedTiles = Between(0, 2)};
    }

    // Runs `count` random cases, each with a shape from `drawShape` that fits it. `alter` may change
    // its plan.
    template <class DrawShape>
    void ExpectShapesMatch(int count, int64_t mostN, int64_t mostK, const DrawShape& drawShape,
                           const std::function<void(topk::CudaPlan&)>& alter = {}) {
        while (count > 0 && !HasFailure()) {
            const TopKCase c = DrawCase(mostN, mostK);
            topk::Problem problem = DenseProblem(c.outer, c.n, c.inner, c.k, c.dataType);
            problem.largest = c.largest;
            problem.sorted = c.sorted;
            std::optional<topk::CudaPlan> plan = topk::PlanFor(problem, drawShape(), GDevs.GetGPU(0).limits);
            if (!plan) continue;
            // Smaller batches fit the same scratch.
            if (Between(0, 3) == 0) plan->batchRows = (plan->batchRows + 2) / 3;
            if (alter) alter(*plan);
            ExpectPlanMatches(c, problem, *plan);
            --count;
        }
    }

private:
    void ExpectPlanMatches(const TopKCase& c, topk::Problem problem, const topk::CudaPlan& plan) {
        SCOPED_TRACE(testing::Message() << c << "\n" << topk::Describe(plan));
        const Rows rows = MakeRows(c.dataType, c.outer, c.n, c.inner, c.data, c.seed);
        const std::size_t unit = UnitSize(c.dataType);
        const GuardedMemory input(0, rows.bytes.size(), c.misalignment * unit);
        WrapTensor(input.Data(), {c.outer, c.n, c.inner}, c.dataType, 0)
            .SetData(rows.bytes.data(), rows.Count() * c.n);
        const GuardedMemory values(0, rows.Count() * c.k * unit);
        const GuardedMemory index(0, rows.Count() * c.k * sizeof(int));
        const GuardedMemory scratch(0, plan.scratchBytes);
        const GuardedMemory deviceLengths(0, rows.Count() * sizeof(int64_t));
        std::vector<int64_t> lengths;
        if (c.lengths != IntKind::None) {
            for (int64_t row = 0; row < rows.Count(); ++row) lengths.push_back(c.n - SizeUpTo(c.n + 1) + 1);
            lengths[0] = SizeUpTo(c.n + 1) - 1;
            WrapTensor(deviceLengths.Data(), {rows.Count()}, X_INT64, 0)
                .SetData(lengths.data(), rows.Count());
            problem.lengths.data = deviceLengths.Data();
        }
        problem.input.data = input.Data();
        problem.values.data = values.Data();
        problem.index.data = index.Data();

        if constexpr (KBEST_WITH_CUDA) {
            ASSERT_NO_THROW(topk::RunCuda(problem, plan, scratch.Data(), nullptr));
        }
        ASSERT_NO_THROW(Context{}.Synchronize());

        const XTensor indexTensor = WrapTensor(index.Data(), {c.outer, c.k, c.inner}, X_INT, 0);
        EXPECT_TRUE(HoldsSelection(ReferenceTopK(rows, c.k, c.largest, lengths),
                                   WrapTensor(values.Data(), {c.outer, c.k, c.inner}, c.dataType, 0),
                                   &indexTensor, 1, c.sorted));
        EXPECT_TRUE(values.GuardsAreIntact() && index.GuardsAreIntact() && scratch.GuardsAreIntact());
    }

    std::mt19937_64 random_{2024};
};

TEST_F(TopKCudaShapes, Networks) {
    ExpectShapesMatch(300, topk::NetworkPlan::kMaxLength, topk::NetworkPlan::kMaxKept,
                      [&] { return topk::NetworkShape{Between(0, 5)}; });
}

TEST_F(TopKCudaShapes, Heaps) {
    ExpectShapesMatch(300, 30000, 200, [&] {
        const int threadShift = Between(5, 9);
        const int rowShift = Between(0, threadShift);
        return topk::HeapShape{1 << threadShift, rowShift,
                               rowShift < threadShift ? Between(0, 1) * Between(1, 16) : 0};
    });
}

TEST_F(TopKCudaShapes, BlockRadix) {
    ExpectShapesMatch(800, 300000, 12000, [&] {
        const int fusedShift = Between(topk::kNoGroups, 5);
        return topk::BlockRadixShape{.threads = 1 << Between(5, 10),
                                     .clusterSize = fusedShift == topk::kNoGroups ? 1 : 1 << Between(0, 4),
                                     .fusedShift = fusedShift,
                                     .levels = Between(0, 1) * Between(1, topk::Pyramid::kMaxLevels),
                                     .groupShifts = {Between(0, 5), Between(0, 5), Between(0, 5)}};
    });
}

TEST_F(TopKCudaShapes, Stripes) {
    ExpectShapesMatch(1000, 500000, 700, [&] { return DrawStripes(); });
}

// No set can meet this quota, so every item reaches the bound.
TEST_F(TopKCudaShapes, StripesThatOverflow) {
    ExpectShapesMatch(
        150, 500000, 700, [&] { return DrawStripes(); },
        [](topk::CudaPlan& plan) { std::get<topk::StripesPlan>(plan.kernel).quorum.quota = 33; });
}

TEST_F(TopKCudaShapes, Sieve) {
    ExpectShapesMatch(1000, 500000, 40000, [&] { return DrawSieve(); });
}

// A quota of 1 guesses far too high, and one of 32 far too low.
TEST_F(TopKCudaShapes, SieveThatGuessesWrong) {
    ExpectShapesMatch(
        200, 300000, 20000, [&] { return DrawSieve(); },
        [&](topk::CudaPlan& plan) {
            std::get<topk::SievePlan>(plan.kernel).quorum.quota = Between(0, 1) == 0 ? 1 : 32;
        });
}

// As in a green context.
TEST_F(TopKCudaShapes, SieveInASmallerCluster) {
    ExpectShapesMatch(
        200, 300000, 20000, [&] { return DrawSieve(); },
        [&](topk::CudaPlan& plan) {
            int& size = std::get<topk::SievePlan>(plan.kernel).clusterSize;
            size = std::max(size >> Between(1, 4), 1);
        });
}

TEST_F(TopKCudaShapes, BucketsThatOverflow) {
    ExpectShapesMatch(
        150, 300000, 300000,
        [&] {
            return topk::GridRadixShape{topk::kNoGroups, 1 << Between(6, 12)};
        },
        [](topk::CudaPlan& plan) {
            topk::BucketPlan& buckets = std::get<topk::GridRadixPlan>(plan.kernel).buckets;
            buckets.capacity = std::max(buckets.capacity / 3, buckets.tiles + 1);
        });
}

TEST_F(TopKCudaShapes, SegmentedSort) {
    ExpectShapesMatch(500, 300000, 300000, [&] {
        return topk::GridRadixShape{Between(0, 1) == 0 ? topk::kNoGroups : Between(0, 5),
                                    Between(0, 2) == 0 ? 0 : 1 << Between(4, 12)};
    });
}

}  // namespace
}  // namespace kbest::test
