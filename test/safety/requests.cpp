// Many threads submit requests of all kinds to one Generator. Neither the pool nor the process may grow.
#include <kbest/kbest.h>

#include <cinttypes>
#include <cstdio>
#include <future>

#include "safety/checks.h"
#include "support/random_model.h"

namespace kbest::test::safety {
namespace {

// Returns whether every request that was waited for has a hypothesis that keeps its rules.
bool SubmitRequests(const Generator& generator, const RandomModel& model, std::int64_t count, unsigned seed) {
    std::mt19937 random(seed);
    bool isRight = true;
    for (std::int64_t i = 0; i < count; ++i) {
        Request request = model.RequestOf(1 + random() % 12, random(), 2 + random() % 4);
        SearchSettings settings{.beams = 2, .endWords = {2}};
        const unsigned kind = random() % 64;
        // These few make batches come and go.
        if (kind < 6) settings.lengthExponent = static_cast<float>(kind) / 4;
        if (kind == 6) settings = {.beams = 1, .nBest = 2, .sampling = SamplingSettings{.topK = 5}};
        if (kind == 7) request.minLength = request.maxLength = 40;
        if (kind == 8) request.requiredPhrases = {{{7}}};
        if (kind == 9) request.target = {7, 2};
        if (kind == 10) request.prefix = {7};
        const Job job = generator.Submit(request, settings);
        if (kind == 11) continue;
        if (kind == 12) std::ignore = job.SettledWords(0);
        if (kind == 13) job.Cancel();
        const Generated& result = job.Get();
        if (result.isCancelled) continue;
        const Phrase& words = result.hypotheses.at(0).words;
        isRight &= std::ssize(words) <= request.maxLength && std::ssize(words) >= request.minLength &&
                   (kind < 8 || kind > 10 || std::ranges::count(words, 7) > 0);
    }
    return isRight;
}

}  // namespace

bool CheckRequests(int devID, Settings& settings) {
    constexpr std::int64_t kRounds = 5;
    constexpr long kMostGrowthKiB = 4 << 10;
    const std::int64_t threads = std::max<std::int64_t>(1, settings.Number("threads", 16));
    const std::int64_t each =
        std::max<std::int64_t>(1, settings.Number("requests", 5000) / kRounds / threads);
    settings.RefuseOthers();

    const RandomModel model(ModelForms(true)[0]);
    const Model loaded = model.Load({.devID = devID, .threads = 1});
    const XMem& pool = *GMems.GetMem(devID);
    const std::size_t inUse = pool.GetStats().usedBytes;
    const Stopwatch stopwatch;
    long warmKiB = 0;
    std::size_t warmBytes = 0;
    bool isRight = true;
    {
        const Generator generator(loaded);
        for (std::int64_t round = 1; round <= kRounds; ++round) {
            std::vector<std::future<bool>> workers;
            for (std::int64_t i = 0; i < threads; ++i) {
                workers.push_back(std::async(std::launch::async, SubmitRequests, std::cref(generator),
                                             std::cref(model), each, round * threads + i));
            }
            for (std::future<bool>& worker : workers) isRight &= worker.get();
            std::printf("%8" PRId64 " requests, %5.1f s: %zu bytes reserved, %ld KiB resident at most\n",
                        round * each * threads, stopwatch.Seconds(), pool.GetStats().reservedBytes,
                        PeakResidentKiB());
            if (round == 2) warmKiB = PeakResidentKiB(), warmBytes = pool.GetStats().reservedBytes;
        }
    }
    const XMemStats stats = pool.GetStats();
    return isRight && stats.usedBytes == inUse && stats.reservedBytes <= warmBytes + warmBytes / 2 &&
           (KBEST_IS_SANITIZED || PeakResidentKiB() - warmKiB <= kMostGrowthKiB);
}

}  // namespace kbest::test::safety
