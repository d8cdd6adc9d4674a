// A search's step: its checks, BeamStep, and the bookkeeping that also prepares the next one.
#include <algorithm>

#include "core/team.h"
#include "decode/beam_search/search.h"
#include "decode/beam_search/step/candidates.h"
#include "decode/beam_search/step/tasks.h"
#include "decode/read_rules.h"

namespace kbest::search {
namespace {

using core::Stages;
using core::Table;

// A step's checked tensors, each as m x beams rows.
class Inputs {
public:
    Inputs(core::Arguments& arguments, const Setup& setup, const BeamSearchStep& step)
        : arguments_(arguments), beams_(setup.options.beams), m_(ReadSlots(arguments, setup, step.slots)) {
        if (step.slots != nullptr) slots = core::TableOf(*step.slots, 0);
        logits = ByBeam(arguments.First(), setup.words);
        logits.type = arguments.First().tensor->dataType;  // even with no rows
        if (step.allowedWords != nullptr) allowed = ReadMask(*step.allowedWords);
        if (step.additions != nullptr)
            additions = ReadBeams({step.additions, "additions"}, core::kNumberTypes);
        if (step.ended != nullptr) ended = ReadBeams({step.ended, "ended"}, decode::kFlagTypes);
        arguments.WriteStatus(step.status, {setup.sentences});
    }

    [[nodiscard]] std::int64_t Count() const { return m_; }

    Table slots;
    Table logits;
    Table allowed;
    Table additions;  // in these two, a row is a sentence's beams
    Table ended;

private:
    // `items` is the size of a last axis, or -1 for a tensor with none.
    [[nodiscard]] Table ByBeam(core::Named named, std::int64_t items) const {
        const std::int64_t nestedSizes[] = {m_, beams_, items};
        const std::int64_t flatSizes[] = {m_ * beams_, items};
        const int itemAxes = items >= 0 ? 1 : 0;
        const XTensor& tensor = *named.tensor;
        const auto has = [&](const std::int64_t* sizes, int order) {
            return tensor.order == order && std::equal(sizes, sizes + order, tensor.dimSize);
        };
        if (has(nestedSizes, 2 + itemAxes)) return core::TableOf(tensor, 2);
        if (!has(flatSizes, 1 + itemAxes)) {
            arguments_.Fail(named.name, " has shape ", tensor.ShapeString(), " but must have ",
                            Shape(2 + itemAxes, nestedSizes).ToString(), " or ",
                            Shape(1 + itemAxes, flatSizes).ToString());
        }
        return InGroupsOf(beams_, core::TableOf(tensor, 1));
    }

    Table ReadBeams(core::Named tensor, core::Types types) {
        arguments_.Read(tensor, types);
        Table table = ByBeam(tensor, -1);
        table.strides.along = table.strides.inner;
        return table;
    }

    Table ReadMask(const XTensor& mask) {
        const core::Named named{&mask, decode::kMaskName};
        arguments_.Read(named, decode::kMaskTypes);
        const bool isShared = mask.order == 1 || (mask.order == 2 && mask.dimSize[0] == m_);
        const Table table = isShared ? core::TableOf(mask, mask.order - 1)
                                     : ByBeam(named, mask.order > 0 ? mask.GetDim(-1) : 1);
        decode::CheckMask(arguments_, mask);
        return table;
    }

    core::Arguments& arguments_;
    std::int64_t beams_;
    std::int64_t m_;
};

void RunStages(Stages& stages, const Search& search, const Inputs& inputs, const BeamSearchStep& step) {
    const State& state = search.storage->state;
    beam::Problem problem = ProblemOf(search, inputs.logits, inputs.Count());
    problem.allowed = inputs.allowed;
    const int* places = nullptr;
    if (step.slots != nullptr) {
        // Only a list that is padded with -1 can be longer than the search's own array.
        int* const slots =
            inputs.Count() <= state.sentences ? state.slots : stages.NewArray<int>(inputs.Count());
        places = state.places;
        problem.slots = slots;
        core::ForEachTeam(stages, 1, state.sentences,
                          PlaceSentences{inputs.slots(0), static_cast<int>(inputs.Count()), state.sentences,
                                         state.places, slots, state.counters + state.sentences});
    }
    const bool adjusts = inputs.ended.IsPresent() || inputs.additions.IsPresent();
    if (adjusts) {
        core::ForEachTeam(stages, state.sentences, state.beams + state.nBest,
                          AdjustBeams{state, places, inputs.ended, inputs.additions});
    }

    if (inputs.Count() > 0) FindCandidates(stages, state, problem);
    if (!stages.IsRunning()) return;
    // Sentences that wait have a little bookkeeping too: their parents, their caches' record and their
    // status.
    core::ForEachTeam(
        stages, state.sentences, BookkeepingWork(search),
        AdvanceBeams{state, places, adjusts, step.status != nullptr ? stages.Faults() : core::FaultSink{},
                     problem.logits, problem.bias, problem.allowed});
}

}  // namespace

void Step(Search& search, const XTensor& logits, const BeamSearchStep& step, const Context& context) {
    const Setup& setup = search.setup;
    core::Arguments arguments(kOperator, {&logits, decode::kLogitsName}, context, core::kFloatTypes);
    core::CheckSameDevice(kOperator, decode::kLogitsName, logits.devID, "the search", setup.devID);
    const Inputs inputs(arguments, setup, step);
    if (setup.sentences == 0) return;
    search.hasCapturedStep |=
        search.Run(arguments, [&](Stages& stages) { RunStages(stages, search, inputs, step); });
    if (setup.devID < 0 && context.dryRun == nullptr) ReadFlags(search);
}

}  // namespace kbest::search
