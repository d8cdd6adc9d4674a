#include "decode/beam_search/step/candidates.h"

#include <algorithm>

#include "decode/beam_step/run.h"

namespace kbest::search {
namespace {

using core::Table;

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

}  // namespace

beam::Problem ProblemOf(const Search& search, const Table& logits, std::int64_t count) {
    const Storage& storage = *search.storage;
    const State& state = storage.state;
    const BeamSearchOptions& options = search.setup.options;
    beam::Problem problem;
    problem.sentences = count;
    problem.beams = state.beams;
    problem.vocabulary = state.vocabulary;
    SetCandidateRange(problem, state, 0, state.candidates - state.firstSurvivor, state.ownBans,
                      state.bannedWords);

    const XTensor& bias = search.rules.bias ? storage.ownBias : storage.bias;
    problem.logits = logits;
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
    problem.normalisesAfterBans = search.setup.inner.normalisesAfterBans;
    problem.repetitionPenalty = options.repetitionPenalty;
    problem.faults = {.status = state.stepStatus, .statusStride = 1};
    if (options.isLogProbs) problem.sawPositive = state.sawPositive;
    return problem;
}

void FindCandidates(core::Stages& stages, const State& state, const beam::Problem& problem) {
    beam::Run(stages, problem);
    if (state.firstSurvivor == 0) return;
    beam::Problem survivors = problem;
    SetCandidateRange(survivors, state, state.firstSurvivor, state.beams, state.ownBansOrEndWords,
                      state.bannedOrEndWords);
    survivors.queries = nullptr;
    beam::Run(stages, survivors);
}

// A mask is filled only twice in a search, so it gets few threads.
std::int64_t BookkeepingWork(const Search& search) {
    const State& state = search.storage->state;
    const int perBeam = std::max(state.historyWidth, state.shared != nullptr ? state.beams : 1);
    return std::int64_t{state.beams} * perBeam + state.nBest + search.ruleWork +
           (state.ownBans != nullptr ? state.MaskGroups() / 8 : 0);
}

}  // namespace kbest::search
