// The state that the loop's parts share: a sentence, a round of work, and the device.
#pragma once

#include <kbest/event.h>
#include <kbest/host_buffer.h>
#include <kbest/memory.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/arguments.h"
#include "core/threads.h"
#include "transformer/loop/caches.h"
#include "transformer/loop/checks.h"
#include "transformer/loop/task.h"

namespace kbest::transformer {

class Batch;

// The model, and where its work goes.
struct Site {
    Site(const Weights& myModel, Context myContext, const char* myOp)
        : model(myModel),
          devID(model.options.devID),
          context(std::move(myContext)),
          op(myOp),
          anchor(ShapeOnly({0}, X_FLOAT, devID)) {}

    // Runs work(stages), with scratch from the pool unless the context has its own.
    void Run(core::Stages::Work work) const { Run(work, context); }
    void Run(core::Stages::Work work, const Context& own) const {
        const auto run = [&] { core::Stages::Run(core::Arguments(op, {&anchor, "the model"}, own), work); };
        if (!model.IsWorthACrew()) return run();
        core::WithCrew(std::cref(run));
    }

    // Until then, the device may be using host memory of rounds and batches.
    void WaitForWork() const noexcept {
        detail::Event last;
        if (devID >= 0 && last.Record(devID, context.stream)) last.Wait();
    }

    const Weights& model;
    int devID;
    Context context;
    const char* op;
    XTensor anchor;  // tells the stages their device
};

// A request that has started, or one of its draws.
struct Sentence {
    const Request* request = nullptr;
    std::shared_ptr<Task> task;  // which holds the request; null under a Decoder
    int draw = 0;

    std::shared_ptr<SourceCache> sources;
    attention::Span source;  // in those
    std::optional<BeamCache> cache;

    Batch* batch = nullptr;  // null for one that is scored, and once it has left its slot
    int slot = 0;
    int enqueuedSteps = 0;
    bool isDone = false;
    std::int64_t settledWords = 0;  // that the task has been told of

    const float* wordScores = nullptr;  // of one that is scored, in its round's host memory
};

using Sentences = std::span<const std::shared_ptr<Sentence>>;

// What the loop enqueues between two looks at the device's results: the start of some sentences, and one
// step of each batch.
class Round {
public:
    // Until the round's work has ended.
    void* Keep(std::shared_ptr<void> memory) { return memory_.emplace_back(std::move(memory)).get(); }

    // Host memory that the round's work may read or write.
    template <class T>
    T* NewHostArray(const Site& site, std::size_t count) {
        return static_cast<T*>(Keep(detail::NewHostBuffer(site.devID, count * sizeof(T))));
    }

    // Copies to the device without a wait.
    template <class T>
    void Upload(const Site& site, const std::vector<T>& items, T* target) {
        T* const staged = NewHostArray<T>(site, items.size());
        std::ranges::copy(items, staged);
        XMemCopyAsync(target, site.devID, staged, -1, items.size() * sizeof(T), site.context.stream);
    }

    // The same into memory of the round's. No items give null.
    template <class T>
    const T* Upload(const Site& site, const std::vector<T>& items) {
        if (items.empty()) return nullptr;
        XMem& pool = site.context.GetMem(site.devID);
        T* const target =
            static_cast<T*>(Keep(pool.AllocShared(items.size() * sizeof(T), site.context.stream)));
        Upload(site, items, target);
        return target;
    }

    // Its work has ended.
    void Clear() {
        stepped.clear();
        scored.clear();
        memory_.clear();
    }

    [[nodiscard]] bool IsEmpty() const { return stepped.empty() && scored.empty() && memory_.empty(); }

    std::vector<std::shared_ptr<Sentence>> stepped;
    std::vector<std::shared_ptr<Sentence>> scored;
    detail::Event end;

private:
    std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace kbest::transformer
