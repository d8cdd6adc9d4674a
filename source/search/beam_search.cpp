// BeamSearch's front. A step is BeamStep, then the bookkeeping that also prepares the next one.
#include <kbest/beam_search.h>
#include <kbest/beam_step.h>
#include <kbest/devices.h>
#include <kbest/tensor_view.h>
#include <kbest/trace.h>

#include <utility>

#include "search/bookkeeping.h"
#include "search/results.h"
#include "search/setup.h"
#include "search/storage.h"

namespace kbest {
namespace search {
namespace {

// The calling thread alone.
struct HostTeam {
    template <class Action>
    static void ForEach(int n, Action action) {
        for (int i = 0; i < n; ++i) action(i);
    }

    template <class Action>
    static void ForEach(int rows, int columns, Action action) {
        for (int row = 0; row < rows; ++row) {
            for (int column = 0; column < columns; ++column) action(row, column);
        }
    }

    template <class Predicate, class Action>
    static int Enumerate(int n, Predicate wanted, Action action) {
        int count = 0;
        for (int i = 0; i < n; ++i) {
            if (wanted(i)) action(i, count++);
        }
        return count;
    }

    static void Sync() {}
    static bool IsLeader() { return true; }
    static bool CountDown(int* counter) { return --*counter == 0; }
};

void KeepBooks(const Setup& setup, const State& state, Task task) {
    if (setup.devID < 0) {
        for (int sentence = 0; sentence < state.sentences; ++sentence)
            Bookkeeper<HostTeam>(state, sentence).Run(task);
    } else if constexpr (KBEST_WITH_CUDA) {
        const DeviceGuard guard(setup.devID);
        if (state.sentences > 0)
            KeepBooksOnGpu(state, task, setup.options.context.stream.HandleFor(setup.devID));
    }
}

BeamStepOptions StepOptions(const Setup& setup, const Storage& storage) {
    const BeamSearchOptions& options = setup.options;
    const auto ifUsed = [](const XTensor& tensor) { return tensor.unitNum > 0 ? &tensor : nullptr; };
    return {.isLogProbs = options.isLogProbs,
            .temperature = options.temperature,
            .logitBias = ifUsed(storage.bias),
            .bannedWords = ifUsed(storage.bans),
            .repeatedWords = options.repetitionPenalty != 1 ? &storage.history : nullptr,
            .repetitionPenalty = options.repetitionPenalty,
            .forcedWords = &storage.forced,
            .finished = &storage.ignored,
            .padWord = options.padWord,
            .context = options.context};
}

// The logits as [sentences, beams, words], once they are checked.
XTensor ByBeam(const Setup& setup, const XTensor& logits) {
    CheckLogits(setup, logits);
    return ReshapeView(logits, {setup.sentences, setup.options.beams, setup.words});
}

}  // namespace
}  // namespace search

struct BeamSearch::Impl {
    explicit Impl(search::Setup checked) : setup(std::move(checked)), storage(setup) {
        setup.options.logitBias = nullptr;  // the caller's tensor need not last
    }

    search::Setup setup;
    search::Storage storage;
};

BeamSearch::BeamSearch(std::int64_t sentences, std::int64_t words, int devID,
                       const BeamSearchOptions& options, const BeamSearchBatch& batch) {
    search::Setup setup{sentences, words, devID < 0 ? -1 : devID, options};
    search::CheckSetup(setup);
    search::CheckIsNotCapturing(setup, "the constructor");
    impl_ = std::make_unique<Impl>(std::move(setup));
    Reset(batch);
}

BeamSearch::~BeamSearch() = default;
BeamSearch::BeamSearch(BeamSearch&& other) noexcept = default;
BeamSearch& BeamSearch::operator=(BeamSearch&& other) noexcept = default;

void BeamSearch::Reset(const BeamSearchBatch& batch) {
    auto& [setup, storage] = *impl_;
    search::CheckBatch(setup, batch);
    search::CheckIsNotCapturing(setup, "Reset");
    storage.Load(setup, batch);
    search::KeepBooks(setup, storage.state, search::Task::Start);
    // So that a step may follow on any stream.
    if (setup.devID >= 0) setup.options.context.stream.Synchronize();
}

void BeamSearch::Step(const XTensor& logits) {
    const TraceRange range(search::kOperator);
    auto& [setup, storage] = *impl_;
    BeamStep(search::ByBeam(setup, logits), storage.scores, storage.candidateScores, storage.candidateParents,
             storage.candidateWords, storage.state.candidates, search::StepOptions(setup, storage));
    search::KeepBooks(setup, storage.state, search::Task::Advance);
}

std::size_t BeamSearch::ScratchBytes(const XTensor& logits) const {
    const auto& [setup, storage] = *impl_;
    return BeamStepScratchBytes(search::ByBeam(setup, logits), storage.scores, storage.state.candidates,
                                search::StepOptions(setup, storage));
}

const XTensor& BeamSearch::Words() const { return impl_->storage.words; }
const XTensor& BeamSearch::Parents() const { return impl_->storage.parents; }
const XTensor& BeamSearch::ParentRows() const { return impl_->storage.parentRows; }
const XTensor& BeamSearch::Scores() const { return impl_->storage.scores; }
const XTensor& BeamSearch::StepCounts() const { return impl_->storage.steps; }
const XTensor& BeamSearch::DoneFlags() const { return impl_->storage.done; }
const XTensor& BeamSearch::AllDoneFlag() const { return impl_->storage.allDone; }

bool BeamSearch::IsDone() const {
    search::CheckIsNotCapturing(impl_->setup, "IsDone");
    return search::ReadIsDone(impl_->setup, impl_->storage.state);
}

std::vector<std::vector<Hypothesis>> BeamSearch::Results() const {
    search::CheckIsNotCapturing(impl_->setup, "Results");
    return search::ReadResults(impl_->setup, impl_->storage.state);
}

void BeamSearch::SetContext(const Context& context) {
    search::CheckContext(impl_->setup, context);
    impl_->setup.options.context = context;
}

}  // namespace kbest
