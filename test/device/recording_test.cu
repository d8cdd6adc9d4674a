#include <kbest/host_buffer.h>
#include <kbest/launch.cuh>

#include <atomic>
#include <numeric>
#include <thread>

#include "helpers.h"

namespace kbest::test {
namespace {

constexpr int kChainBlocks = 64;
constexpr int kChainThreads = 128;
constexpr int kChainItems = kChainBlocks * kChainThreads;

// Each item comes from another block's, so a kernel that did not wait for the one before it would show.
__global__ void ShiftAndAdd(const int* from, int* to, std::int64_t addend) {
    AwaitEarlierKernels();
    AdmitNextKernel();
    const int i = blockIdx.x * kChainThreads + threadIdx.x;
    to[i] = from[(i + kChainThreads + 1) % kChainItems] + static_cast<int>(addend);
}

// Writes the grid's size, and how many blocks its clusters have.
__global__ void DescribeGrid(int* sizes) {
    AwaitEarlierKernels();
    unsigned cluster = 1;
#if __CUDA_ARCH__ >= 900
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster));
#endif
    if (blockIdx.x != 0 || threadIdx.x != 0) return;
    sizes[0] = static_cast<int>(gridDim.x);
    sizes[1] = static_cast<int>(cluster);
}

class RecordingTest : public GpuOnlyTest {
protected:
    void SetUp() override {
        KBEST_NEED_GPU();
        stream = Stream::Create(0);
        std::iota(expected.begin(), expected.end(), 0);
        even = Upload(expected, 0, stream);
        odd = Upload(expected, 0, stream);
    }

    // Two kernels for each pair, so the result is in `even`. An addend is an int, which Launch must widen.
    void Enqueue(int pairs) const {
        for (int i = 0; i < pairs; ++i) {
            Launch<ShiftAndAdd>("test", {kChainBlocks, kChainThreads}, stream.Handle(), even.get(), odd.get(),
                                i);
            Launch<ShiftAndAdd>("test", {kChainBlocks, kChainThreads}, stream.Handle(), odd.get(), even.get(),
                                1);
        }
    }
    void Expect(int pairs) {
        for (int i = 0; i < pairs; ++i) {
            std::ranges::rotate(expected, expected.begin() + 2 * (kChainThreads + 1));
            for (int& item : expected) item += i + 1;
        }
    }
    std::vector<int> Result() const { return Download<int>(even.get(), 0, kChainItems, stream); }

    Stream stream;
    std::vector<int> expected = std::vector<int>(kChainItems);
    std::shared_ptr<int> even;
    std::shared_ptr<int> odd;
};

TEST_F(RecordingTest, ReplaysShortRunsAsLaunchesAndLongOnesAsGraphs) {
    for (const int pairs : {0, 1, 30}) {
        const detail::Recording recording(stream, [&] { Enqueue(pairs); });
        EXPECT_EQ(recording.GraphCount(), pairs == 30 ? 1 : 0);
        EXPECT_EQ(Result(), expected);
        for (int replay = 0; replay < 5; ++replay) {
            recording.Replay();
            Expect(pairs);
        }
        EXPECT_EQ(Result(), expected);
    }
}

TEST_F(RecordingTest, KeepsCopiesAndFillsInTheirPlaces) {
    constexpr std::size_t kBytes = kChainItems * sizeof(int);
    const auto host = detail::NewHostBuffer(0, kBytes);
    const detail::Recording recording(stream, [&] {
        Enqueue(3);
        XMemCopyAsync(host.get(), -1, even.get(), 0, kBytes, stream);
        XMemSet(0, even.get(), 0, kBytes / 2, stream);
        Enqueue(2);
    });
    EXPECT_EQ(recording.GraphCount(), 2);
    EXPECT_EQ(Result(), expected);
    for (int replay = 0; replay < 2; ++replay) {
        recording.Replay();
        stream.Synchronize();
        Expect(3);
        EXPECT_EQ(Download<int>(host.get(), -1, kChainItems), expected);
        std::fill_n(expected.begin(), kChainItems / 2, 0);
        Expect(2);
        EXPECT_EQ(Result(), expected);
    }
    ExpectError<InvalidArgument>("being recorded", [&] { detail::Recording(stream, [&] { Result(); }); });
}

TEST_F(RecordingTest, KeepsClusters) {
    const auto describe = [&] { Launch<DescribeGrid>("test", {3, 32, 0, 4}, stream.Handle(), odd.get()); };
    describe();
    const std::vector<int> launched = Download<int>(odd.get(), 0, 2, stream);
    EXPECT_EQ(launched[0], 3 * launched[1]);
    for (const int pairs : {0, 4}) {
        XMemSet(0, odd.get(), 0, 2 * sizeof(int), stream);
        const auto enqueue = [&] {
            Enqueue(pairs);
            describe();
        };
        detail::Recording(stream, enqueue).Replay();  // it may end before its work has
        EXPECT_EQ(Download<int>(odd.get(), 0, 2, stream), launched);
    }
}

TEST_F(RecordingTest, LeavesOtherStreamsAndThreadsAlone) {
    std::atomic<bool> stops = false;
    int failures = 0;
    std::thread neighbour([&] {
        while (!stops) failures += cudaDeviceSynchronize() != cudaSuccess ? 1 : 0;
    });
    const Stream other = Stream::Create(0);
    for (int round = 0; round < 20; ++round) {
        const detail::Recording recording(other, [&] { Enqueue(3); });  // on `stream`, so it runs at once
        EXPECT_EQ(recording.GraphCount(), 0);
        detail::Recording(stream, [&] { Enqueue(3); }).Replay();
        Expect(3);
        Expect(3);
    }
    stops = true;
    neighbour.join();
    EXPECT_EQ(failures, 0);
    EXPECT_EQ(Result(), expected);
}

}  // namespace
}  // namespace kbest::test
