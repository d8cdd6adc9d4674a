// The running sentences that share their settings, and so a search and its steps.
#pragma once

#include <kbest/recording.h>

#include <map>

#include "transformer/loop/step.h"

namespace kbest::transformer {

class Batch {
public:
    Batch(const Site& site, std::shared_ptr<const SearchSettings> settings, const search::Capacity& capacity);

    // `wanted` is what a batch made for that task would have.
    [[nodiscard]] bool Suits(const Task& task, const search::Capacity& wanted) const;
    [[nodiscard]] int Slots() const { return static_cast<int>(sentences_.size()); }
    [[nodiscard]] int Running() const { return running_; }
    // Whether it holds a copy of weights that their owner may edit once no sentence is running.
    [[nodiscard]] bool MayGoStale() const {
        return site_.model.options.borrowsWeights && !shortlisted_.empty();
    }

    // Each has its caches, and there are enough free slots.
    void Admit(Round& round, Sentences starting);

    // Frees the slots and the caches of sentences that are done, or whose tasks have ended or were dropped.
    // ReadStep leaves that to this call, so that callers get their results first.
    void RetireEnded();

    // Enqueues a step of every sentence that may have one left, and lists them in the round.
    void Step(Round& round);

    // Tells the sentence's task what its oldest unread step found. That step has run.
    void ReadStep(Sentence& sentence);

    // Calls action(task) for each running sentence.
    template <class Action>
    void ForEachTask(const Action& action) const {
        for (const auto& sentence : sentences_) {
            if (sentence != nullptr) action(*sentence->task);
        }
    }

private:
    // A step of one size on a GPU, and the scratch whose addresses it holds.
    struct RecordedStep {
        std::shared_ptr<XTensor> scratch;
        detail::Recording recording;
    };

    void PickShortlist();
    void Retire(Sentence& sentence);
    std::vector<StepEntry> ListEntries(Round& round);
    void RunStages(core::Stages& stages);
    const detail::Recording& RecordingOfStep();

    const Site& site_;
    std::shared_ptr<const SearchSettings> settings_;
    search::Capacity capacity_;
    search::Stepper stepper_;
    dense::Linear output_;
    std::vector<XTensor> shortlisted_;  // what output_ points into, with a shortlist

    std::vector<std::shared_ptr<Sentence>> sentences_;  // by slot
    int running_ = 0;
    StepList list_;
    std::map<StepList::Size, RecordedStep> recordedSteps_;
    std::shared_ptr<XTensor> scratch_;  // the largest of theirs
};

}  // namespace kbest::transformer
