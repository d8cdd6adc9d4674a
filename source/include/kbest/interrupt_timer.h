// How every wait of the library and its bindings lets its caller interrupt it.
#pragma once

#include <chrono>
#include <functional>

namespace kbest::detail {

// Calls a caller's interrupt at even intervals, however many short waits it makes in between.
class InterruptTimer {
public:
    explicit InterruptTimer(const std::function<void()>& interrupt) : interrupt_(interrupt) {}

    // Calls the interrupt if it is due, and returns how long the caller may wait before the next Poll.
    std::chrono::nanoseconds Poll() {
        const auto now = std::chrono::steady_clock::now();
        if (now < due_) return due_ - now;
        if (interrupt_) interrupt_();
        due_ = now + kInterval;
        return kInterval;
    }

private:
    static constexpr std::chrono::milliseconds kInterval{50};

    const std::function<void()>& interrupt_;
    std::chrono::steady_clock::time_point due_ = std::chrono::steady_clock::now() + kInterval;
};

}  // namespace kbest::detail
