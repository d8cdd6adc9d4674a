#include "transformer/loop/loop.h"

#include <kbest/fork.h>
#include <kbest/interrupt_timer.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "core/threads.h"

namespace kbest::transformer {
namespace {

// CUDA takes itself down when the process exits, and a thread that is still calling it may crash. So the exit
// waits for the passes that exist, and no new one is valid.
class GpuPass {
public:
    GpuPass() { ++holders; }
    ~GpuPass() { --holders; }
    GpuPass(const GpuPass&) = delete;
    GpuPass& operator=(const GpuPass&) = delete;

    [[nodiscard]] static bool IsValid() { return !isExiting; }

    // CUDA is in use by now, so this handler runs before its own.
    static void WatchExit() {
        static const std::uint64_t forks = detail::ForkCount();
        [[maybe_unused]] static const int watches = std::atexit([] {
            isExiting = true;
            while (holders > 0 && forks == detail::ForkCount()) std::this_thread::yield();
        });
    }

private:
    static inline std::atomic<int> holders = 0;
    static inline std::atomic<bool> isExiting = false;
};

// A signal that is meant for the process must reach one of the program's own threads.
void BlockSignals() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&signals, fault);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

Loop::Loop(std::shared_ptr<const Weights> model, const GeneratorOptions& limits)
    : model_(std::move(model)), limits_(limits) {
    if (model_->options.devID >= 0) GpuPass::WatchExit();
    try {
        thread_ = std::thread([this] { Serve(); });
    } catch (const std::system_error& error) {
        throw OutOfMemory(MakeMessage(kGenerator, ": cannot start its thread: ", error.what()));
    }
}

Loop::~Loop() {
    {
        const std::lock_guard lock(mutex_);
        isStopping_ = true;
    }
    hasWork_.notify_one();
    thread_.join();
    if (scheduler_) scheduler_->ForEachTask(&Task::Cancel);
    for (const auto& task : waiting_) task->Cancel();
}

void Loop::Enqueue(std::span<const std::shared_ptr<Task>> tasks, const Generator::Interrupt& interrupt) {
    const auto limit = static_cast<std::size_t>(limits_.maxQueuedRequests);
    for (detail::InterruptTimer timer(interrupt); !tasks.empty(); hasWork_.notify_one()) {
        const std::chrono::nanoseconds patience = timer.Poll();
        std::unique_lock lock(mutex_);
        if (!hasRoom_.wait_for(lock, patience, [&] { return queued_ < limit; })) isRoomOverdue_ = true;
        const auto some = tasks.first(std::min(tasks.size(), limit - queued_));
        arrived_.insert(arrived_.end(), some.begin(), some.end());
        queued_ += some.size();
        tasks = tasks.subspan(some.size());
    }
}

void Loop::Serve() {
    BlockSignals();
    const core::ThreadCount threads(model_->options.threads);
    const auto serve = [this] {
        while (AwaitWork()) {
            try {
                Advance();
            } catch (...) {
                FailStarted(std::current_exception());
            }
        }
    };
    // One crew serves all steps, since the end of a region waits even for threads that have no core.
    try {
        if (model_->IsWorthACrew()) return core::WithCrew(serve);
    } catch (const std::bad_alloc&) {  // Each step then tries for a crew of its own.
    }
    serve();
}

bool Loop::AwaitWork() {
    std::unique_lock lock(mutex_);
    // The scheduler looks only at the front of the queue, and going through all of it would slow every step.
    if (std::exchange(isRoomOverdue_, false)) DropUnwanted();
    if (const std::size_t left = arrived_.size() + waiting_.size(); left < queued_) {
        queued_ = left;
        hasRoom_.notify_all();
    }
    hasWork_.wait(lock, [&] { return isStopping_ || queued_ > 0 || (scheduler_ && scheduler_->IsBusy()); });
    waiting_.splice(waiting_.end(), arrived_);
    return !isStopping_;
}

void Loop::Advance() {
    std::optional<GpuPass> pass;
    if (model_->options.devID >= 0) pass.emplace();
    if (!pass || GpuPass::IsValid()) {
        if (!scheduler_) scheduler_.emplace(*model_, limits_);
        return scheduler_->Advance(waiting_);
    }
    pass.reset();
    // Most likely the process ends within this wait, and its other threads never see an error that they might
    // not catch. If instead the exit is waiting for one of them, the error lets that thread go on.
    constexpr std::chrono::seconds kGrace(2);
    std::unique_lock lock(mutex_);
    if (hasWork_.wait_for(lock, kGrace, [&] { return isStopping_; })) return;
    const auto failure =
        std::make_exception_ptr(Error("Generator: the process is exiting, and has left the GPU"));
    for (; !waiting_.empty(); waiting_.pop_front()) waiting_.front()->Fail(failure);
    std::rethrow_exception(failure);
}

// A lack of memory, say, costs the sentences that have started. The others get a new scheduler.
void Loop::FailStarted(const std::exception_ptr& failure) {
    bool hasFailedAny = false;
    const auto fail = [&](Task& task) {
        task.Fail(failure);
        hasFailedAny = true;
    };
    if (scheduler_) scheduler_->ForEachTask(fail);
    // With none, it was the next task that could not start, and it must not be tried for ever.
    if (!hasFailedAny && !waiting_.empty()) fail(*waiting_.front());
    scheduler_.reset();
    DropUnwanted();
}

void Loop::DropUnwanted() {
    waiting_.remove_if([](const auto& task) { return !task->IsWanted(); });
}

}  // namespace kbest::transformer
