// What lets a forked child go on: mutexes that it never finds locked, and numbers that differ from its
// parent's.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

namespace kbest::detail {

// A number that no other call gives, in this process or, but for chance, in any other.
std::uint64_t FreshSeed();

// How many forks lie between the program's start and this process. An object that keeps the number can tell
// that it has come into a child, where its threads are gone.
std::uint64_t ForkCount() noexcept;

// A mutex for work on the host. A fork waits until no thread holds one, since the child would have no thread
// to release it. Mutexes of GPU work need not be of this kind: a child cannot use CUDA.
class ForkSafeMutex {
public:
    ForkSafeMutex() noexcept;
    ~ForkSafeMutex();

    // NOLINTBEGIN(readability-identifier-naming): the names that std::lock_guard calls
    void lock() {
        mutex_.lock();
        owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    void unlock() {
        owner_.store({}, std::memory_order_relaxed);
        mutex_.unlock();
    }
    // NOLINTEND(readability-identifier-naming)

private:
    friend struct ForkHandlers;

    // A host's log sink may fork while it holds one. It lives on in the child, and releases it there too.
    [[nodiscard]] bool IsMine() const {
        return owner_.load(std::memory_order_relaxed) == std::this_thread::get_id();
    }

    std::mutex mutex_;
    std::atomic<std::thread::id> owner_;
    ForkSafeMutex* previous_ = nullptr;
    ForkSafeMutex* next_ = nullptr;
};

}  // namespace kbest::detail
