// How a timed library's C entry points report to the driver.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#define KBEST_BENCH_EXPORT extern "C" __attribute__((visibility("default")))

namespace kbest::bench {

// The contender does not take this call, which is no failure.
struct Unsupported : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Runs the body of an entry point, and turns its result or exception into a status and BenchMessage().
int Guard(const std::function<std::string()>& body);

}  // namespace kbest::bench
