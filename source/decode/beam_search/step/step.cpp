// A search's step: its checks, BeamStep, and the bookkeeping that also prepares the next one.
#include <algorithm>

#include "core/team.h"
#include "decode/beam_search/search.h"
#include "decode/beam_search/step/tasks.h"
#include "decode/beam_step/run.h"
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
        Table table = core::TableOf(tensor, 1);
        table.strides.inner = table.strides.outer;
        table.strides.outer *= beams_;
        return table;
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

// An array of [sentences, beams, items].
template <class T>
Table Dense(T* array, std::int64_t beams, std::int64_t items) {
    return Table::Dense(array, DataTypeOf<T>(), 1, beams, items);
}

// Has BeamStep write `count` candidates from index `first` on. It bans the words of the sentences' own masks,
// or if there are none of the shared mask.
void SetCandidateRange(beam::Problem& problem, const State& state, int first, int count, const MaskGroup* own,
                       const MaskGroup* shared) {
    problem.k = count;
    problem.scores = Dense(state.candidateScores + first, 1, state.candidates);
    problem.parents = Dense(state.candidateParents + first, 1, state.candidates);
    problem.words = Dense(state.candidateWords + first, 1, state.candidates);
    problem.banned.mask = own != nullptr ? own : shared;
    problem.banned.maskSentenceStride = own != nullptr ? state.MaskGroups() : 0;
}

beam::Problem ProblemOf(const Search& search, const Inputs& inputs) {
    const Storage& storage = *search.storage;
    const State& state = storage.state;
    const BeamSearchOptions& options = search.setup.options;
    beam::Problem problem;
    problem.sentences = state.sentences;
    problem.beams = state.beams;
    problem.vocabulary = state.vocabulary;
    SetCandidateRange(problem, state, 0, state.candidates - state.firstSurvivor, state.ownBans,
                      state.bannedWords);

    const XTensor& bias = search.rules.bias ? storage.ownBias : storage.bias;
    problem.logits = inputs.logits;
    problem.allowed = inputs.allowed;
    problem.beamScores = Dense(state.stepScores, state.beams, 1);
    problem.bias = core::TableOf(bias, bias.order - 1);
    problem.forced = Dense(state.forced, 1, 1);
    problem.finished = Dense(state.ignored, state.beams, 1);
    if (options.repetitionPenalty != 1) problem.repeated.spans = state.historySpans;
    if (state.ngramSize > 0 || state.bannedSequences.count > 0 || search.rules.bans)
        problem.banned.spans = state.banSpans;
    if (search.rules.phrases) problem.queries = state.queries;

    problem.isLogProbs = options.isLogProbs;
    problem.inverseTemperature = beam::InverseOf(options.temperature);
    problem.repetitionPenalty = options.repetitionPenalty;
    problem.faults = {.status = state.stepStatus, .statusStride = 1};
    if (options.isLogProbs) problem.sawPositive = state.sawPositive;
    return problem;
}

// The threads that one sentence's bookkeeping keeps busy. A mask is filled only twice in a search, so it
// gets few threads.
std::int64_t WorkOf(const Search& search) {
    const State& state = search.storage->state;
    const int perBeam = std::max(state.historyWidth, state.shared != nullptr ? state.beams : 1);
    return std::int64_t{state.beams} * perBeam + state.nBest + search.ruleWork +
           (state.ownBans != nullptr ? state.MaskGroups() / 8 : 0);
}

void RunStages(Stages& stages, const Search& search, const Inputs& inputs, const BeamSearchStep& step) {
    const State& state = search.storage->state;
    beam::Problem problem = ProblemOf(search, inputs);
    if (step.slots != nullptr) {
        problem.places = state.places;
        core::ForEachTeam(stages, 1, state.sentences,
                          PlaceSentences{inputs.slots(0), static_cast<int>(inputs.slots.length),
                                         state.sentences, state.places, state.counters + state.sentences});
    }
    const bool adjusts = inputs.ended.IsPresent() || inputs.additions.IsPresent();
    if (adjusts) {
        core::ForEachTeam(stages, state.sentences, state.beams + state.nBest,
                          AdjustBeams{state, problem.places, inputs.ended, inputs.additions});
    }

    beam::Run(stages, problem);
    if (state.firstSurvivor > 0) {
        SetCandidateRange(problem, state, state.firstSurvivor, state.beams, state.ownBansOrEndWords,
                          state.bannedOrEndWords);
        problem.queries = nullptr;
        beam::Run(stages, problem);
    }
    if (!stages.IsRunning()) return;
    core::ForEachTeam(stages, state.sentences, WorkOf(search),
                      AdvanceBeams{state, problem.places, adjusts,
                                   step.status != nullptr ? stages.Faults() : core::FaultSink{},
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
