#include "core/threads.h"

#include <kbest/error.h>
#include <omp.h>
#include <pthread.h>

#include <condition_variable>
#include <exception>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "core/crew.h"

namespace kbest::core {
namespace {

// GNU OpenMP keeps each thread's workers between regions. A forked child's first thread has lost its own, and
// would wait for them for ever. So it hands its regions to a new thread, which gets new ones. Ending the
// workers before the fork would instead destroy what the parent keeps in them.
class StandIn {
public:
    StandIn() {
        try {
            std::thread([this] { Serve(); }).detach();
        } catch (const std::system_error& error) {
            throw OutOfMemory(MakeMessage("a forked child cannot start a thread: ", error.what()));
        }
    }

    void Run(const std::function<void()>& work) {
        std::unique_lock lock(mutex_);
        work_ = &work;
        threads_ = omp_get_max_threads();
        changed_.notify_one();
        changed_.wait(lock, [&] { return work_ == nullptr; });
        if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    }

private:
    [[noreturn]] void Serve() {
        for (std::unique_lock lock(mutex_);; changed_.notify_one()) {
            changed_.wait(lock, [&] { return work_ != nullptr; });
            omp_set_num_threads(threads_);
            try {
                (*work_)();
            } catch (...) {
                failure_ = std::current_exception();
            }
            work_ = nullptr;
        }
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    const std::function<void()>* work_ = nullptr;
    int threads_ = 1;
    std::exception_ptr failure_;
};

thread_local bool hasLostWorkers = false;
thread_local StandIn* standIn = nullptr;  // never destroyed

[[maybe_unused]] const int kWatchesForks = pthread_atfork(nullptr, nullptr, [] {
    hasLostWorkers = true;
    standIn = nullptr;
});

// Runs work that opens an OpenMP region on a thread where that works even after a fork.
void WithOpenMp(const std::function<void()>& work) {
    if (!hasLostWorkers) return work();
    if (standIn == nullptr) standIn = new StandIn;
    standIn->Run(work);
}

// The crew that this thread leads, unless it is in the midst of a job.
struct Lead {
    Crew* crew = nullptr;
    int threads = 1;
};
thread_local Lead lead;

}  // namespace

int CpuThreads() {
    if (lead.crew != nullptr) return lead.threads;
    const bool canNest = omp_get_active_level() < omp_get_max_active_levels();
    return canNest ? std::min(omp_get_max_threads(), omp_get_thread_limit()) : 1;
}

int UsableCpuThreads() {
    // Version 2 of control groups has both numbers in one file. Without a quota it says "max", and version 1
    // says -1.
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
        std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
        std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
    }
    const std::int64_t cores = omp_get_num_procs();  // as the affinity mask has them at this moment
    return ThreadsFor(quota > 0 && period > 0 ? std::min(quota / period, cores) : cores);
}

ThreadCount::ThreadCount(int threads) : previous_(omp_get_max_threads()) { omp_set_num_threads(threads); }
ThreadCount::~ThreadCount() { omp_set_num_threads(previous_); }

void WithCrew(const std::function<void()>& work) {
    const int threads = CpuThreads();
    if (threads == 1 || lead.crew != nullptr) return work();
    Crew crew(threads);
    std::exception_ptr failure;
    InParallel(threads, [&](Worker worker) {
        if (worker.rank > 0) return crew.Serve(worker.rank);
        lead = {&crew, worker.size};
        try {
            work();
        } catch (...) {
            failure = std::current_exception();
        }
        lead = {};
        crew.Dismiss();
    });
    if (failure) std::rethrow_exception(failure);
}

std::int64_t LeastShare(std::int64_t cold) {
    constexpr std::int64_t kCrewAdvantage = 8;
    return lead.crew != nullptr ? std::max<std::int64_t>(cold / kCrewAdvantage, 1) : cold;
}

void RunWorkers(int threads, const std::function<void(Worker)>& body) {
    if (lead.crew != nullptr) {
        const Lead own = std::exchange(lead, {});
        own.crew->Run(std::min(threads, own.threads), body);
        lead = own;
        return;
    }
    WithOpenMp([threads, &body] {
#pragma omp parallel num_threads(threads)
        body({omp_get_thread_num(), omp_get_num_threads()});
    });
}

}  // namespace kbest::core
