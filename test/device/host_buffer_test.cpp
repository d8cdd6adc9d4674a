#include <kbest/error.h>
#include <kbest/fork.h>
#include <kbest/host_buffer.h>
#include <kbest/recording.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <limits>
#include <thread>

#include "helpers.h"

namespace kbest::test {
namespace {

using HostBufferTest = DeviceTest;
KBEST_TEST_ON_ALL_DEVICES(HostBufferTest);

TEST_P(HostBufferTest, IsAlignedAndWrittenByItsDevice) {
    for (const std::size_t bytes : {std::size_t{1}, std::size_t{4097}, kMiB}) {
        const auto first = detail::NewHostBuffer(devID, bytes);
        const auto second = detail::NewHostBuffer(devID, bytes);
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(first.get()) % 256, 0U);
        const Stream stream = Stream::Create(devID);
        XMemSet(devID, first.get(), 7, bytes, stream);
        XMemSet(devID, second.get(), 9, bytes, stream);
        stream.Synchronize();
        EXPECT_TRUE(AllBytesAre(7, first.get(), -1, bytes));
        EXPECT_TRUE(AllBytesAre(9, second.get(), -1, bytes));
    }
}

TEST_P(HostBufferTest, RefusesWhatNoHostHas) {
    EXPECT_THROW(detail::NewHostBuffer(devID, std::numeric_limits<std::size_t>::max()), OutOfMemory);
}

using PinnedBufferTest = GpuOnlyTest;

TEST_F(PinnedBufferTest, IsKeptForTheNextCaller) {
    const void* const first = detail::NewHostBuffer(0, 3 * kMiB).get();
    EXPECT_EQ(detail::NewHostBuffer(0, 4 * kMiB).get(), first);
}

TEST(RecordedWorkTest, RunsAtEachReplayAndOnlyThen) {
    std::string log;
    const auto note = [&log](char letter) {
        detail::EnqueueOrRecord(nullptr, [&log, letter] { log += letter; });
    };
    const detail::Recording inner({}, [&] {
        note('a');
        std::thread(note, 'x').join();  // another thread's work is not recorded
        note('b');
    });
    EXPECT_EQ(log, "x");
    const detail::Recording outer({}, [&] {
        inner.Replay();
        note('c');
    });
    outer.Replay();
    inner.Replay();
    EXPECT_EQ(log, "xabcab");

    EXPECT_THROW(detail::Recording({}, [] { throw InvalidArgument("stop"); }), InvalidArgument);
    note('d');
    EXPECT_EQ(log, "xabcabd");
}

TEST(ForkCountTest, DiffersInAChild) {
    const std::uint64_t before = detail::ForkCount();
    const pid_t child = fork();
    if (child == 0) _exit(detail::ForkCount() == before + 1 ? 0 : 1);
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(detail::ForkCount(), before);
}

}  // namespace
}  // namespace kbest::test
