// A submitted request and its result, which the loop's thread writes and any thread may read.
#pragma once

#include <kbest/generator.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>

namespace kbest::transformer {

class Task {
public:
    // The request is checked, and has a prompt. The task holds `lease` for its own life.
    Task(Request checked, std::shared_ptr<const SearchSettings> mySettings, std::shared_ptr<void> lease);

    [[nodiscard]] bool IsScored() const { return !request.target.empty(); }
    // It runs as one sentence, or with sampling as one for each draw. StartDraw returns the next one's
    // number.
    [[nodiscard]] bool HasStartedAllDraws() const { return startedDraws_ == draws_; }
    int StartDraw() { return startedDraws_++; }
    [[nodiscard]] std::uint64_t SeedOf(int draw) const;

    // Whether the loop should go on with it.
    [[nodiscard]] bool IsWanted() const { return !hasEnded_ && !isAbandoned_; }
    // Whether somebody reads its settled words, which cost the loop time to find.
    [[nodiscard]] bool IsStreamed() const { return isStreamed_ && draws_ == 1; }

    // The first of these that ends the task decides its result.
    void FinishDraw(int draw, std::vector<Hypothesis> hypotheses);
    void End(Generated result) noexcept;
    void Fail(std::exception_ptr failure) noexcept;
    // Nobody can read the result any more. It takes no lock, which in a forked child might never be free.
    void Abandon() noexcept { isAbandoned_ = true; }

    void AddSettled(const Phrase& words);

    // For Job. Without a patience they wait for ever.
    bool Wait(std::optional<std::chrono::nanoseconds> patience);
    [[nodiscard]] const Generated& Result() const;
    [[nodiscard]] Generated TakeResult();  // for its only reader
    Phrase Settled(std::size_t known, std::optional<std::chrono::nanoseconds> patience);
    void Cancel();

    const Request request;
    const std::shared_ptr<const SearchSettings> settings;

private:
    template <class Condition>
    void Await(std::unique_lock<std::mutex>& lock, std::optional<std::chrono::nanoseconds> patience,
               const Condition& condition);
    void Conclude(Generated result, std::exception_ptr failure) noexcept;
    void Announce() noexcept;
    void CheckIsOwnProcess() const;

    const std::shared_ptr<void> lease_;
    const int draws_;
    const std::uint64_t seed_;
    const std::uint64_t forks_;
    std::vector<std::vector<Hypothesis>> drawn_;  // these three belong to the loop's thread
    int startedDraws_ = 0;
    int finishedDraws_ = 0;

    std::atomic<bool> isAbandoned_ = false;
    std::atomic<bool> isStreamed_ = false;
    // Once this is set nothing below changes, so it can be read with no lock.
    std::atomic<bool> hasEnded_ = false;
    std::mutex mutex_;
    std::condition_variable changed_;
    Phrase settled_;
    Generated result_;
    std::exception_ptr failure_;
};

}  // namespace kbest::transformer
