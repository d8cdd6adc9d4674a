// The host's threads: how many an operator uses, and the one way to start them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace kbest::core {

// The threads that a parallel region started here would get.
int CpuThreads();

// CpuThreads(), or fewer if the process's control group has a quota of processor time. Threads that wait for
// one another are many times as slow once they have used up such a quota.
int UsableCpuThreads();

// Sets CpuThreads() for the calling thread alone, during this object's life.
class ThreadCount {
public:
    explicit ThreadCount(int threads);
    ~ThreadCount();
    ThreadCount(const ThreadCount&) = delete;
    ThreadCount& operator=(const ThreadCount&) = delete;

private:
    int previous_;
};

// For work that is worth waking `useful` threads. At least 1.
inline int ThreadsFor(std::int64_t useful) {
    return useful > 1 ? static_cast<int>(std::min<std::int64_t>(useful, CpuThreads())) : 1;
}

// Runs work(), whose calls of InParallel then share one OpenMP region, and each cost about a microsecond. A
// region of their own costs several, and far more if it has another size than the last, since GNU OpenMP then
// ends or starts threads.
void WithCrew(const std::function<void()>& work);

// The least work that is worth another thread, if `cold` is the least that is worth waking one for.
std::int64_t LeastShare(std::int64_t cold);

// One of the threads that share a job.
struct Worker {
    int rank = 0;
    int size = 1;

    // This one's share of `count` tasks is [First, End).
    [[nodiscard]] std::int64_t First(std::int64_t count) const { return count * rank / size; }
    [[nodiscard]] std::int64_t End(std::int64_t count) const { return count * (rank + 1) / size; }
};

void RunWorkers(int threads, const std::function<void(Worker)>& body);

// Calls body(worker) on at most `threads` threads. It must neither throw nor wait for another worker.
template <class Body>
void InParallel(int threads, const Body& body) {
    if (threads <= 1) return body(Worker{});
    RunWorkers(threads, std::cref(body));  // a reference, which a std::function holds with no allocation
}

template <class Task>
void ParallelFor(int threads, std::int64_t count, const Task& task) {
    InParallel(threads, [&](Worker worker) {
        for (std::int64_t i = worker.First(count), end = worker.End(count); i < end; ++i) task(i);
    });
}

}  // namespace kbest::core
