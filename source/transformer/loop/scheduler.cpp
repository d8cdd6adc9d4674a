#include "transformer/loop/scheduler.h"

#include <kbest/devices.h>

#include <algorithm>

#include "transformer/loop/packed.h"

namespace kbest::transformer {
namespace {

constexpr std::size_t kMostBatches = 4;
// A pass over whole sentences takes up to this many tokens for each row that a step may have.
constexpr std::int64_t kPassTokensPerRow = 16;

}  // namespace

Scheduler::Scheduler(const Weights& model, const GeneratorOptions& limits)
    : site_(model, {.stream = Stream::Create(model.options.devID)}, kGenerator), limits_(limits) {}

Scheduler::~Scheduler() { site_.WaitForWork(); }

bool Scheduler::IsBusy() const { return !rounds_[1 - current_].IsEmpty() || IsSearching(); }

void Scheduler::Advance(TaskQueue& waiting) {
    const DeviceGuard guard(site_.devID);
    Round& round = rounds_[current_];
    for (Batch& batch : batches_) batch.RetireEnded();
    DropStaleBatches();
    TakeSentences(waiting);
    if (!starting_.empty()) StartSentences(round);
    for (Batch& batch : batches_) batch.Step(round);

    if (site_.devID < 0) {
        Finish(round);
    } else {
        // The host reads the last round only now that the GPU has this one to go on with. The price is one
        // idle step for each sentence that has ended.
        if (!round.IsEmpty() && !round.end.Record(site_.devID, site_.context.stream))
            site_.context.stream.Synchronize();
        current_ = 1 - current_;
        Finish(rounds_[current_]);
    }
}

bool Scheduler::IsSearching() const {
    return std::ranges::any_of(batches_, [](const Batch& batch) { return batch.Running() > 0; });
}

void Scheduler::DropStaleBatches() {
    if (IsSearching() || std::ranges::none_of(batches_, &Batch::MayGoStale)) return;
    rounds_[1 - current_].end.Wait();  // which may hold their idle steps
    batches_.remove_if([](const Batch& batch) { return batch.MayGoStale(); });
}

void Scheduler::TakeSentences(TaskQueue& waiting) {
    Batch* batch = nullptr;
    std::int64_t room = 0;
    std::int64_t tokens = 0;
    std::size_t bytes = usedBytes_;
    while (!waiting.empty()) {
        const std::shared_ptr<Task>& task = waiting.front();
        if (!task->IsWanted() || task->HasStartedAllDraws()) {
            waiting.pop_front();
            continue;
        }
        tokens += PassTokensOf(task->request);
        bytes += MostCacheBytes(site_.model, task->request, task->settings->beams);
        if (bytes > limits_.maxCacheBytes) return;
        if (starting_.empty()) {
            batch = task->IsScored() ? nullptr : BatchFor(*task);
            room = RoomFor(*task, batch, waiting.size());
        } else if (tokens > kPassTokensPerRow * limits_.maxBatchRows ||
                   (batch == nullptr ? !task->IsScored()
                                     : task->IsScored() || !batch->Suits(*task, CapacityOf(*task)))) {
            return;
        }
        if (room-- == 0) return;
        Sentence& sentence = *starting_.emplace_back(std::make_shared<Sentence>());
        sentence.request = &task->request;
        sentence.task = task;
        sentence.draw = task->StartDraw();
        sentence.batch = batch;
    }
}

std::int64_t Scheduler::RoomFor(const Task& first, const Batch* batch, std::size_t waiting) const {
    if (first.IsScored()) return static_cast<std::int64_t>(waiting);
    if (batch == nullptr) return 0;
    // A pass of the encoder costs about as much for one sentence as for several. So while there are more
    // sentences than slots, it waits until it can fill a good share of them.
    constexpr int kShare = 8;
    const int free = batch->Slots() - batch->Running();
    return free < batch->Slots() / kShare && waiting > static_cast<std::size_t>(free) ? 0 : free;
}

search::Capacity Scheduler::CapacityOf(const Task& task) const {
    return CapacityFor(site_.model, limits_, *task.settings, task.request);
}

Batch* Scheduler::BatchFor(const Task& task) {
    const search::Capacity capacity = CapacityOf(task);
    const auto found =
        std::ranges::find_if(batches_, [&](const Batch& batch) { return batch.Suits(task, capacity); });
    if (found != batches_.end()) {
        batches_.splice(batches_.begin(), batches_, found);
        return &batches_.front();
    }
    if (batches_.size() == kMostBatches) {
        const auto idle = std::find_if(batches_.rbegin(), batches_.rend(),
                                       [](const Batch& batch) { return batch.Running() == 0; });
        if (idle == batches_.rend()) return nullptr;
        rounds_[1 - current_].end.Wait();  // which may hold that batch's idle step
        batches_.erase(std::next(idle).base());
    }
    return &batches_.emplace_front(site_, task.settings, capacity);
}

void Scheduler::StartSentences(Round& round) {
    EncodeSources(site_, round, starting_, usedBytes_);
    if (Batch* const batch = starting_.front()->batch) {
        const auto beams = static_cast<int>(starting_.front()->task->settings->beams);
        for (const auto& sentence : starting_)
            sentence->cache.emplace(site_.model, *sentence->request, beams, site_.context, usedBytes_);
        batch->Admit(round, starting_);
        ReadPrompts(site_, round, starting_, beams);
    } else {
        ScoreTargets(site_, round, starting_, limits_.maxBatchRows);
    }
    starting_.clear();
}

void Scheduler::Finish(Round& round) {
    if (round.IsEmpty()) return;
    round.end.Wait();
    // An event hides a failure of the GPU, which this brings out.
    if (!round.end.HasPassed()) site_.context.stream.Synchronize();
    for (const auto& sentence : round.stepped) {
        if (sentence->batch != nullptr) sentence->batch->ReadStep(*sentence);
    }
    for (const auto& sentence : round.scored) FinishScoring(*sentence);
    round.Clear();
}

void Scheduler::ForEachTask(const std::function<void(Task&)>& action) const {
    for (const auto& sentence : starting_) action(*sentence->task);
    for (const Batch& batch : batches_) batch.ForEachTask(action);
    for (const Round& round : rounds_) {
        for (const auto& sentence : round.scored) action(*sentence->task);
    }
}

}  // namespace kbest::transformer
