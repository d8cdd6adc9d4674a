#include "decode/beam_search/stepper/stepper.h"

#include <kbest/host_buffer.h>

#include <cstddef>
#include <cstring>
#include <tuple>
#include <utility>

#include "core/team.h"
#include "decode/beam_search/start/tasks.h"
#include "decode/beam_search/step/candidates.h"
#include "decode/beam_search/stepper/plan.h"
#include "decode/beam_search/stepper/progress.h"
#include "decode/beam_search/stepper/tasks.h"
#include "decode/beam_step/run.h"

namespace kbest::search {
namespace {

using core::Stages;
using core::Table;

Setup OnDevice(Setup setup, int devID, const Context& context) {
    setup.devID = std::max(devID, -1);
    GDevs.CheckDevice(setup.devID, kOperator);
    CheckContext(setup, context);
    setup.options.context = context;
    return setup;
}

ReportRing NewRing(const StepperPlan& plan, int devID, std::shared_ptr<void>& memory) {
    detail::ScratchLayout counter;
    const ReportRing measured(plan.sizes, plan.nBest, counter);
    memory = detail::NewHostBuffer(devID, counter.Bytes());
    std::memset(memory.get(), 0, counter.Bytes());
    detail::ScratchLayout layout(memory.get());
    return {plan.sizes, plan.nBest, layout};
}

// Each row's normaliser with no rule applied. This BeamStep's candidates are overwritten by the next one's.
const beam::Normaliser* FindPlainNormalisers(Stages& stages, beam::Problem problem) {
    problem.k = 1;
    problem.banned = {};
    problem.queries = nullptr;
    problem.normalisers = stages.NewArray<beam::Normaliser>(problem.sentences * problem.beams);
    beam::Run(stages, problem);
    return problem.normalisers;
}

// BeamStep's own penalty comes after its normaliser, so one that must come before is written to the logits.
void MovePenaltyIntoLogits(Stages& stages, const State& state, beam::Problem& problem) {
    const float penalty = std::exchange(problem.repetitionPenalty, 1.0F);
    problem.repeated = {};
    const std::int64_t rows = problem.sentences * problem.beams;
    stages.Briefly([&] {
        const PenaliseRepeats job{
            .logits = problem.logits,
            .slots = problem.slots,
            .beams = state.beams,
            .ignored = state.ignored,
            .historySpans = state.historySpans,
            .penalty = penalty,
            .normalisers = state.beams > 1 ? FindPlainNormalisers(stages, problem) : nullptr,
            .penalised = stages.NewTable({.outer = rows}, state.historyWidth, X_FLOAT)};
        core::ForEachTeam(stages, rows, state.historyWidth, job);
    });
}

// A word for each place, among those that are not banned. It depends on the sentence's seed and step count.
const int* DrawWords(Stages& stages, const State& state, const beam::Problem& step, sampling::Problem draw) {
    draw.rows = step.sentences;
    draw.slots = step.slots;
    draw.seeds = {.data = &state.rules->seed,
                  .type = X_UINT64,
                  .strides = {.outer = sizeof(SentenceRules) / sizeof(std::uint64_t)}};
    draw.offsets = Table::Dense(state.steps, X_INT, state.sentences, 1, 1);
    draw.words = stages.NewTable({.outer = draw.rows}, 1, X_INT);
    stages.Briefly([&] {
        draw.logits = stages.NewTable({.outer = draw.rows}, draw.vocabulary, X_FLOAT);
        beam::WriteEligible(stages, step, static_cast<float*>(draw.logits.data));
        sampling::Draw(stages, draw);
    });
    return static_cast<const int*>(draw.words.data);
}

}  // namespace

struct Stepper::Impl {
    Impl(StepperPlan checked, int devID, const Context& context)
        : plan(std::move(checked)),
          search(OnDevice(plan.setup, devID, context)),
          reports(NewRing(plan, devID, reportMemory)),
          progress(plan.sizes.sentences, Progress(plan.sizes.beams)) {
        // With no room for a word, every slot is done until it gets a sentence.
        Reset(search, {.maxLengths = std::vector<std::int64_t>(progress.size(), 0)});
    }

    StepperPlan plan;
    Search search;
    std::shared_ptr<void> reportMemory;
    ReportRing reports;
    std::vector<Progress> progress;
    std::vector<SlotStart> admitted;
};

Stepper::Stepper(const SearchSettings& settings, std::int64_t vocabulary, const Capacity& capacity, int devID,
                 const Context& context)
    : impl_(std::make_unique<Impl>(StepperPlan::Of(settings, vocabulary, capacity), devID, context)) {}

Stepper::~Stepper() = default;

Beams Stepper::GetBeams() const {
    const State& state = impl_->search.storage->state;
    return {state.words.Address<int>(), state.parents.Address<int>(), state.steps};
}

bool Stepper::Admit(int slot, const BeamSearchSentence& sentence, std::uint64_t seed) {
    Search& search = impl_->search;
    CheckSlot(search.setup, slot);
    impl_->plan.Check(sentence);
    const auto work = [&] { return std::tuple(search.rules.phrases, search.rules.bans, search.ruleWork); };
    const auto before = work();
    impl_->admitted.push_back(PrepareStart(search, slot, sentence, seed));
    impl_->progress[slot].Restart(MaxLengthOf(search.setup, sentence) == 0);
    return work() != before;
}

std::shared_ptr<void> Stepper::StartAdmitted() {
    const std::vector<SlotStart> admitted = std::exchange(impl_->admitted, {});
    std::shared_ptr<void> memory =
        detail::NewHostBuffer(impl_->search.setup.devID, std::span(admitted).size_bytes());
    auto* const starts = static_cast<SlotStart*>(memory.get());
    std::ranges::uninitialized_copy(admitted, std::span(starts, admitted.size()));
    StartSentences(impl_->search, {starts, admitted.size()});
    return memory;
}

void Stepper::Step(Stages& stages, const Table& logits, const int* slots, int count) {
    if (count == 0) return;
    const Search& search = impl_->search;
    const State& state = search.storage->state;
    beam::Problem problem = ProblemOf(search, InGroupsOf(state.beams, logits), count);
    problem.slots = slots;
    if (problem.normalisesAfterBans && problem.repetitionPenalty != 1)
        MovePenaltyIntoLogits(stages, state, problem);

    stages.Briefly([&] {
        const int* drawn = nullptr;
        if (const auto& draw = impl_->plan.draw) {
            drawn = DrawWords(stages, state, problem, *draw);
            problem.normalisers = stages.NewArray<beam::Normaliser>(count);
        }
        FindCandidates(stages, state, problem);
        core::ForEachTeam(
            stages, count, BookkeepingWork(search),
            AdvanceAndReport{state, slots, problem.logits, impl_->reports, drawn, problem.normalisers});
    });
}

bool Stepper::ReadStep(int slot) {
    Progress& progress = impl_->progress[slot];
    if (progress.IsDone()) return true;
    const int length = progress.Length() + 1;
    const Report report = impl_->reports.At(slot, length);
    if (report.summary->length != length) {
        throw Error(MakeMessage("Stepper: slot ", slot, " has the report of step ", report.summary->length,
                                " where that of step ", length, " belongs"));
    }
    progress.Add(report);
    return progress.IsDone();
}

FaultKind Stepper::Fault(int slot) const { return impl_->progress[slot].Fault(); }

std::vector<Hypothesis> Stepper::Hypotheses(int slot) const {
    return impl_->progress[slot].Hypotheses(impl_->search.setup);
}

Phrase Stepper::SettledWords(int slot, std::int64_t first) const {
    return impl_->progress[slot].SettledWords(impl_->search.setup, first);
}

}  // namespace kbest::search
