// Searches are made, stepped and dropped, each on a new stream. Neither the pool nor the process may grow.
#include <kbest/kbest.h>

#include <cinttypes>
#include <cstdio>
#include <future>

#include "safety/checks.h"

namespace kbest::test::safety {
namespace {

constexpr std::int64_t kWords = 50;
// A pool frees what no stream can use again only in such amounts, since freeing waits for the GPU.
constexpr std::size_t kMostPoolBytesPerThread = std::size_t{40} << 20;
// Over a million searches, a leak of 16 bytes in each would be more.
constexpr long kMostGrowthKiB = 8 << 10;

void RunSearches(std::int64_t count, const XTensor& logits) {
    const int devID = logits.devID;
    for (std::int64_t i = 0; i < count; ++i) {
        // Of a borrowed stream, as from C or Python, the pool cannot know how long it lasts.
        const Stream owned = Stream::Create(devID);
        const Stream stream = i % 2 == 0 ? owned : Stream::Borrow(devID, owned.Handle());
        BeamSearch search(2, kWords, devID,
                          {.beams = 2, .maxLength = 256 << i % 3, .context = {.stream = stream}});
        if (i % 5 == 0) search.SetContext({.stream = Stream::Create(devID)});
        search.Step(logits);
    }
}

}  // namespace

bool CheckChurn(int devID, Settings& settings) {
    constexpr std::int64_t kRounds = 5;
    const std::int64_t threads = std::max<std::int64_t>(1, settings.Number("threads", 2));
    const std::int64_t each =
        std::max<std::int64_t>(1, settings.Number("searches", 20000) / kRounds / threads);
    settings.RefuseOthers();

    XTensor logits = MakeTensor({4, kWords}, X_FLOAT, devID);
    logits.SetZeroAll();
    const XMem& pool = *GMems.GetMem(devID);
    const std::size_t inUse = pool.GetStats().usedBytes;
    const Stopwatch stopwatch;
    long warmKiB = 0;
    bool isLevel = true;
    for (std::int64_t round = 1; round <= kRounds; ++round) {
        std::vector<std::future<void>> workers(threads);
        for (std::future<void>& worker : workers)
            worker = std::async(std::launch::async, [&] { RunSearches(each, logits); });
        for (std::future<void>& worker : workers) worker.get();
        const XMemStats stats = pool.GetStats();
        std::printf("%8" PRId64 " searches, %5.1f s: %zu bytes reserved, %ld KiB resident at most\n",
                    round * each * threads, stopwatch.Seconds(), stats.reservedBytes, PeakResidentKiB());
        if (round == 2) warmKiB = PeakResidentKiB();
        isLevel &= stats.usedBytes == inUse && stats.reservedBytes <= threads * kMostPoolBytesPerThread;
    }
    // AddressSanitizer holds freed memory back, and has its own check for leaks.
    return isLevel && (KBEST_IS_SANITIZED || PeakResidentKiB() - warmKiB <= kMostGrowthKiB);
}

}  // namespace kbest::test::safety
