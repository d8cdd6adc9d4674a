// The subcommands of kbest_check. Each prints its results, and returns whether it passed.
#pragma once

#include <sys/resource.h>

#include <chrono>

#include "safety/settings.h"

namespace kbest::test::safety {

bool CheckDifferential(int devID, Settings& settings);
bool CheckStress(int devID, Settings& settings);
bool CheckChurn(int devID, Settings& settings);
bool CheckRequests(int devID, Settings& settings);
bool CheckHuge(int devID, Settings& settings);
bool CheckScaling(int devID, Settings& settings);

inline long PeakResidentKiB() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

class Stopwatch {
public:
    [[nodiscard]] double Seconds() const {
        return std::chrono::duration<double>(Clock::now() - start_).count();
    }

private:
    using Clock = std::chrono::steady_clock;
    Clock::time_point start_ = Clock::now();
};

}  // namespace kbest::test::safety
