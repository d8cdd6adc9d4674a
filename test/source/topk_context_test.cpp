// TopK among pools, threads, streams and graphs.
#include <gmock/gmock.h>
#include <kbest/kbest.h>

#include <algorithm>
#include <thread>

#include "support/devices.h"
#include "support/tensors.h"
#include "support/topk_case.h"

#if KBEST_WITH_CUDA
#include <cuda_runtime_api.h>
#endif

namespace kbest::test {
namespace {

using testing::Each;

// A [outer, n, inner] input with its outputs and their right contents, ready for use on any stream.
struct Work {
    Work(int devID, const Rows& rows, std::int64_t myK)
        : k(myK),
          a(ToTensor(rows, devID)),
          values(MakeTensor({rows.outer, k, rows.inner}, rows.dataType, devID)),
          index(MakeTensor({rows.outer, k, rows.inner}, X_INT, devID)),
          expected(ReferenceTopK(rows, k, true)) {
        Clear();
    }

    void Clear() {
        values.SetZeroAll();
        index.SetZeroAll();
        Context{}.Synchronize();
    }
    void Run(const TopKOptions& options) { TopK(a, values, index, 1, k, options); }
    [[nodiscard]] TopKPlan Plan(const TopKOptions& options) const {
        return PlanTopK(a, values, index, 1, k, options);
    }
    [[nodiscard]] testing::AssertionResult IsDone() const {
        return HoldsSelection(expected, values, &index, 1);
    }
    [[nodiscard]] std::vector<TopKAlgorithm> Families() const {
        return FamiliesThatFit(a.devID, a.dataType, k);
    }

    std::int64_t k;
    XTensor a, values, index;
    Selection expected;
};

Rows NormalRows(std::int64_t outer, std::int64_t n, std::int64_t inner = 1, std::uint64_t seed = 1) {
    return MakeRows(X_FLOAT, outer, n, inner, DataKind::Normal, seed);
}

using TopKContextTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(TopKContextTest);

TEST_P(TopKContextTest, ThePlannedScratchIsEnough) {
    Work work(devID, NormalRows(256, 65536), 8);
    for (const TopKAlgorithm family : work.Families()) {
        XMem pool(devID, FREE_ON_THE_FLY);
        const TopKOptions options{.algorithm = family, .context = {.mem = &pool}};
        EXPECT_EQ(TopKScratchBytes(work.a, 1, work.k, options), work.Plan(options).scratchBytes);
        pool.SetCap(std::max<std::size_t>(work.Plan(options).scratchBytes, 1));
        work.Clear();
        work.Run(options);
        EXPECT_TRUE(work.IsDone()) << work.Plan(options);
    }
}

TEST_P(TopKContextTest, AFullPoolThrowsBeforeAnyWrite) {
    Work work(devID, NormalRows(2, 100000), 50000);
    XMem pool(devID, FREE_ON_THE_FLY);
    const TopKOptions options{.context = {.mem = &pool}};
    pool.SetCap(kMemAlignment);
    EXPECT_THROW(work.Run(options), OutOfMemory);
    EXPECT_THAT(work.index.ToVector<int>(), Each(0));

    pool.SetCap(0);
    work.Run(options);
    EXPECT_TRUE(work.IsDone());
}

TEST_P(TopKContextTest, AWarmLoopMakesNoDriverAllocation) {
    const Work work(devID, NormalRows(4, 32128), 8);
    const XMem& pool = *GMems.GetMem(devID);
    for (const TopKAlgorithm family : work.Families()) {
        const TopKOptions options{.algorithm = family, .context = {.stream = Stream::Create(devID)}};
        TopK(work.a, 1, work.k, options);
        const XMemStats warm = pool.GetStats();
        for (int step = 0; step < 20; ++step) TopK(work.a, 1, work.k, options);
        options.context.Synchronize();
        EXPECT_EQ(pool.GetStats().driverAllocations, warm.driverAllocations) << TopKAlgorithmName(family);
        EXPECT_EQ(pool.GetStats().usedBytes, warm.usedBytes) << TopKAlgorithmName(family);
    }
}

TEST_P(TopKContextTest, ACallLeavesNothingInScratchThatTheNextOneNeeds) {
    const Work work(devID, CountingRows(8, 262144), 50);
    std::vector<int> answer(8 * 50);
    for (int slot = 0; slot < 8 * 50; ++slot) answer[slot] = 262143 - slot % 50;

    for (const TopKAlgorithm family : work.Families()) {
        // Only a GPU is quick enough for the long run, and only its blocks can race.
        const int gpuCalls = family == TopKAlgorithm::Auto ? 10000 : 200;
        const int calls = devID >= 0 ? gpuCalls : 5;
        TopKOptions options{.algorithm = family};
        const std::size_t bytes = work.Plan(options).scratchBytes;
        const GuardedMemory scratch(devID, bytes);
        options.context = {.scratch = scratch.Data(), .scratchBytes = bytes};
        XTensor values = MakeTensor({8, 50, 1}, X_FLOAT, devID);
        XTensor history = MakeTensor({calls, 8, 50, 1}, X_INT, devID);
        history.SetZeroAll();

        for (int call = 0; call < calls; ++call)
            TopK(work.a, values, SelectView(history, 0, call), 1, 50, options);
        const std::vector<int> all = history.ToVector<int>();
        for (int call = 0; call < calls; ++call) {
            ASSERT_TRUE(std::equal(answer.begin(), answer.end(), all.begin() + call * std::ssize(answer)))
                << TopKAlgorithmName(family) << ", call " << call;
        }
    }
}

void ExpectThreadsShare(int devID, const Rows& rows, int calls) {
    const XTensor a = ToTensor(rows, devID);
    Context{}.Synchronize();
    const auto repeat = [&](std::int64_t k, const Stream& stream) {
        const Selection expected = ReferenceTopK(rows, k, true);
        const std::vector<TopKAlgorithm> families = FamiliesThatFit(devID, X_FLOAT, k);
        for (int call = 0; call < calls; ++call) {
            const auto [values, index] =
                TopK(a, 1, k, {.algorithm = families[call % families.size()], .context = {.stream = stream}});
            ASSERT_TRUE(HoldsSelection(expected, values, &index, 1)) << "k " << k << ", call " << call;
        }
    };
    // On streams of their own, and then both on the default one.
    for (const int streamDevID : {devID, -1}) {
        const std::jthread other(repeat, 1, Stream::Create(streamDevID));
        repeat(3, Stream::Create(streamDevID));
    }
}

TEST_P(TopKContextTest, TwoThreadsShareOneInput) {
    ExpectThreadsShare(devID, RowOf(X_FLOAT, {3, 8, 1, 9, 4, 7}), 200);
    ExpectThreadsShare(devID, NormalRows(2, 100000), 20);
}

class TopKGpuTest : public testing::Test {
protected:
    void SetUp() override { KBEST_NEED_GPU(); }
};

TEST_F(TopKGpuTest, RunsInItsStreamsOrder) {
    Work work(0, NormalRows(8, 100000), 16);
    const XTensor ready = work.a;
    XTensor ballast = MakeTensor({1 << 28}, X_INT8, 0);
    for (const TopKAlgorithm family : work.Families()) {
        work.a.SetZeroAll();
        work.Clear();
        // On any other stream, TopK would run before the input arrives.
        const Context context{.stream = Stream::Create(0)};
        for (int i = 0; i < 20; ++i) XMemSet(0, ballast.data, i, ballast.unitNum, context.stream);
        CopyValues(ready, work.a, context);
        work.Run({.algorithm = family, .context = context});
        context.Synchronize();
        EXPECT_TRUE(work.IsDone()) << TopKAlgorithmName(family);
    }
}

// Captures on `first`, with no warming up, then replays on both inputs.
void ExpectGraphsReplay(const Rows& first, const Rows& second, std::int64_t k) {
    Work work(0, first, k);
    const Selection expected[] = {work.expected, ReferenceTopK(second, k, true)};
    for (const TopKAlgorithm family : work.Families()) {
        const TopKOptions options{.algorithm = family, .context = {.stream = Stream::Create(0)}};
        SCOPED_TRACE(testing::Message() << work.a.ShapeString() << ", k " << k << "\n" << work.Plan(options));
        const Graph graph = Graph::Capture(options.context.stream, [&] { work.Run(options); });
        for (const int which : {0, 1, 0}) {
            work.a.SetData((which == 0 ? first : second).bytes.data(), work.a.unitNum);
            work.Clear();
            graph.Launch();
            options.context.Synchronize();
            EXPECT_TRUE(HoldsSelection(expected[which], work.values, &work.index, 1));
        }
    }
}

TEST_F(TopKGpuTest, EveryFamilyReplaysFromAGraph) {
    ExpectGraphsReplay(CountingRows(501, 2048), NormalRows(501, 2048), 2048);
    const TopKCase shapes[] = {{.outer = 4, .n = 32128, .k = 8}, {.outer = 600, .n = 3000, .k = 100},
                               {.outer = 2000, .n = 64, .k = 4}, {.outer = 2, .n = 900, .inner = 70, .k = 5},
                               {.n = 3000000, .k = 1024},        {.outer = 2, .n = 200000, .k = 60000}};
    for (const TopKCase& c : shapes) {
        ExpectGraphsReplay(NormalRows(c.outer, c.n, c.inner),
                           MakeRows(X_FLOAT, c.outer, c.n, c.inner, DataKind::Ascending, 2), c.k);
    }
}

TEST_F(TopKGpuTest, AGraphKeepsLengthsAndCopiesOfViews) {
    XTensor base = ToTensor(NormalRows(27, 500), 0);
    base.Reshape({3, 3, 3, 500});
    const XTensor a = PermuteView(base, {2, 1, 0, 3});
    XTensor values = MakeTensor({3, 3, 3, 4}, X_FLOAT, 0);
    XTensor lengths = MakeTensor({3, 3, 3}, X_INT, 0);
    const TopKOptions options{.lengths = &lengths, .context = {.stream = Stream::Create(0)}};
    ASSERT_GT(PlanTopK(a, values, 3, 4, options).copyBytes, 0U);
    const Graph graph = Graph::Capture(options.context.stream, [&] { TopK(a, values, 3, 4, options); });

    const auto replayWith = [&](int length) {
        lengths.SetDataFixed(length);
        Context{}.Synchronize();
        graph.Launch();
        options.context.Synchronize();
    };
    replayWith(100);
    EXPECT_TRUE(HoldsSelection(ReferenceTopK(ToRows(a, 3), 4, true, std::vector<std::int64_t>(27, 100)),
                               values, nullptr, 3));
    EXPECT_THROW(replayWith(501), InvalidArgument);
}

#if KBEST_WITH_CUDA
// It takes two GPUs for this to see a missing restore.
TEST_F(TopKGpuTest, LeavesTheCurrentDeviceAlone) {
    const int last = GDevs.GetGPUCount() - 1;
    const DeviceGuard guard(last);
    for (int devID = 0; devID <= last; ++devID) {
        Work work(devID, NormalRows(2, 5000), 10);
        for (const TopKAlgorithm family : work.Families()) {
            work.Run({.algorithm = family});
            int current = -1;
            CheckCuda(cudaGetDevice(&current), "cudaGetDevice");
            EXPECT_EQ(current, last);
            EXPECT_TRUE(work.IsDone());
        }
    }
}
#endif

}  // namespace
}  // namespace kbest::test
