// BeamSearch's front: the checks, and the order of its calls across streams.
#include <kbest/beam_search.h>
#include <kbest/devices.h>
#include <kbest/event.h>
#include <kbest/graph.h>
#include <kbest/tensor_copy.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "decode/beam_search/results.h"
#include "decode/beam_search/step.h"
#include "decode/read_rules.h"

namespace kbest {

using search::kOperator;

struct BeamSearch::Impl {
    explicit Impl(search::Setup checked)
        : setup(std::move(checked)), storage(std::make_shared<search::Storage>(setup)) {
        setup.options.logitBias = nullptr;  // the caller's tensor need not last
    }
    Impl(const Impl&) = delete;
    Impl& operator=(const Impl&) = delete;
    // The memory returns to the pool of the first stream, which knows nothing of the others.
    ~Impl() { lastWork.Wait(); }

    // While it lasts, the stream's work comes after the search's earlier work, and before its later work. A
    // graph's launches are for the caller to order, but the graph keeps the memory alive.
    class Turn {
    public:
        explicit Turn(Impl& impl)
            : impl_(impl),
              stream_(impl.setup.options.context.stream),
              guard_(impl.setup.devID),
              isLive_(impl.setup.devID >= 0 && !stream_.IsCapturing()) {
            if (isLive_) {
                impl.lastWork.Precede(impl.setup.devID, stream_);
            } else if (impl.setup.devID >= 0) {
                detail::KeepForGraph(stream_, impl.storage);
            }
        }
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;
        ~Turn() {
            if (!isLive_ || impl_.lastWork.Record(impl_.setup.devID, stream_)) return;
            // With no event to wait for, the order is kept by waiting now.
            try {
                stream_.Synchronize();
            } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
                // The GPU has failed, and the next call says so.
            }
        }

    private:
        Impl& impl_;
        const Stream& stream_;
        DeviceGuard guard_;
        bool isLive_;
    };

    void Step(const XTensor& logits, const XTensor* status, const Context& context) {
        core::Arguments arguments(kOperator, {&logits, decode::kLogitsName}, context, core::kFloatTypes);
        search::CheckLogits(setup, logits);
        arguments.WriteStatus(status, {setup.sentences});
        core::Stages::Run(arguments, [&](core::Stages& stages) {
            std::optional<Turn> turn;
            if (stages.IsRunning()) turn.emplace(*this);
            search::Step(stages, setup, *storage, logits);
            if (stages.IsRunning() && setup.devID < 0) search::ReadFlags(setup, storage->state);
        });
    }

    search::Setup setup;
    std::shared_ptr<search::Storage> storage;
    detail::Event lastWork;
};

BeamSearch::BeamSearch(std::int64_t sentences, std::int64_t words, int devID,
                       const BeamSearchOptions& options, const BeamSearchBatch& batch) {
    search::Setup setup{sentences, words, devID < 0 ? -1 : devID, options};
    search::CheckSetup(setup);
    search::CheckIsNotCapturing(setup, "the constructor");
    std::vector<std::int64_t>& endWords = setup.options.endWords;
    std::ranges::sort(endWords);
    endWords.erase(std::unique(endWords.begin(), endWords.end()), endWords.end());
    impl_ = std::make_unique<Impl>(std::move(setup));
    Reset(batch);
}

BeamSearch::~BeamSearch() = default;
BeamSearch::BeamSearch(BeamSearch&& other) noexcept = default;
BeamSearch& BeamSearch::operator=(BeamSearch&& other) noexcept = default;

void BeamSearch::Reset(const BeamSearchBatch& batch) {
    const search::Setup& setup = impl_->setup;
    search::CheckBatch(setup, batch);
    search::CheckIsNotCapturing(setup, "Reset");
    const Impl::Turn turn(*impl_);
    impl_->storage->Load(setup, batch);
    search::Start(setup, impl_->storage->state);
    // So that a captured step may follow on any stream.
    if (setup.devID >= 0) setup.options.context.stream.Synchronize();
}

void BeamSearch::Step(InputTensor logits) { impl_->Step(*logits, nullptr, impl_->setup.options.context); }

void BeamSearch::Step(InputTensor logits, OutputTensor status) {
    impl_->Step(*logits, status.tensor, impl_->setup.options.context);
}

std::size_t BeamSearch::ScratchBytes(InputTensor logits) const {
    std::size_t bytes = 0;
    impl_->Step(*logits, nullptr, {.dryRun = &bytes});
    return bytes;
}

const XTensor& BeamSearch::Words() const { return impl_->storage->words; }
const XTensor& BeamSearch::Parents() const { return impl_->storage->parents; }
const XTensor& BeamSearch::ParentRows() const { return impl_->storage->parentRows; }
const XTensor& BeamSearch::Scores() const { return impl_->storage->scores; }
const XTensor& BeamSearch::StepCounts() const { return impl_->storage->steps; }
const XTensor& BeamSearch::DoneFlags() const { return impl_->storage->done; }
const XTensor& BeamSearch::AllDoneFlag() const { return impl_->storage->allDone; }
const XTensor& BeamSearch::Status() const { return impl_->storage->status; }

void BeamSearch::CopyOut(const XTensor& tensor, XTensor& target) const {
    const Impl::Turn turn(*impl_);
    CopyValues(tensor, target, impl_->setup.options.context);
}

bool BeamSearch::IsDone() const {
    search::CheckIsNotCapturing(impl_->setup, "IsDone");
    const Impl::Turn turn(*impl_);
    return search::ReadFlags(impl_->setup, impl_->storage->state).allDone != 0;
}

std::vector<std::vector<Hypothesis>> BeamSearch::Results() const {
    search::CheckIsNotCapturing(impl_->setup, "Results");
    const Impl::Turn turn(*impl_);
    search::ReadFlags(impl_->setup, impl_->storage->state);
    return search::ReadResults(impl_->setup, impl_->storage->state);
}

void BeamSearch::SetContext(const Context& context) {
    search::CheckContext(impl_->setup, context);
    impl_->setup.options.context = context;
}

}  // namespace kbest
