#include "without_gil.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <new>
#include <thread>

namespace kbest::python {
namespace {

// It rises only under the GIL and falls without it. Python forks with the GIL held, so the wait ends.
std::atomic<int> runningCalls = 0;

void AwaitRunningCalls() {
    while (runningCalls != 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

// Before 3.14, Python ends a daemon thread that asks for the GIL during the interpreter's exit, by unwinding
// its stack. That would abort the process in a destructor, so the thread sleeps until the exit instead.
template <class Take>
void TakeGilBy(const Take& take) {
    try {
        take();
    } catch (...) {
        while (true) pause();
    }
}

void TakeGil(PyThreadState* state) {
    TakeGilBy([state] { PyEval_RestoreThread(state); });
}

}  // namespace

WithGil::WithGil() {
    TakeGilBy([this] { state_ = PyGILState_Ensure(); });
}

WithoutGil::WithoutGil(bool delaysForks) : delaysForks_(delaysForks) {
    if (delaysForks_) ++runningCalls;
    state_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() {
    if (delaysForks_) --runningCalls;
    TakeGil(state_);
}

void WithoutGil::CheckSignals() const {
    TakeGil(state_);
    const auto release = [](PyThreadState*) { PyEval_SaveThread(); };
    const std::unique_ptr<PyThreadState, decltype(release)> held(state_, release);
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

void WithoutGil::WatchProcess() {
    if (pthread_atfork(AwaitRunningCalls, nullptr, nullptr) != 0) throw std::bad_alloc();
    // A daemon thread that is loading a model must not go on calling CUDA while that takes itself down.
    Py_AtExit(AwaitRunningCalls);
}

}  // namespace kbest::python
