// A Generator's queue, and the thread that works through it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

#include "transformer/loop/scheduler.h"

namespace kbest::transformer {

class Loop {
public:
    Loop(std::shared_ptr<const Weights> model, const GeneratorOptions& limits);
    Loop(const Loop&) = delete;
    Loop& operator=(const Loop&) = delete;
    ~Loop();  // cancels every task

    // Waits while the queue is full. Tasks that fit together arrive together, and so share a batch.
    void Enqueue(std::span<const std::shared_ptr<Task>> tasks, const Generator::Interrupt& interrupt);

private:
    void Serve();
    // Waits for work, and takes the tasks that have arrived. Returns false when the loop is to end.
    bool AwaitWork();
    void Advance();
    void FailStarted(const std::exception_ptr& failure);
    void DropUnwanted();

    const std::shared_ptr<const Weights> model_;
    const GeneratorOptions limits_;

    std::mutex mutex_;
    std::condition_variable hasWork_, hasRoom_;
    TaskQueue arrived_;
    std::size_t queued_ = 0;      // in arrived_ and waiting_
    bool isRoomOverdue_ = false;  // a caller has waited for room in vain
    bool isStopping_ = false;

    TaskQueue waiting_;  // these two belong to the thread
    std::optional<Scheduler> scheduler_;
    std::thread thread_;
};

}  // namespace kbest::transformer
