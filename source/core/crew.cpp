#include "core/crew.h"

#include <chrono>
#include <thread>

namespace kbest::core {
namespace {

// Longer than the serial parts of a decoder's step, and far shorter than the system's time slice.
constexpr std::chrono::microseconds kPatience(200);

// Returns false if the patience runs out first. One that `givesWay` lets other threads have its core
// meanwhile.
template <class Condition>
bool SpinUntil(const Condition& holds, bool givesWay) {
    constexpr int kTriesPerLookAtClock = 64;
    if (holds()) return true;
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    do {
        for (int i = 0; i < kTriesPerLookAtClock; ++i) {
            if (holds()) return true;
#if defined(__x86_64__)
            __builtin_ia32_pause();
#endif
        }
        if (givesWay) std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
    return false;
}

}  // namespace

void Crew::Run(int threads, const std::function<void(Worker)>& body) {
    for (int rank = 1; rank < threads; ++rank) {
        Slot& slot = slots_[rank];
        slot.threads = threads;
        slot.body = &body;
        slot.state.store(State::kOffered, std::memory_order_release);
    }
    WakeSleepers();
    body({0, threads});
    for (int rank = 1; rank < threads; ++rank) RunIfOffered(rank);
    for (int rank = 1; rank < threads; ++rank) {
        // The thread that is late may be waiting for this very core.
        while (!SpinUntil([&] { return slots_[rank].state == State::kIdle; }, /*givesWay=*/false))
            std::this_thread::yield();
    }
}

void Crew::Dismiss() {
    for (Slot& slot : slots_) slot.state.store(State::kDismissed, std::memory_order_release);
    WakeSleepers();
}

void Crew::Serve(int rank) {
    for (const Slot& slot = slots_[rank]; slot.state != State::kDismissed; RunIfOffered(rank))
        AwaitCall(slot);
}

void Crew::RunIfOffered(int rank) {
    Slot& slot = slots_[rank];
    State offered = State::kOffered;
    if (slot.state != offered || !slot.state.compare_exchange_strong(offered, State::kTaken)) return;
    (*slot.body)({rank, slot.threads});
    slot.state.store(State::kIdle, std::memory_order_release);
}

void Crew::WakeSleepers() {
    // This writes the count, so that a thread which adds itself later sees the slots' new states.
    if (sleepers_.fetch_add(0) == 0) return;
    const std::lock_guard lock(mutex_);
    called_.notify_all();
}

void Crew::AwaitCall(const Slot& slot) {
    const auto isCalled = [&] {
        const State state = slot.state;
        return state == State::kOffered || state == State::kDismissed;
    };
    // It may share its core with the leader.
    if (SpinUntil(isCalled, /*givesWay=*/true)) return;
    // Whatever wakes it, it goes back to spinning: if the leader has taken its share, another is soon to
    // come.
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (!isCalled()) called_.wait(lock);
    --sleepers_;
}

}  // namespace kbest::core
