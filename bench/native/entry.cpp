// The C entry points of every library that implements contender.h.
#include "contender.h"

namespace kbest::bench {
namespace {

int GuardCuda(const std::function<std::string()>& body) {
    const int status = Guard(body);
    cudaGetLastError();  // or the next call would report a failure again
    return status;
}

}  // namespace

KBEST_BENCH_EXPORT int BenchPrepare(Call* call) {
    return GuardCuda([call] {
        const Plan plan = Prepare(*call);
        call->scratchBytes = plan.scratchBytes;
        return plan.text;
    });
}

KBEST_BENCH_EXPORT int BenchRun(const Call* call) {
    return GuardCuda([call] {
        Run(*call);
        Check(cudaGetLastError());
        return std::string();
    });
}

}  // namespace kbest::bench
