#include "decode/beam_search/storage.h"

#include <kbest/memory.h>
#include <kbest/scratch_layout.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "core/check.h"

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

template <class T>
void Upload(const Setup& setup, T* target, const std::vector<T>& items) {
    XMemCopy(target, setup.devID, items.data(), -1, items.size() * sizeof(T), setup.options.context.stream);
}

// The sentences' lists as [longest, sentences], so that the room for longer ones comes last.
std::vector<int> ByPosition(const std::vector<std::vector<std::int64_t>>& lists) {
    std::size_t longest = 0;
    for (const auto& list : lists) longest = std::max(longest, list.size());
    std::vector<int> table(longest * lists.size());
    for (std::size_t i = 0; i < lists.size(); ++i) {
        for (std::size_t place = 0; place < lists[i].size(); ++place)
            table[place * lists.size() + i] = static_cast<int>(lists[i][place]);
    }
    return table;
}

bool HasPositive(const XTensor& tensor) {
    const XTensor host = CopyToDevice(tensor, -1);
    for (std::int64_t i = 0; i < host.unitNum; ++i) {
        if (host.Get(i) > 0) return true;
    }
    return false;
}

Outlook OutlookOf(const BeamSearchOptions& options, const XTensor& bias) {
    if (options.stopRule == StopRule::CurrentLength) return Outlook::CurrentLength;
    if (options.stopRule == StopRule::ListFull) return Outlook::Hopeless;
    const bool mayRise = options.isLogProbs && options.logitBias != nullptr && HasPositive(bias);
    return mayRise ? Outlook::Unbounded : Outlook::AnyLength;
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
    state.minLength = options.minLength > 1 && endWords > 0 ? static_cast<int>(options.minLength) : 0;
    state.padWord = static_cast<int>(options.padWord);
    state.forcedLastWord = static_cast<int>(options.forcedLastWord);
    state.ngramSize = static_cast<int>(options.noRepeatNgramSize);
    state.scoreForcedWords = options.scoreForcedWords;
    state.lengthPenalty = options.lengthPenalty;
    state.lengthExponent = options.lengthExponent;
    state.tabledLengths = std::min(state.maxLength, kTabledLengths) + 1;
    if (endWords == 1) state.onlyEndWord = static_cast<int>(options.endWords[0]);
    if (endWords <= kMostEndWordsInOneStep) {
        // Each beam has one continuation for each end word, so `beams` others are among this many.
        state.candidates = static_cast<int>(options.beams * std::min(endWords + 1, setup.words));
    } else {
        state.candidates = 2 * state.beams;
        state.firstSurvivor = state.beams;
    }
    if (state.ngramSize > 0 || options.repetitionPenalty != 1) {
        state.promptWidth = static_cast<int>(options.maxPromptLength);
        state.historyWidth = state.promptWidth + state.maxLength;
    }
    return state;
}

void CheckSize(const Setup& setup, std::size_t arrayBytes) {
    const BeamSearchOptions& options = setup.options;
    const std::int64_t beamBytes = 3 * UnitSize(options.indexType) + UnitSize(X_FLOAT);
    const std::size_t bytes =
        arrayBytes + setup.sentences * (options.beams * beamBytes + 3 * UnitSize(X_INT));
    if (bytes <= kMaxBeamSearchBytes) return;
    core::Fail(kOperator, setup.sentences, " sentences with beams = ", options.beams,
               ", nBest = ", options.nBest, ", maxLength = ", options.maxLength,
               " and maxPromptLength = ", options.maxPromptLength, " need ", bytes,
               " bytes, but the limit for a search is ", kMaxBeamSearchBytes);
}

}  // namespace

Storage::Storage(const Setup& setup) : state(SettingsOf(setup)) {
    detail::ScratchLayout counter;
    CarveArrays(setup, counter);
    CheckSize(setup, counter.Bytes());
    arrays_ = NewTensor(setup, {static_cast<std::int64_t>(counter.Bytes())}, X_INT8);
    detail::ScratchLayout layout(arrays_.data);
    CarveArrays(setup, layout);
    AllocateTensors(setup);
    LoadMasks(setup);
    LoadScoring(setup);
}

void Storage::CarveArrays(const Setup& setup, detail::ScratchLayout& layout) {
    const auto take = [&]<class T>(T*& array, std::int64_t count) { array = layout.Take<T>(count); };
    const std::int64_t sentences = state.sentences;
    const std::int64_t rows = sentences * state.beams;

    if (setup.options.endWords.size() > 1) take(state.endWords, state.MaskGroups());
    if (!setup.options.bannedWords.empty()) take(state.bannedWords, state.MaskGroups());
    if (state.minLength > 0 || state.firstSurvivor > 0) take(state.bannedOrEndWords, state.MaskGroups());
    if (state.minLength > 0) take(state.bansByLength, sentences * state.MaskGroups());
    take(state.divisors, state.tabledLengths);

    take(state.briefs, sentences);
    for (int** array :
         {&state.startWords, &state.forced, &state.stepStatus, &state.sawPositive, &state.bestCounts})
        take(*array, sentences);
    take(state.ignored, rows);
    take(state.candidateScores, sentences * state.candidates);
    take(state.candidateParents, sentences * state.candidates);
    take(state.candidateWords, sentences * state.candidates);
    take(state.fresh, rows);
    take(state.best, sentences * state.nBest);
    take(state.merged, sentences * state.nBest);
    take(state.links, state.maxLength * rows);
    take(state.prefixes, state.maxLength * sentences);

    if (state.historyWidth == 0) return;
    take(state.prompts, state.promptWidth * sentences);
    take(state.historyCounts, rows);
    take(state.history, rows * state.historyWidth);
    take(state.nextHistory, rows * state.historyWidth);
    if (state.ngramSize == 0) return;
    take(state.ngramBanCounts, rows);
    take(state.ngramBans, rows * state.historyWidth);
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

void Storage::LoadMasks(const Setup& setup) const {
    using Words = std::vector<std::int64_t>;
    const auto load = [&](MaskGroup* target, std::initializer_list<const Words*> lists) {
        if (target == nullptr) return;
        std::vector<MaskGroup> mask(state.MaskGroups());
        for (const Words* list : lists) {
            for (const std::int64_t word : *list) decode::AddWord(mask.data(), static_cast<unsigned>(word));
        }
        Upload(setup, target, mask);
    };
    const BeamSearchOptions& options = setup.options;
    load(state.endWords, {&options.endWords});
    load(state.bannedWords, {&options.bannedWords});
    load(state.bannedOrEndWords, {&options.bannedWords, &options.endWords});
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
    state.outlook = OutlookOf(options, bias);
}

void Storage::Load(const Setup& setup, const BeamSearchBatch& batch) const {
    const auto sentences = static_cast<std::size_t>(state.sentences);
    std::vector<Brief> briefs(sentences);
    std::vector<int> startWords(sentences, static_cast<int>(setup.options.startWord));
    int unfinished = 0;
    for (std::size_t i = 0; i < sentences; ++i) {
        Brief& brief = briefs[i];
        brief.maxLength = static_cast<int>(MaxLengthOf(setup, batch, i));
        brief.lastDivisor = state.ComputedDivisor(std::max(brief.maxLength, 1));
        if (brief.maxLength > 0) ++unfinished;
        if (!batch.prefixes.empty()) brief.prefixLength = static_cast<int>(batch.prefixes[i].size());
        if (batch.prompts.empty() || batch.prompts[i].empty()) continue;
        startWords[i] = static_cast<int>(batch.prompts[i].back());
        if (state.promptWidth > 0) brief.promptLength = static_cast<int>(batch.prompts[i].size());
    }

    Upload(setup, state.briefs, briefs);
    Upload(setup, state.startWords, startWords);
    Upload(setup, state.prefixes, ByPosition(batch.prefixes));
    if (state.promptWidth > 0) Upload(setup, state.prompts, ByPosition(batch.prompts));
    Upload(setup, state.flags,
           {{.allDone = unfinished == 0 ? 1 : 0, .unfinished = unfinished, .unreported = 0}});
}

}  // namespace kbest::search
