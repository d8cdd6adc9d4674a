// The rules for streams and graphs, run on a pretend GPU so that they are tested on every machine.
#include "pool/block_cache.h"

#include <kbest/error.h>

#include <cstdlib>
#include <set>

#include "helpers.h"

namespace kbest::test {
namespace {

using detail::BlockCache;
using detail::Timeline;

struct FakeGpu {
    void DestroyGraphs() {
        for (const auto& done : std::exchange(graphs, {})) done();
    }

    Timeline timeline;
    std::size_t capacity = SIZE_MAX;
    std::size_t budget = kMiB;
    bool faulted = false;
    bool freedUnderWork = false;
    bool captureIsInvalid = false;
    std::size_t allocated = 0;
    std::map<void*, std::size_t> live;
    std::vector<std::function<void()>> graphs;
    std::set<const detail::Event*> pending;  // recorded behind work that is still running
};

class FakeUpstream : public detail::Upstream {
public:
    FakeUpstream(FakeGpu& gpu, int devID) : Upstream(devID), gpu_(gpu) {}

    void* Allocate(std::size_t bytes) override {
        if (gpu_.faulted) throw DeviceFault("fault", 700, true);
        if (gpu_.allocated + bytes > gpu_.capacity) return nullptr;
        gpu_.allocated += bytes;
        return gpu_.live.emplace(std::malloc(1), bytes).first->first;
    }
    void Free(void* p) noexcept override {
        gpu_.freedUnderWork |= !gpu_.pending.empty();
        gpu_.allocated -= gpu_.live.extract(p).mapped();
        std::free(p);
    }
    Timeline TimelineOf(const Stream&) override { return gpu_.timeline; }
    bool Record(detail::Event& event, const Stream&) noexcept override {
        return gpu_.pending.insert(&event), true;
    }
    bool HasPassed(const detail::Event& event) noexcept override { return !gpu_.pending.contains(&event); }
    void Wait(const detail::Event& event) noexcept override { gpu_.pending.erase(&event); }
    void OnGraphDestroyed(const Stream&, std::function<void()> done) override {
        if (gpu_.captureIsInvalid) throw DeviceFault("invalidated", 901, false);
        gpu_.graphs.push_back(std::move(done));
    }
    std::size_t CacheBudget() override { return gpu_.budget; }

private:
    FakeGpu& gpu_;
};

Timeline OnStream(std::uint64_t id) { return {Timeline::kStream, id, id}; }
Timeline InCapture(std::uint64_t id, std::uintptr_t branch = 0) { return {Timeline::kCapture, branch, id}; }

class BlockCacheTest : public ::testing::Test {
protected:
    std::shared_ptr<BlockCache> NewCache(int devID) {
        return std::make_shared<BlockCache>(std::make_unique<FakeUpstream>(gpu, devID));
    }
    std::shared_ptr<void> Hold(const Timeline& timeline, std::size_t bytes = 1024) {
        gpu.timeline = timeline;
        return cache->TakeShared(bytes, {});
    }
    // Takes a block and gives it back, as an operator does.
    void* Use(const Timeline& timeline, std::size_t bytes = 1024) { return Hold(timeline, bytes).get(); }

    // The same on a stream that is known to outlive the block's use, as with scratch.
    void* UseAsScratch(const Timeline& timeline) {
        gpu.timeline = timeline;
        const Stream stream;
        detail::PoolBlock* const block = cache->Take(1024, stream);
        void* const data = block->data;
        cache->Give(block, &stream);
        return data;
    }

    void TearDown() override {
        gpu.DestroyGraphs();
        cache->Trim(0);
        EXPECT_EQ(cache->Stats().reservedBytes, 0U);
        EXPECT_EQ(gpu.allocated, 0U);
    }

    FakeGpu gpu;
    std::shared_ptr<BlockCache> cache = NewCache(0);
};

TEST_F(BlockCacheTest, AHostPoolThatGrowsFreesTheBlocksThatHaveLainUnused) {
    cache = NewCache(-1);
    gpu.budget = 1024 * kMiB;
    Use({}, 64 * kMiB);
    Use({}, 48 * kMiB);
    EXPECT_EQ(gpu.allocated, 112 * kMiB);
    for (int i = 0; i < 300; ++i) Use({}, 48 * kMiB);
    EXPECT_EQ(gpu.allocated, 112 * kMiB);
    Use({}, kMiB);
    EXPECT_EQ(gpu.allocated, 49 * kMiB);
}

TEST_F(BlockCacheTest, ABlockStaysOnItsStream) {
    void* const first = Use(OnStream(1));
    EXPECT_NE(Use(OnStream(2)), first);
    EXPECT_NE(Use({.kind = Timeline::kLegacy}), first);
    EXPECT_NE(Use(InCapture(1)), first);
    EXPECT_EQ(Use(OnStream(1)), first);
}

TEST_F(BlockCacheTest, OnlyTheSameBranchOfACaptureReusesItsBlock) {
    void* const recorded = Use(InCapture(1));
    EXPECT_EQ(Use(InCapture(1)), recorded);
    EXPECT_EQ(gpu.graphs.size(), 1U);
    EXPECT_NE(Use(InCapture(1, 7)), recorded);
    EXPECT_NE(Use(InCapture(2)), recorded);
    EXPECT_NE(Use(OnStream(1)), recorded);
}

TEST_F(BlockCacheTest, AGraphKeepsItsBlockThroughTrimAndCap) {
    void* const recorded = Use(InCapture(1));
    cache->Trim(0);
    cache->SetCap(1024);
    EXPECT_THROW(Use(OnStream(1)), OutOfMemory);
    EXPECT_TRUE(gpu.live.contains(recorded));
    gpu.DestroyGraphs();
    EXPECT_EQ(cache->Stats().usedBytes, 0U);
    EXPECT_EQ(Use(OnStream(1)), recorded);
    EXPECT_EQ(cache->Stats().driverAllocations, 1U);
}

TEST_F(BlockCacheTest, AGraphOutlivesThePoolAndItsCallbackFreesNothing) {
    void* const recorded = Use(InCapture(1));
    cache = NewCache(0);
    gpu.DestroyGraphs();
    EXPECT_TRUE(gpu.live.contains(recorded));
    cache->Trim(0);
    EXPECT_FALSE(gpu.live.contains(recorded));
}

TEST_F(BlockCacheTest, APieceFromACaptureOutlivesTheGraph) {
    auto piece = Hold(InCapture(1));
    void* const address = piece.get();
    gpu.DestroyGraphs();
    EXPECT_EQ(cache->Stats().usedBytes, 1024U);
    piece.reset();
    EXPECT_NE(Use(OnStream(1)), address);
}

TEST_F(BlockCacheTest, ChurningStreamsAndSizesLevelOff) {
    for (std::uint64_t id = 0; id < 2000; ++id) {
        Use(OnStream(id), 50000 + id * 10);
        ASSERT_LE(gpu.allocated, gpu.budget + 80000);
    }
}

TEST_F(BlockCacheTest, EvictionWaitsForABlocksWork) {
    UseAsScratch(OnStream(1));
    ASSERT_EQ(gpu.pending.size(), 1U);
    cache->Trim(0);
    EXPECT_EQ(gpu.allocated, 0U);
    EXPECT_FALSE(gpu.freedUnderWork);
}

TEST_F(BlockCacheTest, ABygoneStreamsBlockPassesOnOnceItsWorkHasEnded) {
    for (std::uint64_t id = 1; id <= 20; ++id) UseAsScratch(OnStream(id));
    EXPECT_EQ(cache->Stats().driverAllocations, 20U);
    for (std::uint64_t id = 21; id < 1000; ++id) {
        gpu.pending.clear();
        UseAsScratch(OnStream(id));
    }
    EXPECT_EQ(cache->Stats().driverAllocations, 20U);
}

TEST_F(BlockCacheTest, AStreamInUseKeepsItsBlockWhileOthersComeAndGo) {
    gpu.budget = SIZE_MAX / 4;
    void* const own = Use(OnStream(1));
    for (std::uint64_t id = 2; id < 100; ++id) {
        Use(OnStream(id), 4 * kMiB);
        ASSERT_EQ(Use(OnStream(1)), own);
    }
    EXPECT_EQ(cache->Stats().driverAllocations, 99U);
}

TEST_F(BlockCacheTest, BlocksThatCannotPassOnAreFreedWhateverTheBudget) {
    gpu.budget = SIZE_MAX / 4;
    for (std::uint64_t id = 1; id < 300; ++id) {
        Use(OnStream(id), 4 * kMiB);
        ASSERT_LE(gpu.allocated, 56 * kMiB);
    }
}

TEST_F(BlockCacheTest, AGrowingRequestSeldomNeedsANewBlock) {
    for (std::size_t bytes = 65536; bytes <= 131072; bytes += 64) Use(OnStream(1), bytes);
    EXPECT_EQ(cache->Stats().driverAllocations, 9U);
}

TEST_F(BlockCacheTest, AFullDeviceGetsTheCacheBackAndNoRounding) {
    gpu.capacity = 257 * 256;
    Use(OnStream(1));
    void* const all = Use(OnStream(2), gpu.capacity);
    EXPECT_EQ(Use(OnStream(2), gpu.capacity), all);
    ExpectError<OutOfMemory>("GPU 0 has no room for 65793", [&] { Use(OnStream(2), gpu.capacity + 1); });
}

TEST_F(BlockCacheTest, ARequestOverTheCapFreesNothing) {
    cache->SetCap(4096);
    Use(OnStream(1));
    EXPECT_THROW(Use(InCapture(1), 8192), OutOfMemory);
    EXPECT_EQ(cache->Stats().driverFrees, 0U);
}

TEST_F(BlockCacheTest, FailuresLeaveNothingCounted) {
    gpu.captureIsInvalid = true;
    EXPECT_THROW(Use(InCapture(1)), DeviceFault);
    gpu.faulted = true;
    EXPECT_THROW(Use(OnStream(1), 4096), DeviceFault);
    EXPECT_EQ(cache->Stats().usedBytes, 0U);
}

TEST_F(BlockCacheTest, TheHostFreesWhatExceedsItsBudgetAtOnce) {
    cache = NewCache(-1);
    Use({});
    Use({}, 2 * gpu.budget);
    EXPECT_EQ(gpu.allocated, 1024U);
}

}  // namespace
}  // namespace kbest::test
