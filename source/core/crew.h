// Threads that stay awake between jobs. One of them leads, and hands the others their shares.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "core/threads.h"

namespace kbest::core {

class Crew {
public:
    explicit Crew(int mostThreads) : slots_(mostThreads) {}

    // For the leader, whose rank is 0. It takes over any share that is still untouched when its own is done,
    // so a thread that has lost its core delays nobody.
    void Run(int threads, const std::function<void(Worker)>& body);
    void Dismiss();

    // For each of the others. It returns once they are dismissed.
    void Serve(int rank);

private:
    enum class State : std::uint8_t { kIdle, kOffered, kTaken, kDismissed };

    // Each thread watches a cache line of its own, which also brings it the job.
    struct alignas(128) Slot {
        std::atomic<State> state = State::kIdle;
        int threads = 0;
        const std::function<void(Worker)>* body = nullptr;
    };

    void RunIfOffered(int rank);
    void WakeSleepers();
    void AwaitCall(const Slot& slot);

    std::vector<Slot> slots_;
    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable called_;
};

}  // namespace kbest::core
