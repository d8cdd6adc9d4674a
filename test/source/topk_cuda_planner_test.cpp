// The GPU planner: its promises on every architecture, with no GPU, and both sides of its thresholds on one.
#include <gtest/gtest.h>
#include <kbest/devices.h>
#include <kbest/error.h>

#include <cmath>
#include <random>
#include <set>

#include "safety/topk_shapes.h"
#include "support/dense_problem.h"
#include "support/devices.h"
#include "support/topk_case.h"
#include "topk/cuda/planner.h"
#include "topk/cuda/shapes.h"

namespace kbest::test {
namespace {

using std::int64_t;
using topk::CudaPlan;
using topk::Problem;

constexpr std::size_t kKiB = 1024;
constexpr DeviceLimits kH100 = {90, 132, 2048, 32, 228 * kKiB, 227 * kKiB, 16};
constexpr DeviceLimits kCards[] = {
    kSmallCard,
    {80, 108, 2048, 32, 164 * kKiB, 163 * kKiB, 1},
    {86, 84, 1536, 16, 100 * kKiB, 99 * kKiB, 1},
    {89, 128, 1536, 24, 100 * kKiB, 99 * kKiB, 1},
    kH100,
    {100, 148, 2048, 32, 228 * kKiB, 227 * kKiB, 8},
    {120, 170, 1536, 24, 100 * kKiB, 99 * kKiB, 8},
    {87, 2, 1536, 16, 100 * kKiB, 48 * kKiB, 1},
};

CudaPlan Planned(const Problem& problem, const DeviceLimits& limits = kH100,
                 TopKAlgorithm family = TopKAlgorithm::Auto) {
    const std::optional<CudaPlan> plan = topk::PlanCuda(problem, family, limits);
    if (!plan) throw std::logic_error("the family does not fit");
    return *plan;
}

void ExpectWithinLimits(const Problem& problem, const CudaPlan& plan, const DeviceLimits& limits) {
    std::visit([&](const auto& kernel) { EXPECT_LE(kernel.sharedBytes, limits.sharedBytesPerBlock); },
               plan.kernel);
    if (const auto* radix = std::get_if<topk::BlockRadixPlan>(&plan.kernel)) {
        EXPECT_LE(radix->clusterSize, limits.maxClusterSize);
        EXPECT_GE(radix->capacity, problem.K());
        EXPECT_TRUE(radix->threads % 32 == 0 && radix->threads <= 1024);
        EXPECT_LT(plan.batchRows * radix->clusterSize, int64_t{1} << 31);
    }
    if (const auto* stripes = std::get_if<topk::StripesPlan>(&plan.kernel)) {
        EXPECT_LE(stripes->block.clusterSize, limits.maxClusterSize);
        EXPECT_LT(plan.batchRows * stripes->block.clusterSize, int64_t{1} << 31);
    }
    if (const auto* sieve = std::get_if<topk::SievePlan>(&plan.kernel)) {
        EXPECT_LE(sieve->clusterSize, limits.maxClusterSize);
        EXPECT_GT(int64_t{sieve->sliceCapacity} * sieve->leastSlices, problem.K());
        EXPECT_GE(sieve->capacity, sieve->sliceCapacity);
    }
    EXPECT_TRUE(plan.batchRows >= 1 && plan.batchRows <= topk::Rows(problem) &&
                plan.batchRows < int64_t{1} << 31);
    if (problem.K() <= 2048) {
        EXPECT_LE(static_cast<double>(plan.scratchBytes), topk::InputBytes(problem) / 8 + (4 << 20));
    }
    if (plan.batchRows > 1) {
        EXPECT_LE(plan.scratchBytes, topk::kScratchCap + 4096);
    }
    EXPECT_STRNE(plan.reason, "");
}

// Without a bound, every element of an ascending row would enter its heap.
TEST(TopKCudaPlanner, HeapsOfLongRowsStartFromABoundHoweverManyRows) {
    for (const DeviceLimits& limits : kCards) {
        for (int64_t rows = 8192; rows <= 1 << 23; rows *= 4) {
            const CudaPlan plan = Planned(DenseProblem(1, 2048, rows, 8), limits, TopKAlgorithm::Heap);
            EXPECT_GT(std::get<topk::HeapPlan>(plan.kernel).parts, 0) << rows << " rows";
        }
    }
}

// Small sizes are as likely as large ones.
Problem RandomProblem(std::mt19937_64& random, bool isContiguous) {
    const auto upTo = [&](double most) {
        return static_cast<int64_t>(std::pow(most, static_cast<double>(random() % 1001) / 1000));
    };
    const int64_t n = upTo(0x7FFFFFFF);
    const int64_t rows = upTo(0x1p36 / static_cast<double>(n));
    const int64_t inner = isContiguous ? 1 : upTo(static_cast<double>(rows));
    Problem problem = DenseProblem(rows / inner, n, inner, upTo(static_cast<double>(n)),
                                   kAllDataTypes[random() % std::size(kAllDataTypes)]);
    problem.sorted = random() % 2 == 0;
    return problem;
}

constexpr TopKAlgorithm kEveryFamily[] = {TopKAlgorithm::Auto, TopKAlgorithm::Heap, TopKAlgorithm::Radix,
                                          TopKAlgorithm::Sort};

TEST(TopKCudaPlanner, EveryPlanFitsItsCard) {
    std::mt19937_64 random(7);
    for (int trial = 0; trial < 30000 && !HasFailure(); ++trial) {
        const Problem problem = RandomProblem(random, trial % 2 == 0);
        const DeviceLimits& limits = kCards[random() % std::size(kCards)];
        for (const auto family : kEveryFamily) {
            SCOPED_TRACE(testing::Message() << "trial " << trial << ", " << TopKAlgorithmName(family));
            const std::optional<CudaPlan> plan = topk::PlanCuda(problem, family, limits);
            ASSERT_EQ(plan.has_value(), problem.K() <= topk::MaxK(family, problem.input.type, limits));
            if (!plan) continue;
            EXPECT_TRUE(family == TopKAlgorithm::Auto ? plan->algorithm != family
                                                      : plan->algorithm == family);
            ExpectWithinLimits(problem, *plan, limits);
        }
    }
}

// kbest_kernel_cases runs these shapes under compute-sanitizer.
TEST(TopKCudaPlanner, TheSanitizersShapesReachEveryKernelThatAPlanLaunches) {
    std::mt19937_64 random(11);
    for (const DeviceLimits& limits : kCards) {
        const auto shapes = safety::SmallestTopKShapes(limits);
        std::set<std::string> missed;
        for (int trial = 0; trial < 10000; ++trial) {
            const Problem problem = RandomProblem(random, trial % 2 == 0);
            for (const auto family : kEveryFamily) {
                const std::optional<CudaPlan> plan = topk::PlanCuda(problem, family, limits);
                if (!plan) continue;
                for (const std::string& kernel : safety::TopKKernels(problem, *plan)) {
                    if (!shapes.contains(kernel)) missed.insert(kernel);
                }
            }
        }
        EXPECT_EQ(missed, std::set<std::string>{}) << "sm_" << limits.computeCapability;
    }
}

// The planner picks the 16-bit sieves for so few shapes that random problems seldom show them.
TEST(TopKCudaPlanner, TheSanitizersShapesReachEachSieve) {
    const auto shapes = safety::SmallestTopKShapes(kH100);
    for (const std::string type : {"float32", "float16", "bfloat16"}) {
        for (const char* kernel : {" sieve", " sieve in clusters"}) {
            const auto& [shape, plansForSmallCard] = shapes.at(type + kernel);
            const TopKPlan plan = PlanTopK({shape.batch, shape.beams, shape.n}, shape.type, -1, shape.k,
                                           plansForSmallCard ? kSmallCard : kH100);
            EXPECT_EQ(plan.kernel, std::string("sieve"));
            EXPECT_LT(shape.Elements(), 100000) << type << kernel;
        }
    }
}

TEST(TopKCudaPlanner, TheSortTakesOverOneStepPastSharedMemory) {
    for (const DeviceLimits& limits : kCards) {
        for (const TENSOR_DATA_TYPE type : kAllDataTypes) {
            for (const auto family : {TopKAlgorithm::Heap, TopKAlgorithm::Radix}) {
                const int64_t k = topk::MaxK(family, type, limits);
                const Problem fits = DenseProblem(1000, 30000, 1, k, type);
                ExpectWithinLimits(fits, Planned(fits, limits, family), limits);
                EXPECT_FALSE(topk::PlanCuda(DenseProblem(1000, 30000, 1, k + 1, type), family, limits));
            }
            // No sample is of use where k is half the row.
            const int64_t past = topk::MaxK(TopKAlgorithm::Radix, type, limits) + 1;
            EXPECT_EQ(Planned(DenseProblem(1000, 2 * past - 1, 1, past, type), limits).algorithm,
                      TopKAlgorithm::Sort);
        }
    }
}

TEST(TopKCudaPlanner, EachKernelHasItsShapes) {
    EXPECT_STREQ(topk::KernelName(Planned(DenseProblem(100000, 64, 1, 8))), "sorting networks");
    EXPECT_STREQ(topk::KernelName(Planned(DenseProblem(1, 4096, 20000, 8))), "shared-memory heaps");
    EXPECT_STREQ(topk::KernelName(Planned(DenseProblem(64, 50000, 1, 8))), "stripe maxima");
    EXPECT_STREQ(topk::KernelName(Planned(DenseProblem(256, 50000, 1, 50))), "block radix select");
    EXPECT_STREQ(topk::KernelName(Planned(DenseProblem(64, 500000, 1, 2000))), "sieve");
    EXPECT_STREQ(topk::KernelName(Planned(DenseProblem(1, 1 << 24, 1, 1 << 20))),
                 "grid radix select and segmented sort");
}

TEST(TopKCudaPlanner, ADecodersStepIsOneLaunchWithNoScratch) {
    const CudaPlan plan = Planned(DenseProblem(4, 32128, 1, 8));
    EXPECT_EQ(plan.scratchBytes, 0U);
    EXPECT_GT(std::get<topk::StripesPlan>(plan.kernel).block.clusterSize, 1);
}

// The chance that `least` or more of `count` events happen, each with chance p.
double Tail(int count, double p, int least) {
    double sum = 0;
    for (int i = least; i <= count; ++i) {
        const double ways =
            std::exp(std::lgamma(count + 1) - std::lgamma(i + 1) - std::lgamma(count - i + 1));
        sum += ways * std::pow(p, i) * std::pow(1 - p, count - i);
    }
    return sum;
}

TEST(TopKCudaPlanner, EachGuessFailsForOneRowInAMillion) {
    for (const topk::Guess& guess : topk::kGuesses) {
        const int sets = 1 << guess.quorum.setShift;
        // That the sampled ones of the best `times` x k items make the quorum.
        const auto chance = [&](double times) {
            const double ofPart = -std::expm1(-guess.sampledWinners * times / 32 / sets);
            return Tail(sets, Tail(32, ofPart, static_cast<int>(guess.quorum.quota)),
                        static_cast<int>(guess.quorum.sets));
        };
        EXPECT_NEAR(chance(1), 0.9e-6, 0.15e-6) << guess.sampledWinners;
        EXPECT_NEAR(chance(guess.medianKept), 0.5, 0.05) << guess.sampledWinners;
        EXPECT_LT(1 - chance(guess.mostKept), 1.2e-6) << guess.sampledWinners;
    }
}

// In a descending or tied row, the samples raise their parts in order, and the one that completes the quorum
// is the bound.
TEST(TopKCudaPlanner, GuessesHoldForSortedRows) {
    int sieved = 0;
    for (const int64_t rows : {1, 8, 64, 100}) {
        for (int64_t n = 30011; n < 1 << 21; n += n / 3) {
            for (int64_t k = 512; k < n / 2; k += k / 5) {
                const CudaPlan plan = Planned(DenseProblem(rows, n, 1, k));
                const auto* sieve = std::get_if<topk::SievePlan>(&plan.kernel);
                if (sieve == nullptr) continue;
                ++sieved;
                const select::Quorum quorum = sieve->quorum;
                const unsigned last = ((quorum.quota - 1) << quorum.setShift) + quorum.sets - 1;
                unsigned sample = 0;
                while (sieve->PartOfSample(sample) < last) ++sample;
                const int64_t itemsPerSample = int64_t{sieve->spacing} * 4;
                EXPECT_GE(sample * itemsPerSample, k) << rows << " x " << n;
                EXPECT_LE((sample + 1) * itemsPerSample, int64_t{sieve->capacity} * sieve->clusterSize)
                    << rows << " x " << n << ", k = " << k;
            }
        }
    }
    EXPECT_GT(sieved, 100);
}

// All of a plan that does not change with every size.
struct Signature {
    static std::string Of(const topk::Pyramid& pyramid) {
        std::string text = pyramid.bypassesCache ? "bypass " : "";
        for (int i = 0; i < pyramid.levels; ++i) text += std::to_string(pyramid.maxima[i].groupShift);
        return text;
    }
    std::string operator()(const topk::NetworkPlan& plan) const {
        return MakeMessage("network ", plan.kept, ' ', plan.laneShift);
    }
    std::string operator()(const topk::HeapPlan& plan) const {
        return MakeMessage("heap ", plan.threads, ' ', plan.rowShift, ' ', plan.sampleStride);
    }
    std::string operator()(const topk::BlockRadixPlan& plan) const {
        const int fused = plan.hasFusedLevel ? plan.pyramid.maxima[plan.pyramid.levels].groupShift : -1;
        return MakeMessage("radix ", Of(plan.pyramid), ' ', fused, ' ', plan.threads, ' ', plan.clusterSize);
    }
    std::string operator()(const topk::StripesPlan& plan) const {
        return MakeMessage("stripes ", plan.block.threads, ' ', plan.block.clusterSize, ' ',
                           plan.quorum.setShift);
    }
    std::string operator()(const topk::SievePlan& plan) const {
        return MakeMessage("sieve ", plan.threads, ' ', plan.clusterSize, ' ', plan.quorum.setShift, ' ',
                           plan.quorum.quota, ' ', plan.samplesWholeVectors);
    }
    std::string operator()(const topk::GridRadixPlan& plan) const {
        return MakeMessage("sort ", Of(plan.pyramid), ' ',
                           plan.levels[0].countBlocks > 1 ? "shared " : "alone ", plan.buckets.count);
    }
};

// Finds the thresholds along one size by bisection, so that retuning them costs no coverage.
class TopKCudaThresholds : public testing::TestWithParam<bool> {
protected:
    void SetUp() override { KBEST_NEED_GPU(); }

    // Runs both sides of every place where the plan changes as `size` goes from its value in `c` to `last`.
    void ExpectBothSidesMatch(TopKCase c, int64_t TopKCase::*size, int64_t last) {
        c.limits = GetParam() ? kSmallCard : GDevs.GetGPU(0).limits;
        const auto signatureAt = [&](int64_t value) {
            c.*size = value;
            return std::visit(
                Signature{}, Planned(DenseProblem(c.outer, c.n, c.inner, c.k, c.dataType), *c.limits).kernel);
        };
        int thresholds = 0;
        for (int64_t low = c.*size; low < last;) {
            const std::string before = signatureAt(low);
            int64_t high = std::min(last, low + 1 + low / 8);
            const bool changes = signatureAt(high) != before;
            while (changes && high - low > 1) {
                const int64_t middle = (low + high) / 2;
                (signatureAt(middle) == before ? low : high) = middle;
            }
            for (c.*size = low; changes && c.*size <= high; ++(c.*size)) {
                c.data = kAllDataKinds[++c.seed % kAllDataKinds.size()];
                ExpectTopKMatches(0, c);
            }
            thresholds += changes ? 1 : 0;
            low = high;
        }
        EXPECT_GT(thresholds, 0);
    }
};

INSTANTIATE_TEST_SUITE_P(Gpu, TopKCudaThresholds, testing::Bool(),
                         [](const auto& card) { return card.param ? "SmallCard" : "ThisCard"; });

TEST_P(TopKCudaThresholds, AlongN) {
    ExpectBothSidesMatch({.n = 8, .k = 8}, &TopKCase::n, 10000000);
    ExpectBothSidesMatch({.dataType = X_BFLOAT16, .outer = 70, .n = 50, .k = 50}, &TopKCase::n, 300000);
    ExpectBothSidesMatch({.dataType = X_DOUBLE, .outer = 2, .n = 1500, .k = 1500}, &TopKCase::n, 2500000);
    ExpectBothSidesMatch({.n = 4, .inner = 8200, .k = 4}, &TopKCase::n, 1200);
}

TEST_P(TopKCudaThresholds, AlongK) {
    ExpectBothSidesMatch({.outer = 3, .n = 100003}, &TopKCase::k, 100003);
    ExpectBothSidesMatch({.dataType = X_INT8, .outer = 600, .n = 700}, &TopKCase::k, 700);
    ExpectBothSidesMatch({.dataType = X_FLOAT16, .n = 300, .inner = 8200}, &TopKCase::k, 300);
    ExpectBothSidesMatch({.dataType = X_INT64, .n = 20000, .inner = 5}, &TopKCase::k, 20000);
}

TEST_P(TopKCudaThresholds, AlongRows) {
    ExpectBothSidesMatch({.n = 40001, .k = 50}, &TopKCase::outer, 300);
    ExpectBothSidesMatch({.n = 9001, .k = 10}, &TopKCase::outer, 2100);
    ExpectBothSidesMatch({.n = 700, .k = 12}, &TopKCase::outer, 6000);
    ExpectBothSidesMatch({.n = 1100, .k = 6}, &TopKCase::inner, 9000);
}

}  // namespace
}  // namespace kbest::test
