// The C entry points of every timed library.
#include "contender.h"

namespace kbest::bench {
namespace {

enum Status { kDone = 0, kUnsupported = 1, kFailed = 2 };

std::string& Message() {
    static std::string message;
    return message;
}

}  // namespace

int Guard(const std::function<std::string()>& body) {
    try {
        Message() = body();
        return kDone;
    } catch (const Unsupported& error) {
        Message() = error.what();
        return kUnsupported;
    } catch (const std::exception& error) {
        Message() = error.what();
        cudaGetLastError();  // or the next call would report it again
        return kFailed;
    }
}

// The last entry point's error, or the plan's text after BenchPrepare.
KBEST_BENCH_EXPORT const char* BenchMessage() { return Message().c_str(); }

KBEST_BENCH_EXPORT int BenchPrepare(Call* call) {
    return Guard([call] {
        const Plan plan = Prepare(*call);
        call->scratchBytes = plan.scratchBytes;
        return plan.text;
    });
}

KBEST_BENCH_EXPORT int BenchRun(const Call* call) {
    return Guard([call] {
        Run(*call);
        Check(cudaGetLastError());
        return std::string();
    });
}

}  // namespace kbest::bench
