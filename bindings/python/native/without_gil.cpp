#include "without_gil.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <new>
#include <thread>

namespace kbest::python {
namespace {

// It rises only under the GIL and falls without it. Python forks with the GIL held, so the wait ends.
std::atomic<int> runningCalls = 0;

void AwaitRunningCalls() {
    while (runningCalls != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace

WithoutGil::WithoutGil(bool delaysForks) : delaysForks_(delaysForks) {
    if (delaysForks_) ++runningCalls;
    state_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
    if (delaysForks_) --runningCalls;
    PyEval_RestoreThread(state_);
}

void WithoutGil::WatchForks() {
    if (pthread_atfork(AwaitRunningCalls, nullptr, nullptr) != 0) throw std::bad_alloc();
}

}  // namespace kbest::python
