#include <kbest/error.h>
#include <kbest/xmem.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "helpers.h"

namespace kbest::test {
namespace {

class XMemTest : public DeviceTest {
protected:
    void SetUp() override {
        DeviceTest::SetUp();
        if (IsSkipped() || HasFatalFailure()) return;
        pool.Initialize(devID, FREE_ON_THE_FLY);
        arena.Initialize(devID, UNI_FREE);
    }

    XMem pool;
    XMem arena;
};
KBEST_TEST_ON_ALL_DEVICES(XMemTest);

std::uintptr_t Address(const void* p) { return reinterpret_cast<std::uintptr_t>(p); }

TEST_P(XMemTest, PiecesAreAlignedAndDisjoint) {
    const std::vector<std::size_t> sizes{1, 255, 256, 257, 4, 5000, 3 * kMiB, 7};
    for (XMem* const mem : {&pool, &arena}) {
        EXPECT_EQ(mem->Alloc(0), nullptr);
        std::vector<void*> pieces;
        for (const std::size_t size : sizes) {
            pieces.push_back(mem->Alloc(devID, size));
            EXPECT_EQ(Address(pieces.back()) % kMemAlignment, 0U);
            XMemSet(devID, pieces.back(), static_cast<int>(pieces.size()), size);
        }
        for (int i = 0; i < std::ssize(sizes); ++i)
            EXPECT_TRUE(AllBytesAre(i + 1, pieces[i], devID, sizes[i]));
    }
}

TEST_P(XMemTest, StatisticsFollowUseAndTrim) {
    void* const first = pool.Alloc(1024);
    void* const second = pool.Alloc(4096);
    pool.Release(devID, second, 4096);
    XMemStats stats = pool.GetStats();
    EXPECT_EQ(stats.usedBytes, 1024U);
    EXPECT_EQ(stats.peakUsedBytes, 5120U);
    EXPECT_EQ(stats.reservedBytes, 5120U);

    EXPECT_EQ(pool.Alloc(4096), second);
    pool.Release(second);
    pool.Release(first);
    pool.Trim(1024);
    EXPECT_EQ(pool.GetStats().reservedBytes, 1024U);
    pool.Trim();
    stats = pool.GetStats();
    EXPECT_EQ(stats.reservedBytes, 0U);
    EXPECT_EQ(stats.allocations, 3U);
    EXPECT_EQ(stats.driverAllocations, 2U);
    EXPECT_EQ(stats.driverFrees, 2U);
}

TEST_P(XMemTest, AWarmLoopMakesNoDriverAllocation) {
    const Stream stream = Stream::Create(devID);
    for (XMem* const mem : {&pool, &arena}) {
        const auto step = [&] {
            const auto logits = mem->AllocShared(4 * 32000 * 4, stream);
            for (const std::size_t bytes : {100, 70000, 3000000, 65000})
                const Scratch scratch(*mem, bytes, stream);
            mem->Alloc(2 * kMiB, stream);
            mem->Clear();
        };
        step();
        const XMemStats warm = mem->GetStats();
        for (int i = 0; i < 100; ++i) step();
        EXPECT_EQ(mem->GetStats().driverAllocations, warm.driverAllocations);
    }
}

TEST_P(XMemTest, AWholeCapCanBeReusedAcrossStreams) {
    const Stream streams[] = {Stream::Create(devID), Stream::Create(devID)};
    for (XMem* const mem : {&pool, &arena}) {
        mem->SetCap(64 * kMiB);
        for (int i = 0; i < 64; ++i) mem->Alloc(kMiB, streams[i % 2]);
        ExpectError<OutOfMemory>("cap is 67108864", [&] { mem->Alloc(1); });
        mem->Clear();
        EXPECT_NE(mem->Alloc(64 * kMiB, streams[0]), nullptr);
        EXPECT_EQ(mem->GetStats().reservedBytes, 64 * kMiB);
    }
}

TEST_P(XMemTest, ACapOfExactlyTheScratchSizeIsEnough) {
    for (const std::size_t bytes : {1, 1000, 1048577, 70001}) {
        pool.SetCap(0);
        { const Scratch roundedUp(pool, bytes); }
        pool.SetCap(bytes);
        for (int i = 0; i < 2; ++i) EXPECT_NE(Scratch(pool, bytes).Data(), nullptr);
        EXPECT_LE(pool.GetStats().reservedBytes, pool.GetCap());
        EXPECT_THROW(Scratch(pool, bytes + kMemAlignment), OutOfMemory);
    }
}

TEST_P(XMemTest, TheDefaultPoolHoldsALargeTensor) {
    XMem* const mem = GMems.GetMem(devID);
    EXPECT_EQ(mem, GMems.GetMem(devID));
    EXPECT_EQ(mem->devID, devID);
    const std::size_t bytes = std::size_t{2048} * 41056 * 4;
    char* const p = static_cast<char*>(mem->Alloc(bytes));
    XMemSet(devID, p + bytes - 4, 5, 4);
    EXPECT_TRUE(AllBytesAre(5, p + bytes - 4, devID, 4));
    mem->Release(p);
    mem->Trim();
}

TEST_P(XMemTest, AnOverflowingRequestLeavesThePoolUsable) {
    for (XMem* const mem : {&pool, &arena}) {
        EXPECT_THROW(mem->Alloc(SIZE_MAX), OutOfMemory);
        EXPECT_THROW(mem->AllocBuf(devID, SIZE_MAX - 7, 4096), OutOfMemory);
        EXPECT_EQ(mem->GetStats().reservedBytes, 0U);
        EXPECT_NE(mem->Alloc(8), nullptr);
    }
}

TEST_P(XMemTest, MisuseIsNamed) {
    void* const p = pool.Alloc(8);
    pool.Release(p);
    ExpectError<InvalidArgument>("released already", [&] { pool.Release(p); });
    ExpectError<InvalidArgument>("GPU 5", [&] { pool.Alloc(5, 8); });
    ExpectError<InvalidArgument>("UNI_FREE", [&] { pool.SetPin(); });
    ExpectError<InvalidArgument>("pitch is 3", [&] { pool.AllocBuf(devID, 8, 3); });
}

TEST_P(XMemTest, AReleaseFromBeforeClearIsIgnored) {
    const MTYPE signature = pool.GetSignature();
    void* const p = pool.Alloc(256);
    pool.Clear();
    ASSERT_EQ(pool.Alloc(256), p);
    pool.Release(p, 256, signature);
    EXPECT_EQ(pool.GetStats().usedBytes, 256U);
    pool.Release(p, 256, pool.GetSignature());
    EXPECT_EQ(pool.GetStats().usedBytes, 0U);
}

TEST_P(XMemTest, AnArenaReclaimsOnlyAtAPinOrClear) {
    void* const kept = arena.Alloc(100);
    XMemSet(devID, kept, 1, 100);
    arena.Release(kept);
    EXPECT_EQ(Address(arena.Alloc(100)), Address(kept) + kMemAlignment);

    arena.SetPin();
    void* const temporary = arena.Alloc(100);
    arena.BackToPin();
    EXPECT_EQ(arena.Alloc(100), temporary);
    XMemSet(devID, temporary, 2, 100);
    EXPECT_TRUE(AllBytesAre(1, kept, devID, 100));
    arena.Clear();
    EXPECT_EQ(arena.GetStats().usedBytes, 0U);
}

TEST_P(XMemTest, OwnedPiecesReturnInAnyOrder) {
    const Stream stream = Stream::Create(devID);
    for (XMem* const mem : {&pool, &arena}) {
        const auto longLived = mem->AllocShared(70000, stream);
        XMemSet(devID, longLived.get(), 1, 70000, stream);
        std::shared_ptr<void> pieces[4];
        for (int i = 0; i < 400; ++i) {
            auto& piece = pieces[i * i % 7 % 4] = mem->AllocShared(70000, stream);
            XMemSet(devID, piece.get(), 2, 70000, stream);
        }
        EXPECT_LE(mem->GetStats().driverAllocations, 5U);
        EXPECT_TRUE(AllBytesAre(1, longLived.get(), devID, 70000, stream));
    }
}

TEST(XMemStreamTest, AnOwnedPieceOfAnArenaStaysOnItsStream) {
    KBEST_NEED_GPU();
    XMem arena(0);
    const Stream stream = Stream::Create(0);
    const void* const released = arena.AllocShared(100, stream).get();
    EXPECT_NE(arena.AllocShared(100, Stream::Create(0)).get(), released);
    EXPECT_EQ(arena.AllocShared(100, stream).get(), released);
}

TEST_P(XMemTest, SharedPiecesOutliveClearAndThePoolObject) {
    for (const MEMPOOL_MODE mode : {UNI_FREE, FREE_ON_THE_FLY}) {
        auto mem = std::make_unique<XMem>(devID, mode);
        const auto piece = mem->AllocShared(100);
        XMemSet(devID, piece.get(), 3, 100);
        mem->Clear();
        std::shared_ptr<XMem> handle = mem->Share();
        mem.reset();
        XMemSet(devID, handle->Alloc(100), 4, 100);
        EXPECT_EQ(handle->mode, mode);
        handle.reset();
        EXPECT_TRUE(AllBytesAre(3, piece.get(), devID, 100));
    }
}

TEST_P(XMemTest, TheScratchStackIsLastInFirstOut) {
    pool.AllocBuf(devID, 100);
    EXPECT_EQ(Address(pool.AllocBuf(devID, 200, 8192)) % 8192, 0U);
    EXPECT_EQ(pool.AllocBuf(devID, 0), nullptr);
    EXPECT_EQ(pool.GetBufUsed(), 300U);
    pool.ReleaseBuf(devID, 0);
    ExpectError<InvalidArgument>("top of the stack has 200", [&] { pool.ReleaseBuf(devID, 100); });
    pool.ReleaseBuf(devID, 200, 8192);

    pool.SetPinBuf();
    pool.AllocBuf(devID, 50);
    pool.BackToPinBuf();
    EXPECT_EQ(pool.GetBufUsed(), 100U);
    pool.ClearAll();
    ExpectError<InvalidArgument>("empty", [&] { pool.ReleaseBuf(devID, 100); });
    EXPECT_EQ(pool.GetStats().usedBytes, 0U);
}

TEST_P(XMemTest, EachThreadHasItsOwnStackUntilItExits) {
    pool.AllocBuf(devID, 256);
    std::thread([&] {
        EXPECT_EQ(pool.GetBufUsed(), 0U);
        pool.AllocBuf(devID, 1024);
    }).join();
    EXPECT_EQ(pool.GetStats().usedBytes, 256U);
    pool.ReleaseBuf(devID, 256);
}

TEST_P(XMemTest, ThreadsNeverShareAPiece) {
    std::atomic<int> damaged = 0;
    const auto work = [&](int mark) {
        const Stream stream = Stream::Create(devID);
        for (int i = 0; i < 200; ++i) {
            const std::size_t bytes = 256 << (i % 4);
            const Scratch scratch(pool, bytes, stream);
            void* const pieces[] = {scratch.Data(), pool.Alloc(bytes, stream), arena.Alloc(bytes, stream),
                                    pool.AllocBuf(devID, bytes, kMemAlignment, stream)};
            for (void* const p : pieces) XMemSet(devID, p, mark, bytes, stream);
            if (i % 64 == mark) pool.Trim();
            std::this_thread::yield();
            for (void* const p : pieces) damaged += AllBytesAre(mark, p, devID, bytes, stream) ? 0 : 1;
            pool.ReleaseBuf(devID, bytes, kMemAlignment, stream);
            pool.Release(pieces[1]);
        }
    };
    std::vector<std::jthread> threads;
    for (int mark = 1; mark <= 8; ++mark) threads.emplace_back(work, mark);
    threads.clear();
    EXPECT_EQ(damaged, 0);
    EXPECT_EQ(pool.GetStats().usedBytes, 0U);
}

// Made before CUDA starts, so destroyed after it has shut down.
struct Globals {
    XMem pool;
    Stream stream;
    std::shared_ptr<void> own;
    std::shared_ptr<void> fromDefaultPool;
} globals;

[[noreturn]] void ExitWithLiveGlobals(int devID) {
    globals.pool.Initialize(devID, FREE_ON_THE_FLY);
    globals.stream = Stream::Create(devID);
    globals.own = globals.pool.AllocShared(kMiB, globals.stream);
    globals.fromDefaultPool = GMems.GetMem(devID)->AllocShared(kMiB);
    globals.pool.AllocBuf(devID, 100);
    std::exit(0);
}

using XMemDeathTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(XMemDeathTest);

TEST_P(XMemDeathTest, GlobalsAreDestroyedCleanlyAtExit) {
    ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
    EXPECT_EXIT(ExitWithLiveGlobals(devID), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace kbest::test
