// Threads that stay awake between jobs.
#include "core/crew.h"

#include <gmock/gmock.h>

#include <chrono>
#include <stdexcept>
#include <thread>

namespace kbest::test::crew_test {

using core::Worker;

TEST(CrewTest, EachShareRunsOnceAndItsWritesAreSeen) {
    constexpr int kJobs = 2000;
    const core::ThreadCount threads(4);
    std::vector<int> counts(4);
    core::WithCrew([&] {
        EXPECT_EQ(core::CpuThreads(), 4);
        for (int job = 0; job < kJobs; ++job)
            core::InParallel(1 + job % 4, [&](Worker worker) { counts[worker.rank] += worker.size; });
    });
    EXPECT_THAT(counts, testing::ElementsAre(kJobs / 4 * 10, kJobs / 4 * 9, kJobs / 4 * 7, kJobs));
}

// It needs no OpenMP, so ThreadSanitizer can follow it.
TEST(CrewTest, PlainThreadsHandOverTheirWrites) {
    constexpr int kThreads = 3;
    core::Crew crew(kThreads);
    std::vector<std::jthread> helpers;
    for (int rank = 1; rank < kThreads; ++rank) helpers.emplace_back([&crew, rank] { crew.Serve(rank); });
    std::vector<int> seen(kThreads);
    for (int job = 1; job <= 300; ++job) {
        // Now and then the helpers fall asleep.
        if (job % 30 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
        // Each share waits for all the others to begin, so that the leader cannot take them over.
        std::atomic<int> begun = 0;
        crew.Run(kThreads, [&](Worker worker) {
            begun.fetch_add(1, std::memory_order_relaxed);
            while (begun.load(std::memory_order_relaxed) < kThreads) std::this_thread::yield();
            seen[worker.rank] = job;
        });
        EXPECT_THAT(seen, testing::Each(job));
    }
    crew.Dismiss();
}

TEST(CrewTest, TheLeaderRunsTheSharesOfThreadsThatNeverCome) {
    core::Crew crew(3);
    std::vector<int> ranks;
    crew.Run(3, [&](Worker worker) { ranks.push_back(worker.rank); });
    EXPECT_THAT(ranks, testing::ElementsAre(0, 1, 2));
}

TEST(CrewTest, AThreadThatHasFallenAsleepIsWoken) {
    const core::ThreadCount threads(2);
    std::thread::id helper;
    core::WithCrew([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        std::atomic<bool> hasCome = false;
        core::InParallel(2, [&](Worker worker) {
            if (worker.rank == 1) helper = std::this_thread::get_id(), hasCome = true;
            while (!hasCome) std::this_thread::yield();
        });
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    });
    EXPECT_NE(helper, std::this_thread::get_id());
}

TEST(CrewTest, AJobWithinAJobHasOneThread) {
    const core::ThreadCount threads(2);
    core::WithCrew([] {
        core::WithCrew(
            [] { core::InParallel(2, [](Worker /*worker*/) { EXPECT_EQ(core::CpuThreads(), 1); }); });
    });
}

TEST(CrewTest, AnExceptionReachesTheCallerAndEndsTheCrew) {
    const core::ThreadCount threads(3);
    const auto fail = [] {
        EXPECT_LT(core::LeastShare(800), 800);
        throw std::range_error("the work failed");
    };
    EXPECT_THROW(core::WithCrew(fail), std::range_error);
    EXPECT_EQ(core::LeastShare(800), 800);
}

}  // namespace kbest::test::crew_test
