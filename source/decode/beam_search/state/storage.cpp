// Allocates a search's memory, and uploads what its options fix for its whole life.
#include "decode/beam_search/state/storage.h"

#include <kbest/memory.h>
#include <kbest/scratch_layout.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "core/check.h"
#include "decode/beam_search/state/rules_layout.h"

namespace kbest::search {
namespace {

// Lengths up to this take their divisors from a table, and the rare longer ones from a call of pow.
constexpr int kTabledLengths = 1024;
// With more end words than this, two BeamSteps of k = beams cost less than one with room for them all.
constexpr int kMostEndWordsInOneStep = 7;

// On a GPU it is cleared, so that no copy to the host reads memory that was never written. On the host that
// would touch pages which the search may never come to need.
XTensor NewTensor(const Setup& setup, const Shape& shape, TENSOR_DATA_TYPE type) {
    const Context& context = setup.options.context;
    XTensor tensor = MakeTensor(shape, type, setup.devID, context, kOperator);
    if (setup.devID >= 0)
        XMemSet(setup.devID, tensor.data, 0, static_cast<std::size_t>(tensor.GetDataSizeInChar()),
                context.stream);
    return tensor;
}

bool HasPositive(const XTensor& tensor) {
    const XTensor host = CopyToDevice(tensor, -1);
    for (std::int64_t i = 0; i < host.unitNum; ++i) {
        if (host.Get(i) > 0) return true;
    }
    return false;
}

ScoreBound ScoreBoundOf(const BeamSearchOptions& options, const XTensor& bias) {
    if (options.stopRule == StopRule::CurrentLength) return ScoreBound::CurrentLength;
    if (options.stopRule == StopRule::ListFull) return ScoreBound::MinusInfinity;
    const bool mayRise = options.isLogProbs && options.logitBias != nullptr && HasPositive(bias);
    return mayRise || std::isinf(options.maxAddition) ? ScoreBound::Unbounded : ScoreBound::AnyLength;
}

State SettingsOf(const Setup& setup) {
    const BeamSearchOptions& options = setup.options;
    const std::int64_t endWords = std::ssize(options.endWords);
    State state;
    state.sentences = static_cast<int>(setup.sentences);
    state.beams = static_cast<int>(options.beams);
    state.vocabulary = static_cast<int>(setup.words);
    state.nBest = static_cast<int>(options.nBest);
    state.maxLength = static_cast<int>(options.maxLength);
    state.padWord = static_cast<int>(options.padWord);
    state.forcedLastWord =
        options.forcedLastWord == kNoWord ? kNoWord : setup.vocabulary.IndexOf(options.forcedLastWord);
    state.ngramSize = static_cast<int>(options.noRepeatNgramSize);
    state.scoreForcedWords = options.scoreForcedWords;
    state.wordReward = options.wordReward;
    state.maxAddition = options.maxAddition;
    state.lengthPenalty = options.lengthPenalty;
    state.lengthExponent = options.lengthExponent;
    state.tabledLengths = std::min(state.maxLength, kTabledLengths) + 1;
    if (endWords == 1) state.onlyEndWord = setup.vocabulary.IndexOf(options.endWords[0]);
    // A second BeamStep bans the end words, which must not change the normalisers.
    if (endWords <= kMostEndWordsInOneStep || setup.inner.normalisesAfterBans) {
        // Each beam has one continuation for each end word, so `beams` others are among this many.
        state.candidates = static_cast<int>(options.beams * std::min(endWords + 1, setup.words));
    } else {
        state.candidates = 2 * state.beams;
        state.firstSurvivor = state.beams;
    }
    if (state.ngramSize > 0 || options.repetitionPenalty != 1)
        state.historyWidth = static_cast<int>(options.maxPromptLength) + state.maxLength;
    return state;
}

void CheckSize(const Setup& setup, std::size_t arrayBytes) {
    const BeamSearchOptions& options = setup.options;
    const std::int64_t beamBytes = 3 * UnitSize(options.indexType) + UnitSize(X_FLOAT);
    // Each sentence brings its own lists of banned words, which an n-gram ban makes as long as a history.
    const std::int64_t listBytes =
        options.noRepeatNgramSize > 0 ? (options.maxPromptLength + options.maxLength) * UnitSize(X_INT) : 0;
    const std::size_t bytes =
        arrayBytes + setup.sentences * (options.beams * (beamBytes + listBytes) + 3 * UnitSize(X_INT));
    if (bytes <= kMaxBeamSearchBytes) return;
    core::Fail(kOperator, setup.sentences, " sentences with beams = ", options.beams,
               ", nBest = ", options.nBest, ", maxLength = ", options.maxLength,
               " and maxPromptLength = ", options.maxPromptLength, " need ", bytes,
               " bytes, but the limit for a search is ", kMaxBeamSearchBytes);
}

void LayOutArrays(const Setup& setup, State& state, detail::ScratchLayout& layout) {
    const auto take = [&]<class T>(T*& array, std::int64_t count) { array = layout.Take<T>(count); };
    const std::int64_t sentences = state.sentences;
    const std::int64_t rows = sentences * state.beams;

    const BeamSearchOptions& options = setup.options;
    if (options.endWords.size() > 1) take(state.endWords, state.MaskGroups());
    if (!options.bannedWords.empty() || !options.bannedSequences.empty())
        take(state.bannedWords, state.MaskGroups());
    if (!options.endWords.empty()) take(state.bannedOrEndWords, state.MaskGroups());
    if (setup.vocabulary.IsShortlist()) take(state.fullWords, state.vocabulary);
    take(state.divisors, state.tabledLengths);

    take(state.rules, sentences);
    for (int** array : {&state.forced, &state.places, &state.slots, &state.stepStatus, &state.sawPositive,
                        &state.bestCounts, &state.unreported})
        take(*array, sentences);
    take(state.counters, sentences + 1);
    take(state.stepScores, rows);
    take(state.ignored, rows);
    take(state.banSpans, rows);
    take(state.queries, rows);
    take(state.candidateScores, sentences * state.candidates);
    take(state.candidateParents, sentences * state.candidates);
    take(state.candidateWords, sentences * state.candidates);
    take(state.newEntries, rows);
    take(state.best, sentences * state.nBest);
    take(state.merged, sentences * state.nBest);
    take(state.backpointers, state.maxLength * rows);
    if (setup.inner.reordersCaches) {
        take(state.reorders, sentences);
        take(state.moveParents, rows);
    }
    if (setup.inner.reordersCaches && state.beams > 1 && state.beams <= kMostSharingBeams) {
        take(state.shared, 2 * rows * state.beams);
        take(state.moveFrom, rows);
    }

    if (state.historyWidth == 0) return;
    take(state.historySpans, rows);
    take(state.history, rows * state.historyWidth);
    take(state.nextHistory, rows * state.historyWidth);
}

std::int64_t CheckedArrayBytes(const Setup& setup, State state) {
    detail::ScratchLayout counter;
    LayOutArrays(setup, state, counter);
    CheckSize(setup, counter.Bytes());
    return static_cast<std::int64_t>(counter.Bytes());
}

// Of State::ownBans, and of State::ownBansOrEndWords if a step needs those.
std::int64_t OwnBanGroups(const State& state) {
    return std::int64_t{state.sentences} * state.MaskGroups() * (state.firstSurvivor > 0 ? 2 : 1);
}

void LoadMasks(const Setup& setup, const State& state) {
    const auto load = [&](MaskGroup* target, std::initializer_list<const std::vector<int>*> lists) {
        if (target == nullptr) return;
        std::vector<MaskGroup> mask(state.MaskGroups());
        for (const std::vector<int>* list : lists) {
            for (const int index : *list) decode::AddWord(mask.data(), index);
        }
        Upload(setup, target, mask);
    };
    const BeamSearchOptions& options = setup.options;
    const std::vector<int> ends = IndicesToBan(setup.vocabulary, options.endWords, {});
    const std::vector<int> banned =
        IndicesToBan(setup.vocabulary, options.bannedWords, options.bannedSequences);
    load(state.endWords, {&ends});
    load(state.bannedWords, {&banned});
    load(state.bannedOrEndWords, {&banned, &ends});
    Upload(setup, state.fullWords, std::vector<int>(options.shortlist.begin(), options.shortlist.end()));
}

}  // namespace

void CheckRulesFit(std::size_t bytes) {
    if (bytes <= kMaxBeamSearchBytes) return;
    core::Fail(kOperator, "the sentences' phrases and bans need ", bytes, " bytes, but the limit is ",
               kMaxBeamSearchBytes);
}

void* GrowingBuffer::Reserve(const Setup& setup, std::size_t bytes) {
    if (bytes == 0) return nullptr;
    CheckRulesFit(bytes);
    const std::int64_t size = blocks_.empty() ? 0 : blocks_.back().unitNum;
    if (const auto wanted = static_cast<std::int64_t>(bytes); wanted > size) {
        // Enough for a usual sentence from the start, so that a later one allocates nothing.
        constexpr std::int64_t kLeastBytes = 16 << 10;
        blocks_.push_back(NewTensor(setup, {std::max({wanted, 2 * size, kLeastBytes})}, X_INT8));
    }
    return blocks_.back().data;
}

State Storage::Measure(const Setup& setup) {
    State state = SettingsOf(setup);
    CheckedArrayBytes(setup, state);
    RulesLayout measured(setup, state);
    state.bannedSequences = measured.AddSequences(setup.options.bannedSequences);
    CheckRulesFit(measured.Bytes());
    CheckRulesFit(OwnBanGroups(state) * sizeof(MaskGroup));
    return state;
}

Storage::Storage(const Setup& setup) : state(SettingsOf(setup)) {
    arrays_ = NewTensor(setup, {CheckedArrayBytes(setup, state)}, X_INT8);
    detail::ScratchLayout layout(arrays_.data);
    LayOutArrays(setup, state, layout);
    AllocateTensors(setup);
    LoadMasks(setup, state);
    LoadSequences(setup);
    LoadScoring(setup);
}

void Storage::AllocateTensors(const Setup& setup) {
    const auto make = [&]<class T>(T*& pointer, const Shape& shape) {
        const XTensor tensor = NewTensor(setup, shape, DataTypeOf<T>());
        pointer = static_cast<T*>(tensor.data);
        return View(tensor);
    };
    const auto makeIndex = [&](core::Row& row, const Shape& shape) {
        const XTensor tensor = NewTensor(setup, shape, setup.options.indexType);
        row = {tensor.data, 0, 1, tensor.dataType};
        return View(tensor);
    };

    const std::int64_t sentences = state.sentences;
    const Shape perBeam{sentences, state.beams};
    words = makeIndex(state.words, perBeam);
    parents = makeIndex(state.parents, perBeam);
    parentRows = makeIndex(state.parentRows, {perBeam.ElementCount()});
    scores = make(state.scores, perBeam);
    steps = make(state.steps, {sentences});
    done = make(state.done, {sentences});
    status = make(state.status, {sentences});

    static_assert(offsetof(Flags, allDone) == 0);
    const XTensor flags = NewTensor(setup, {sizeof(Flags) / sizeof(int)}, X_INT);
    state.flags = static_cast<Flags*>(flags.data);
    allDone = SliceView(flags, 0, 0, 1);
}

void Storage::LoadScoring(const Setup& setup) {
    const BeamSearchOptions& options = setup.options;
    std::vector<float> divisors{1};
    for (int length = 1; length < state.tabledLengths; ++length)
        divisors.push_back(state.ComputedDivisor(length));
    Upload(setup, state.divisors, divisors);

    if (options.logitBias != nullptr) {
        const XTensor& given = *options.logitBias;
        bias = MakeTensor(given.GetShape(), given.dataType, setup.devID, options.context, kOperator);
        CopyValues(given, bias);
    }
    state.scoreBound = ScoreBoundOf(options, bias);
}

void Storage::LoadSequences(const Setup& setup) {
    RulesLayout measured(setup, state);
    measured.AddSequences(setup.options.bannedSequences);
    void* const memory = sequences_.Reserve(setup, measured.Bytes());
    RulesLayout layout(measured, memory);
    state.bannedSequences = layout.AddSequences(setup.options.bannedSequences);
    Upload(setup, static_cast<int*>(memory), layout.Tables());
}

void Storage::AllocateOwnBans(const Setup& setup) {
    const std::int64_t groups = OwnBanGroups(state);
    CheckRulesFit(groups * sizeof(MaskGroup));
    ownBans_ = NewTensor(setup, {groups}, X_INT);
    state.ownBans = static_cast<MaskGroup*>(ownBans_.data);
    if (state.firstSurvivor > 0) state.ownBansOrEndWords = state.ownBans + groups / 2;
}

}  // namespace kbest::search
