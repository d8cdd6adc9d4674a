// Stages in which a few threads share each task, with one body for both devices.
//
// A Team is those threads: a block on a GPU, and one thread on the host. All of them make each of these
// calls:
//   ForEach(n, f)                calls f(i) once for each i in [0, n)
//   ForEach(rows, columns, f)    likewise f(row, column)
//   Enumerate(n, wanted, f)      calls f(i, rank) for each wanted i, ranked in order, and returns their count
//   Sum(n, term, f)              calls f(i, the sum of term(i, j) over j in [0, n)) for each i, for integers
//   Prefetch(numbers, n)         brings numbers that will be read one by one into the cache
//   Near<T>()                    gives a T in memory that only the team sees and that is quick, or null
//   Sync()                       lets each thread see what the others wrote
// IsLeader() holds for one of them. Any may call Add(counter, n), which is atomic even between teams and
// returns the old count, and Lower(bound, n), which is atomic within the team.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/stages.h"
#include "core/threads.h"

namespace kbest::core {

// The calling thread alone.
struct HostTeam {
    template <class Action>
    static void ForEach(int n, Action action) {
        for (int i = 0; i < n; ++i) action(i);
    }

    template <class Action>
    static void ForEach(int rows, int columns, Action action) {
        for (int row = 0; row < rows; ++row) {
            for (int column = 0; column < columns; ++column) action(row, column);
        }
    }

    template <class Predicate, class Action>
    static int Enumerate(int n, Predicate wanted, Action action) {
        int count = 0;
        for (int i = 0; i < n; ++i) {
            if (wanted(i)) action(i, count++);
        }
        return count;
    }

    template <class Term, class Action>
    static void Sum(int n, Term term, Action action) {
        for (int i = 0; i < n; ++i) {
            decltype(term(0, 0)) sum = 0;
            for (int j = 0; j < n; ++j) sum += term(i, j);
            action(i, sum);
        }
    }

    static void Prefetch(const int* /*numbers*/, int /*n*/) {}
    template <class T>
    static T* Near() {
        return nullptr;
    }

    static void Sync() {}
    static bool IsLeader() { return true; }
    static int Add(int* counter, int n) { return std::atomic_ref(*counter).fetch_add(n); }
    static void Lower(int* bound, int n) { *bound = std::min(*bound, n); }
};

// A .cu file must instantiate this for each job: see team.cuh.
template <class Job>
void LaunchTeams(std::int64_t tasks, std::int64_t work, const Job& job, CUstream_st* stream);

// Calls job.Run<Team>(task) for each task. `work` is about how many threads one of them can keep busy.
template <class Job>
void ForEachTeam(const Stages& stages, std::int64_t tasks, std::int64_t work, const Job& job) {
    constexpr std::int64_t kMinThreadWork = 4096;
    if (tasks == 0) return;
    const auto run = [&](std::int64_t task) { job.template Run<HostTeam>(task); };
    stages.Do([&] { ParallelFor(ThreadsFor(std::min(tasks, tasks * work / kMinThreadWork)), tasks, run); },
              [&] { LaunchTeams(tasks, work, job, stages.GpuStream()); });
}

}  // namespace kbest::core
