#include "transformer/loop/batch.h"

#include <kbest/tensor_init.h>

#include <algorithm>
#include <utility>

#include "core/math/integer.h"

namespace kbest::transformer {
namespace {

// A recording serves one size of step. With four sizes for each doubling, under a fifth of a step is padding.
int RecordedSizeFor(int count, int slots) {
    const auto grain = static_cast<int>(math::FloorPowerOfTwo(count / 4));
    return std::min(math::RoundUp(count, grain), slots);
}

// The table's rows of these words, in float32.
XTensor PickRows(const Site& site, const dense::Weight& table, const XTensor& words) {
    XTensor rows = MakeTensor({words.unitNum, table.Inputs()}, X_FLOAT, site.devID, site.context, kGenerator);
    site.Run([&](core::Stages& stages) {
        embed::LookUp(
            stages, {.table = table, .tokens = core::TableOf(words, 0)(0), .output = core::TableOf(rows, 1)});
    });
    return rows;
}

}  // namespace

Batch::Batch(const Site& site, std::shared_ptr<const SearchSettings> settings,
             const search::Capacity& capacity)
    : site_(site),
      settings_(std::move(settings)),
      capacity_(capacity),
      stepper_(*settings_, site.model.spec.decoder.vocabulary, capacity, site.devID, site.context),
      output_(site.model.output),
      sentences_(capacity.slots),
      list_(site, capacity.slots, static_cast<int>(settings_->beams)) {
    if (!settings_->shortlist.empty()) PickShortlist();
}

void Batch::PickShortlist() {
    const std::vector<std::int64_t>& shortlist = settings_->shortlist;
    XTensor words = MakeTensor({std::ssize(shortlist)}, X_INT64, site_.devID, site_.context, kGenerator);
    words.SetData(shortlist.data(), words.unitNum);

    // Packing has no float16 for the CPU, where only borrowed weights are of that type.
    const TENSOR_DATA_TYPE type = site_.model.options.computeType;
    const XTensor rows = PickRows(site_, output_.weight, words);
    dense::Packed packed = dense::Pack({&rows, 1}, site_.devID < 0 && type == X_FLOAT16 ? X_FLOAT : type,
                                       site_.devID, site_.context, kGenerator);
    shortlisted_.push_back(std::move(packed.storage));
    if (const core::Row bias = output_.bias; bias.data != nullptr) {
        const core::Table column =
            core::Table::Dense(bias.Bytes(0), bias.type, output_.weight.Outputs(), 1, 1);
        output_.bias = {shortlisted_.emplace_back(PickRows(site_, {column}, words)).data, 0, 1, X_FLOAT};
    }
    output_.weight = packed.weights.front();
}

// A batch for very long sentences has few slots, and short ones must not keep it in use.
bool Batch::Suits(const Task& task, const search::Capacity& wanted) const {
    return wanted.maxLength <= capacity_.maxLength && wanted.maxPromptLength <= capacity_.maxPromptLength &&
           wanted.slots <= capacity_.slots && (task.settings == settings_ || *task.settings == *settings_);
}

void Batch::Admit(Round& round, Sentences starting) {
    int slot = 0;
    for (const auto& sentence : starting) {
        while (sentences_[slot] != nullptr) ++slot;
        const Task& task = *sentence->task;
        if (stepper_.Admit(slot, RulesOf(task.request), task.SeedOf(sentence->draw))) recordedSteps_.clear();
        sentence->slot = slot;
        sentences_[slot] = sentence;
        ++running_;
    }
    round.Keep(stepper_.StartAdmitted());
}

// A step that is still running may use the caches, but the pool hands them out again only in the stream's
// order.
void Batch::Retire(Sentence& sentence) {
    sentence.batch = nullptr;
    sentence.sources.reset();
    sentence.cache.reset();
    --running_;
    sentences_[sentence.slot].reset();
}

void Batch::RetireEnded() {
    if (running_ == 0) return;
    for (const std::shared_ptr<Sentence>& sentence : sentences_) {
        if (sentence != nullptr && (sentence->isDone || !sentence->task->IsWanted())) Retire(*sentence);
    }
}

std::vector<StepEntry> Batch::ListEntries(Round& round) {
    std::vector<StepEntry> entries;
    for (const std::shared_ptr<Sentence>& sentence : sentences_) {
        if (sentence == nullptr || sentence->enqueuedSteps == sentence->request->maxLength) continue;
        entries.push_back(list_.EntryOf(*sentence, sentence->enqueuedSteps++));
        round.stepped.push_back(sentence);
    }
    return entries;
}

void Batch::Step(Round& round) {
    if (running_ == 0) return;
    std::vector<StepEntry> entries = ListEntries(round);
    if (entries.empty()) return;
    if (site_.devID >= 0) entries.resize(RecordedSizeFor(static_cast<int>(entries.size()), Slots()));
    list_.Set(round, std::move(entries));
    if (site_.devID >= 0) return RecordingOfStep().Replay();
    site_.Run([&](core::Stages& stages) { RunStages(stages); });
}

void Batch::RunStages(core::Stages& stages) {
    const Weights& model = site_.model;
    const auto [hidden, slots] = list_.Run(stages, stepper_.GetBeams());
    stepper_.Step(stages, RunOutput(stages, model, output_, hidden, model.LogitType()), slots, list_.Count());
}

const detail::Recording& Batch::RecordingOfStep() {
    const StepList::Size stepSize = list_.GetSize();
    if (const auto found = recordedSteps_.find(stepSize); found != recordedSteps_.end())
        return found->second.recording;

    const auto work = [&](core::Stages& stages) { RunStages(stages); };
    Context context = site_.context;
    context.dryRun = &context.scratchBytes;
    site_.Run(work, context);
    context.dryRun = nullptr;
    // Earlier recordings keep the scratch that they have. Doubling it bounds the sum at twice the largest.
    const std::int64_t size = scratch_ != nullptr ? scratch_->unitNum : 0;
    if (const auto wanted = static_cast<std::int64_t>(context.scratchBytes); wanted > size) {
        scratch_ = std::make_shared<XTensor>(
            MakeTensor({std::max(wanted, 2 * size)}, X_INT8, site_.devID, site_.context, kGenerator));
    }
    context.scratch = scratch_->data;
    RecordedStep step{scratch_, detail::Recording(context.stream, [&] { site_.Run(work, context); })};
    return recordedSteps_.emplace(stepSize, std::move(step)).first->second.recording;
}

void Batch::ReadStep(Sentence& sentence) {
    Task& task = *sentence.task;
    const int slot = sentence.slot;
    if (!stepper_.ReadStep(slot)) {
        if (!task.IsStreamed()) return;
        const Phrase words = stepper_.SettledWords(slot, sentence.settledWords);
        sentence.settledWords += std::ssize(words);
        return task.AddSettled(words);
    }
    if (const FaultKind fault = stepper_.Fault(slot); fault != kFaultNone) {
        task.End({.hypotheses = {}, .fault = fault});
    } else {
        task.FinishDraw(sentence.draw, stepper_.Hypotheses(slot));
    }
    sentence.isDone = true;
}

}  // namespace kbest::transformer
