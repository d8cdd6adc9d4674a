#include <kbest/context.h>
#include <kbest/error.h>
#include <kbest/graph.h>

#include "helpers.h"

namespace kbest::test {
namespace {

constexpr std::size_t kBytes = 4096;

class GraphTest : public GpuOnlyTest {
protected:
    void SetUp() override {
        KBEST_NEED_GPU();
        stream = Stream::Create(0);
        pool.Initialize(0, FREE_ON_THE_FLY);
        output = GMems.GetMem(0)->AllocShared(kBytes, stream);
        XMemSet(0, output.get(), 0, kBytes, stream);
    }

    // Fills the output by way of scratch, as an operator would. Returns where the scratch was.
    void* Fill(int value) {
        const Scratch scratch(pool, kBytes, stream);
        XMemSet(0, scratch.Data(), value, kBytes, stream);
        XMemCopy(output.get(), 0, scratch.Data(), 0, kBytes, stream);
        return scratch.Data();
    }
    bool OutputIs(int value) { return AllBytesAre(value, output.get(), 0, kBytes, stream); }
    void ExpectReplay(const Graph& graph, int value) {
        XMemSet(0, output.get(), 0, kBytes, stream);
        graph.Launch();
        EXPECT_TRUE(OutputIs(value));
    }

    Stream stream;
    XMem pool;
    std::shared_ptr<void> output;
};

TEST(GraphArgumentTest, TheDefaultStreamIsRefused) {
    ExpectError<InvalidArgument>("default stream", [] { Graph::Capture(Stream(), [] {}); });
}

TEST_F(GraphTest, WorkRunsAtEachLaunchAndNotAtCapture) {
    const Graph graph = Graph::Capture(stream, [&] {
        EXPECT_TRUE(stream.IsCapturing());
        Fill(7);
    });
    EXPECT_EQ(graph.NodeCount(), 2U);
    EXPECT_TRUE(OutputIs(0));
    ExpectReplay(graph, 7);
    ExpectReplay(graph, 7);
}

TEST_F(GraphTest, ScratchStaysWithTheGraphThroughAllocationsAndTrims) {
    void* recorded = nullptr;
    const Graph graph = Graph::Capture(stream, [&] {
        recorded = Fill(1);
        EXPECT_EQ(Fill(7), recorded);
    });
    EXPECT_NE(Fill(2), recorded);
    pool.Trim();
    EXPECT_EQ(pool.GetStats().reservedBytes, kBytes);

    const auto bystander = pool.AllocShared(kBytes, stream);
    XMemSet(0, bystander.get(), 3, kBytes, stream);
    pool.Initialize(0, FREE_ON_THE_FLY);
    ExpectReplay(graph, 7);
    EXPECT_TRUE(AllBytesAre(3, bystander.get(), 0, kBytes, stream));
}

TEST_F(GraphTest, OlderMemoryCanBeReleasedMidCapture) {
    auto cached = pool.AllocShared(kBytes, stream);
    auto lastOfItsPool = XMem(0).AllocShared(kBytes, stream);
    const Graph graph = Graph::Capture(stream, [&] {
        cached.reset();
        lastOfItsPool.reset();
        Fill(7);
    });
    ExpectReplay(graph, 7);
}

TEST_F(GraphTest, AWarmPoolCappedAtItsScratchCanBeCaptured) {
    pool.SetCap(kBytes);
    Fill(1);
    ExpectReplay(Graph::Capture(stream, [&] { Fill(7); }), 7);
}

TEST_F(GraphTest, RefusalsLeaveTheCaptureValid) {
    pool.SetCap(64 * kMiB);
    const Graph graph = Graph::Capture(stream, [&] {
        EXPECT_THROW(pool.Alloc(128 * kMiB, stream), OutOfMemory);
        EXPECT_THROW(stream.Synchronize(), InvalidArgument);
        EXPECT_THROW(OutputIs(0), InvalidArgument);
        EXPECT_THROW(Graph::Capture(stream, [] {}), InvalidArgument);
        Fill(7);
    });
    ExpectReplay(graph, 7);
}

TEST_F(GraphTest, AnExceptionEndsTheCapture) {
    const auto fail = [&] {
        Fill(1);
        throw IOError("stop");
    };
    EXPECT_THROW(Graph::Capture(stream, fail), IOError);
    EXPECT_FALSE(stream.IsCapturing());
    Fill(7);
    EXPECT_TRUE(OutputIs(7));
}

TEST_F(GraphTest, AFillRecordsItsItemByValue) {
    float item = 2.5F;
    const Graph graph =
        Graph::Capture(stream, [&] { XMemFill(0, output.get(), &item, sizeof item, 100, stream); });
    item = 0;
    graph.Launch();
    EXPECT_EQ(Download<float>(output.get(), 0, 100, stream), std::vector<float>(100, 2.5F));
}

}  // namespace
}  // namespace kbest::test
