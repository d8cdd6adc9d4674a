#include "guard.h"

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
        return kFailed;
    }
}

// The last entry point's error, or the plan's text after BenchPrepare.
KBEST_BENCH_EXPORT const char* BenchMessage() { return Message().c_str(); }

}  // namespace kbest::bench
