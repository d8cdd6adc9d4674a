// The part of a call that runs without the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <functional>

namespace kbest::python {

// Releases the GIL for its lifetime. With `delaysForks` a fork waits for its end, since the child would
// inherit any lock that the work holds, and no thread to release it. So does the process's exit.
class WithoutGil {
public:
    explicit WithoutGil(bool delaysForks);
    ~WithoutGil();

    WithoutGil(const WithoutGil&) = delete;
    WithoutGil& operator=(const WithoutGil&) = delete;

    // Takes the GIL for a moment to run Python's signal handlers, and throws what they raise. A fork holds
    // the GIL while it waits, so this needs a `delaysForks` of false.
    void CheckSignals() const;

    // Call once, when the module loads.
    static void WatchProcess();

private:
    bool delaysForks_;
    PyThreadState* state_ = nullptr;
};

// Holds the GIL for its lifetime, on a thread of Python's that may have released it.
class WithGil {
public:
    WithGil();
    ~WithGil() { PyGILState_Release(state_); }

    WithGil(const WithGil&) = delete;
    WithGil& operator=(const WithGil&) = delete;

private:
    PyGILState_STATE state_ = {};
};

// Returns work(interrupt), for a wait on a Generator. A fork does not wait for it, since a Generator looks
// after forks itself.
template <class Work>
auto Interruptibly(const Work& work) {
    const WithoutGil release(/*delaysForks=*/false);
    return work(std::function<void()>([&release] { release.CheckSignals(); }));
}

}  // namespace kbest::python
