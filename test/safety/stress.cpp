// Threads with a stream each share one pool and the same inputs, while another kernel keeps the GPU busy.
#include <kbest/xmem.h>

#include <cinttypes>
#include <cstdio>
#include <future>
#include <list>
#include <thread>

#include "safety/busy_gpu.h"
#include "safety/checks.h"
#include "safety/operators.h"

namespace kbest::test::safety {
namespace {

constexpr InputShape kShapes[] = {{.n = 40, .k = 6},
                                  {.type = X_FLOAT16, .n = 1500, .k = 40, .isStrided = true},
                                  {.batch = 1, .n = 20001, .k = 8},
                                  {.type = X_INT64, .n = 700, .k = 300}};

// So many calls are enqueued before any is awaited, so that memory passes between calls that are in flight.
constexpr std::int64_t kBurst = 4;

struct Job {
    Operator op;
    const Inputs* inputs;
    Contents expected;
};

class Stress {
public:
    explicit Stress(int devID) : devID_(devID) {
        for (const InputShape& shape : kShapes) {
            const Inputs& inputs = inputs_.emplace_back(shape, devID);
            for (const Operator& op : OperatorsFor(shape.type))
                jobs_.push_back({op, &inputs, ResultOf(op, inputs)});
        }
    }

    [[nodiscard]] std::int64_t BurstsInACycle() const { return (std::ssize(jobs_) + kBurst - 1) / kBurst; }

    // Bursts repeat in a cycle. Throws on a wrong answer.
    void RunBursts(std::int64_t first, std::int64_t count, const Context& context) const {
        for (std::int64_t burst = first; burst < first + count; ++burst) {
            const auto job = [&](std::int64_t i) -> const Job& {
                return jobs_[(burst % BurstsInACycle() + i * BurstsInACycle()) % jobs_.size()];
            };
            Outputs outputs[kBurst];
            for (std::int64_t i = 0; i < kBurst; ++i) outputs[i] = job(i).op.run(*job(i).inputs, context);
            context.Synchronize();
            for (std::int64_t i = 0; i < kBurst; ++i) {
                if (ContentsOf(outputs[i]) == job(i).expected) continue;
                throw Error(
                    MakeMessage(job(i).op.name, " gave another answer on ", job(i).inputs->shape.ToString()));
            }
        }
    }

    // What a pool holds for one thread.
    [[nodiscard]] std::size_t Footprint() const {
        XMem pool(devID_, FREE_ON_THE_FLY);
        RunBursts(0, BurstsInACycle(), {.stream = Stream::Create(devID_), .mem = &pool});
        return pool.GetStats().reservedBytes;
    }

private:
    int devID_;
    std::list<Inputs> inputs_;
    std::vector<Job> jobs_;
};

// Returns how many kernels it ran. They are short, since freeing memory or loading a kernel waits for them.
std::int64_t KeepBusy(int devID, const std::stop_token& stop) {
    std::int64_t kernels = 0;
    if constexpr (KBEST_WITH_CUDA) {
        if (devID < 0) return 0;
        // Two streams, so that one kernel runs while the other's successor is enqueued.
        const Stream streams[] = {Stream::Create(devID), Stream::Create(devID)};
        for (; !stop.stop_requested(); ++kernels) {
            streams[kernels % 2].Synchronize();
            EnqueueBusyKernel(streams[kernels % 2]);
        }
    }
    return kernels;
}

}  // namespace

bool CheckStress(int devID, Settings& settings) {
    constexpr std::int64_t kRounds = 4;
    const std::int64_t threads = std::max<std::int64_t>(1, settings.Number("threads", 16));
    const std::int64_t callsInAStep = kRounds * threads * kBurst;
    const std::int64_t bursts = (settings.Number("calls", 2000) + callsInAStep - 1) / callsInAStep;
    settings.RefuseOthers();

    const Stress stress(devID);
    const std::size_t limit = threads * stress.Footprint();
    XMem pool(devID, FREE_ON_THE_FLY);  // with no cap
    std::vector<Context> contexts(threads);
    for (Context& context : contexts) context = {.stream = Stream::Create(devID), .mem = &pool};

    std::packaged_task<std::int64_t(std::stop_token)> busyTask(
        [devID](const std::stop_token& stop) { return KeepBusy(devID, stop); });
    std::future<std::int64_t> busyKernels = busyTask.get_future();
    std::jthread busy(std::move(busyTask));
    const Stopwatch stopwatch;
    bool isLevel = true;
    std::uint64_t driverAllocations = 0;
    for (std::int64_t round = 0; round < kRounds; ++round) {
        std::vector<std::future<void>> workers(threads);
        for (std::int64_t t = 0; t < threads; ++t) {
            workers[t] = std::async(std::launch::async, [&, t] {
                stress.RunBursts(round * bursts + 3 * t, bursts, contexts[t]);
            });
        }
        for (std::future<void>& worker : workers) worker.get();
        const XMemStats stats = pool.GetStats();
        std::printf("%8" PRId64
                    " calls, %5.1f s: %zu bytes in use, %zu reserved (%zu with a pool a thread), %" PRIu64
                    " driver allocations\n",
                    (round + 1) * bursts * threads * kBurst, stopwatch.Seconds(), stats.usedBytes,
                    stats.reservedBytes, limit, stats.driverAllocations);
        isLevel &= stats.usedBytes == 0 && stats.reservedBytes <= limit;
        // A stream keeps its own blocks, so it needs no more after one cycle. Host threads share theirs, and
        // need as many as they ever use at once.
        if (devID >= 0 && round * bursts >= stress.BurstsInACycle())
            isLevel &= stats.driverAllocations == driverAllocations;
        driverAllocations = stats.driverAllocations;
    }
    busy.request_stop();
    std::printf("%" PRId64 " threads, every answer right, %" PRId64 " busy kernels\n", threads,
                busyKernels.get());
    return isLevel;
}

}  // namespace kbest::test::safety
