// BeamSearch's public class, which hands each call to one of these parts:
//   search.h      what a search owns on the host, and the order of its calls across streams
//   options/      the checks of the options and of each sentence
//   state/        the search's memory on its device, and the layout of each sentence's rules
//   start/        Reset and Admit, which put sentences into slots
//   step/         Step: BeamStep, and then each sentence's bookkeeping
//   constraints/  bans and required phrases
//   results/      the n-best lists, and reading hypotheses back
//   caches/       ReorderCaches
//   stepper/      the same search behind the interface that the Generator's loop needs
// Code with a Team parameter runs on both devices: see core/team.h. cuda/tasks.cu makes kernels of it.
#include <kbest/beam_search.h>
#include <kbest/tensor_copy.h>

#include <limits>
#include <utility>

#include "core/team.h"
#include "decode/beam_search/results/live_words.h"
#include "decode/beam_search/search.h"

namespace kbest {

struct BeamSearch::Impl : search::Search {
    using Search::Search;
};

BeamSearch::BeamSearch(std::int64_t sentences, std::int64_t words, int devID,
                       const BeamSearchOptions& options, const BeamSearchBatch& batch) {
    search::Setup setup(sentences, words, devID, options);
    search::CheckIsNotCapturing(setup, "the constructor");
    impl_ = std::make_unique<Impl>(std::move(setup));
    Reset(batch);
}

BeamSearch::~BeamSearch() = default;
BeamSearch::BeamSearch(BeamSearch&& other) noexcept = default;
BeamSearch& BeamSearch::operator=(BeamSearch&& other) noexcept = default;

void BeamSearch::Reset(const BeamSearchBatch& batch) { search::Reset(*impl_, batch); }

void BeamSearch::Admit(std::int64_t slot, const BeamSearchSentence& sentence) {
    search::Admit(*impl_, slot, sentence);
}

void BeamSearch::Step(InputTensor logits, const BeamSearchStep& step) {
    search::Step(*impl_, *logits, step, impl_->setup.options.context);
}

void BeamSearch::Step(InputTensor logits, OutputTensor status) { Step(logits, {.status = status.tensor}); }

std::size_t BeamSearch::ScratchBytes(InputTensor logits, const BeamSearchStep& step) const {
    std::size_t bytes = 0;
    search::Step(*impl_, *logits, step, {.dryRun = &bytes});
    return bytes;
}

void BeamSearch::ReorderCaches(ListOf<XTensor*> caches, int positionDim, const ReorderOptions& options) {
    search::ReorderCaches(*impl_, caches, positionDim, options);
}

void BeamSearch::CopyLiveWords(OutputTensor words, OutputTensor stableLengths) const {
    const search::State& state = impl_->storage->state;
    const std::int64_t room = words.tensor->order == 3 ? words.tensor->dimSize[2] : state.maxLength;
    core::Arguments arguments = impl_->NewArguments();
    if (room > std::numeric_limits<int>::max())
        arguments.Fail("the words output has room for ", room, " words a beam but the limit is ",
                       std::numeric_limits<int>::max());
    arguments.IndexOutput(words.tensor, "the words output", {state.sentences, state.beams, room}, X_INT);
    arguments.IndexOutput(stableLengths.tensor, "the stable lengths output", {state.sentences}, X_INT);
    const search::WriteLiveWords task{state, core::TableOf(*words.tensor, 2),
                                      core::TableOf(*stableLengths.tensor, 1)};
    impl_->Run(arguments, [&](const core::Stages& stages) {
        core::ForEachTeam(stages, state.sentences, state.beams * room, task);
    });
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
    const Impl::StreamOrder order(*impl_);
    CopyValues(tensor, target, impl_->setup.options.context);
}

bool BeamSearch::IsDone() const {
    search::CheckIsNotCapturing(impl_->setup, "IsDone");
    const Impl::StreamOrder order(*impl_);
    return search::ReadFlags(*impl_).allDone != 0;
}

std::vector<std::vector<Hypothesis>> BeamSearch::Results() const {
    return search::ReadResults(*impl_, "Results");
}

std::vector<Hypothesis> BeamSearch::Take(std::int64_t slot) const {
    search::CheckSlot(impl_->setup, slot);
    return std::move(search::ReadResults(*impl_, "Take", slot).front());
}

void BeamSearch::SetContext(const Context& context) {
    search::CheckContext(impl_->setup, context);
    impl_->setup.options.context = context;
}

}  // namespace kbest
