#include "decode/beam_search/step.h"

#include <utility>

#include "core/arguments.h"
#include "decode/beam_search/bookkeeping.h"
#include "decode/beam_step/run.h"

namespace kbest::search {
namespace {

using core::Table;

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
    static int Add(int* counter, int n) { return std::exchange(*counter, *counter + n); }
};

void KeepBooks(const Setup& setup, const State& state, Task task, const core::FaultSink& caller) {
    if (setup.devID < 0) {
        for (int sentence = 0; sentence < state.sentences; ++sentence)
            Bookkeeper<HostTeam>(state, sentence).Run(task, caller);
    } else if constexpr (KBEST_WITH_CUDA) {
        if (state.sentences > 0)
            KeepBooksOnGpu(state, task, caller, setup.options.context.stream.HandleFor(setup.devID));
    }
}

// An array of [sentences, beams, items].
template <class T>
Table Dense(T* array, std::int64_t beams, std::int64_t items) {
    return Table::Dense(array, DataTypeOf<T>(), 1, beams, items);
}

// One of [sentences], which every beam shares.
Table PerSentence(int* array) { return {.data = array, .length = 1, .strides = {.outer = 1}}; }

decode::WordSet ListsOf(const State& state, int* lists, const int* counts) {
    return {.list = Dense(lists, state.beams, state.historyWidth), .counts = counts};
}

Table LogitsOf(const State& state, const XTensor& logits) {
    if (logits.order == 3) return core::TableOf(logits, 2);
    Table table = core::TableOf(logits, 1);
    table.strides.inner = table.strides.outer;
    table.strides.outer *= state.beams;
    return table;
}

// Has BeamStep write `count` candidates from the place `first` on.
void Aim(beam::Problem& problem, const State& state, int first, int count) {
    problem.k = count;
    problem.scores = Dense(state.candidateScores + first, 1, state.candidates);
    problem.parents = Dense(state.candidateParents + first, 1, state.candidates);
    problem.words = Dense(state.candidateWords + first, 1, state.candidates);
}

beam::Problem ProblemOf(const Setup& setup, const Storage& storage, const XTensor& logits) {
    const State& state = storage.state;
    const BeamSearchOptions& options = setup.options;
    beam::Problem problem;
    problem.sentences = state.sentences;
    problem.beams = state.beams;
    problem.vocabulary = state.vocabulary;
    Aim(problem, state, 0, state.candidates - state.firstSurvivor);

    problem.logits = LogitsOf(state, logits);
    problem.beamScores = Dense(state.scores, state.beams, 1);
    problem.bias = core::TableOf(storage.bias, storage.bias.order - 1);
    problem.forced = PerSentence(state.forced);
    problem.finished = Dense(state.ignored, state.beams, 1);
    if (options.repetitionPenalty != 1) problem.repeated = ListsOf(state, state.history, state.historyCounts);
    if (state.ngramSize > 0) problem.banned = ListsOf(state, state.ngramBans, state.ngramBanCounts);
    problem.banned.mask = state.minLength > 0 ? state.bansByLength : state.bannedWords;
    problem.banned.maskSentenceStride = state.minLength > 0 ? state.MaskGroups() : 0;

    problem.isLogProbs = options.isLogProbs;
    problem.inverseTemperature = beam::InverseOf(options.temperature);
    problem.repetitionPenalty = options.repetitionPenalty;
    problem.padWord = state.padWord;
    problem.faults = {.status = state.stepStatus, .statusStride = 1};
    if (options.isLogProbs) problem.sawPositive = state.sawPositive;
    return problem;
}

}  // namespace

void Start(const Setup& setup, const State& state) { KeepBooks(setup, state, Task::Start, {}); }

void Step(core::Stages& stages, const Setup& setup, const Storage& storage, const XTensor& logits) {
    if (setup.sentences == 0) return;
    const State& state = storage.state;
    beam::Problem problem = ProblemOf(setup, storage, logits);
    beam::Run(stages, problem);
    if (state.firstSurvivor > 0) {
        Aim(problem, state, state.firstSurvivor, state.beams);
        problem.banned.mask = state.bannedOrEndWords;
        problem.banned.maskSentenceStride = 0;
        beam::Run(stages, problem);
    }
    if (!stages.IsRunning()) return;
    const bool hasStatus = stages.GetArguments().Status().IsPresent();
    KeepBooks(setup, state, Task::Advance, hasStatus ? stages.Faults() : core::FaultSink{});
}

}  // namespace kbest::search
