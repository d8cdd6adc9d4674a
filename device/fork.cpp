#include <kbest/fork.h>
#include <kbest/log.h>
#include <kbest/xmem.h>
#include <pthread.h>

#include <atomic>
#include <random>
#include <thread>

#include "used_gpus.h"

namespace kbest::detail {
namespace {

constinit std::mutex listMutex;
constinit ForkSafeMutex* firstMutex = nullptr;
constinit std::atomic<std::uint64_t> lastSeed{0};  // 0 until the first is drawn
constinit std::atomic<std::uint64_t> forkCount{0};

}  // namespace

struct ForkHandlers {
    static void Before() {
        // A static that another thread is still making is a lock too. Asking for it waits until it is made.
        GMems.GetMem(-1);
        StartLog();
        while (!TryLockAll()) std::this_thread::yield();
    }

    static void After() {
        UnlockUpTo(nullptr);
        listMutex.unlock();
    }

    static void InChild() {
        lastSeed = 0;
        ++forkCount;
        ForgetUsedGPUs();
        After();
    }

    // All or none, so that it needs no order and blocks no thread that holds one and wants another.
    static bool TryLockAll() {
        listMutex.lock();
        for (ForkSafeMutex* mutex = firstMutex; mutex != nullptr; mutex = mutex->next_) {
            if (mutex->IsMine() || mutex->mutex_.try_lock()) continue;
            UnlockUpTo(mutex);
            listMutex.unlock();
            return false;
        }
        return true;
    }

    static void UnlockUpTo(const ForkSafeMutex* end) {
        for (ForkSafeMutex* mutex = firstMutex; mutex != end; mutex = mutex->next_) {
            if (!mutex->IsMine()) mutex->mutex_.unlock();
        }
    }
};

[[maybe_unused]] static const int kWatchesForks =
    pthread_atfork(ForkHandlers::Before, ForkHandlers::After, ForkHandlers::InChild);

ForkSafeMutex::ForkSafeMutex() noexcept {
    const std::lock_guard lock(listMutex);
    next_ = firstMutex;
    if (next_ != nullptr) next_->previous_ = this;
    firstMutex = this;
}

ForkSafeMutex::~ForkSafeMutex() {
    const std::lock_guard lock(listMutex);
    (previous_ != nullptr ? previous_->next_ : firstMutex) = next_;
    if (next_ != nullptr) next_->previous_ = previous_;
}

std::uint64_t ForkCount() noexcept { return forkCount; }

std::uint64_t FreshSeed() {
    if (std::uint64_t none = 0; lastSeed == none) {
        std::random_device device;
        lastSeed.compare_exchange_strong(none, std::uniform_int_distribution<std::uint64_t>(1)(device));
    }
    return ++lastSeed;
}

}  // namespace kbest::detail
