// Decides which sentences start when, and keeps the device one round ahead of the host. Only the loop's
// thread uses it.
#pragma once

#include <array>
#include <list>

#include "transformer/loop/batch.h"

namespace kbest::transformer {

using TaskQueue = std::list<std::shared_ptr<Task>>;

class Scheduler {
public:
    Scheduler(const Weights& model, const GeneratorOptions& limits);
    Scheduler(const Scheduler&) = delete;
    Scheduler& operator=(const Scheduler&) = delete;
    ~Scheduler();  // waits for its own work

    // Whether any sentence has started and not ended.
    [[nodiscard]] bool IsBusy() const;

    // Starts those tasks at the front of the queue that there is room for, takes a step in each batch, and
    // hands out the results that have come. After an exception, it is good only for ForEachTask.
    void Advance(TaskQueue& waiting);

    // Calls action(task) for each one that has started.
    void ForEachTask(const std::function<void(Task&)>& action) const;

private:
    [[nodiscard]] bool IsSearching() const;
    // A caller may cancel the last sentence, edit borrowed weights and submit anew, all within one step. So
    // this comes before any sentence starts.
    void DropStaleBatches();
    // Moves sentences to `starting_`. They share one pass of the encoder, and a batch unless they are scored.
    void TakeSentences(TaskQueue& waiting);
    [[nodiscard]] std::int64_t RoomFor(const Task& first, const Batch* batch, std::size_t waiting) const;
    [[nodiscard]] search::Capacity CapacityOf(const Task& task) const;
    // Null while other settings have all the batches.
    Batch* BatchFor(const Task& task);
    void StartSentences(Round& round);
    void Finish(Round& round);

    Site site_;
    GeneratorOptions limits_;
    std::size_t usedBytes_ = 0;  // of limits_.maxCacheBytes
    std::list<Batch> batches_;   // the one that a sentence joined last comes first
    std::vector<std::shared_ptr<Sentence>> starting_;
    std::array<Round, 2> rounds_;
    int current_ = 0;  // the other round may be running
};

}  // namespace kbest::transformer
