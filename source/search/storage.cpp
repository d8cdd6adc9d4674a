#include "search/storage.h"

#include <kbest/memory.h>
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>
#include <kbest/tensor_view.h>

#include <algorithm>
#include <utility>

namespace kbest::search {
namespace {

// Cleared, so that no copy to the host reads memory that was never written.
XTensor NewZeros(const Setup& setup, const Shape& shape, TENSOR_DATA_TYPE type) {
    const Context& context = setup.options.context;
    XTensor tensor = MakeTensor(shape, type, setup.devID, context, kOperator);
    XMemSet(setup.devID, tensor.data, 0, static_cast<std::size_t>(tensor.GetDataSizeInChar()),
            context.stream);
    return tensor;
}

template <class T>
T* Upload(const Setup& setup, T* target, const std::vector<T>& items) {
    XMemCopy(target, setup.devID, items.data(), -1, items.size() * sizeof(T), setup.options.context.stream);
    return target;
}

std::vector<int> Distinct(const std::vector<std::int64_t>& words) {
    std::vector<int> list(words.begin(), words.end());
    std::ranges::sort(list);
    list.erase(std::unique(list.begin(), list.end()), list.end());
    return list;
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
    State state;
    state.sentences = static_cast<int>(setup.sentences);
    state.beams = static_cast<int>(options.beams);
    state.nBest = static_cast<int>(options.nBest);
    state.maxLength = static_cast<int>(options.maxLength);
    state.minLength = options.minLength > 1 ? static_cast<int>(options.minLength) : 0;
    state.padWord = static_cast<int>(options.padWord);
    state.ngramSize = static_cast<int>(options.noRepeatNgramSize);
    state.scoreForcedWords = options.scoreForcedWords;
    state.endWordCount = static_cast<int>(Distinct(options.endWords).size());
    state.bannedWordCount = static_cast<int>(Distinct(options.bannedWords).size());
    // Each beam has one continuation for each end word, so `beams` others are among this many.
    state.candidates =
        static_cast<int>(options.beams * std::min<std::int64_t>(state.endWordCount + 1, setup.words));
    if (state.ngramSize > 0 || options.repetitionPenalty != 1) {
        state.promptWidth = static_cast<int>(options.maxPromptLength);
        state.historyWidth = state.promptWidth + state.maxLength;
    }
    state.banWidth = state.bannedWordCount + (state.minLength > 0 ? state.endWordCount : 0) +
                     (state.ngramSize > 0 ? state.historyWidth : 0);
    return state;
}

}  // namespace

Storage::Storage(const Setup& setup) : state(SettingsOf(setup)) {
    AllocateTensors(setup);
    AllocateArrays(setup);
    LoadOptions(setup);
}

template <class T>
T* Storage::NewArray(const Setup& setup, const Shape& shape) {
    const std::int64_t bytes = shape.ElementCount() * std::int64_t{sizeof(T)};
    return static_cast<T*>(arrays_.emplace_back(NewZeros(setup, {bytes}, X_INT8)).data);
}

void Storage::AllocateTensors(const Setup& setup) {
    const auto make = [&]<class T>(T*& pointer, const Shape& shape) {
        XTensor tensor = NewZeros(setup, shape, DataTypeOf<T>());
        pointer = static_cast<T*>(tensor.data);
        return tensor;
    };
    const auto makeIndex = [&](decoding::Operand& operand, const Shape& shape) {
        XTensor tensor = NewZeros(setup, shape, setup.options.indexType);
        operand = {.data = tensor.data, .type = tensor.dataType};
        return tensor;
    };
    const auto readOnly = [](const XTensor& tensor) { return View(tensor); };

    const std::int64_t sentences = state.sentences;
    const Shape perBeam{sentences, state.beams};
    words = readOnly(makeIndex(state.words, perBeam));
    parents = readOnly(makeIndex(state.parents, perBeam));
    parentRows = readOnly(makeIndex(state.parentRows, {perBeam.ElementCount()}));
    scores = readOnly(make(state.scores, perBeam));
    steps = readOnly(make(state.steps, {sentences}));
    done = readOnly(make(state.done, {sentences}));
    allDone = readOnly(make(state.allDone, {1}));

    ignored = make(state.ignored, perBeam);
    forced = make(state.forced, {sentences});
    history = make(state.history, {sentences, state.beams, state.historyWidth});
    bans = make(state.bans, {sentences, state.beams, state.banWidth});
    const Shape perCandidate{sentences, state.candidates};
    candidateScores = make(state.candidateScores, perCandidate);
    candidateParents = make(state.candidateParents, perCandidate);
    candidateWords = make(state.candidateWords, perCandidate);
}

void Storage::AllocateArrays(const Setup& setup) {
    const std::int64_t sentences = state.sentences;
    state.links = NewArray<Link>(setup, {state.maxLength, sentences, state.beams});
    state.best = NewArray<Ending>(setup, {sentences, state.nBest});
    state.merged = NewArray<Ending>(setup, {sentences, state.nBest});
    state.fresh = NewArray<Ending>(setup, {sentences, state.beams});
    state.bestCounts = NewArray<int>(setup, {sentences});
    state.unfinished = NewArray<int>(setup, {1});
    state.nextHistory = NewArray<int>(setup, history.GetShape());
    state.maxLengths = NewArray<int>(setup, {sentences});
    state.startWords = NewArray<int>(setup, {sentences});
    state.script = NewArray<int>(setup, {sentences, state.maxLength});
    state.prompts = NewArray<int>(setup, {sentences, state.promptWidth});
}

void Storage::LoadOptions(const Setup& setup) {
    const BeamSearchOptions& options = setup.options;
    const auto keep = [&]<class T>(const std::vector<T>& items) {
        return Upload(setup, NewArray<T>(setup, {std::ssize(items)}), items);
    };
    state.endWords = keep(Distinct(options.endWords));
    state.bannedWords = keep(Distinct(options.bannedWords));
    std::vector<float> divisors{1};
    for (int length = 1; length <= state.maxLength; ++length)
        divisors.push_back(static_cast<float>(LengthDivisor(options, length)));
    state.divisors = keep(divisors);

    if (options.logitBias != nullptr) {
        const XTensor& given = *options.logitBias;
        bias = MakeTensor(given.GetShape(), given.dataType, setup.devID, options.context, kOperator);
        CopyValues(given, bias);
    }
    state.outlook = OutlookOf(options, bias);
}

void Storage::Load(const Setup& setup, const BeamSearchBatch& batch) {
    const BeamSearchOptions& options = setup.options;
    const auto sentences = static_cast<std::size_t>(state.sentences);
    std::vector<int> maxLengths(sentences);
    std::vector<int> startWords(sentences, static_cast<int>(options.startWord));
    std::vector<int> script(sentences * state.maxLength, kNoWord);
    std::vector<int> prompts(sentences * state.promptWidth, kNoWord);
    for (std::size_t i = 0; i < sentences; ++i) {
        maxLengths[i] = static_cast<int>(MaxLengthOf(setup, batch, i));
        int* const forcedWords = script.data() + i * state.maxLength;
        if (maxLengths[i] > 0) forcedWords[maxLengths[i] - 1] = static_cast<int>(options.forcedLastWord);
        if (!batch.prefixes.empty()) std::ranges::copy(batch.prefixes[i], forcedWords);
        if (batch.prompts.empty() || batch.prompts[i].empty()) continue;
        startWords[i] = static_cast<int>(batch.prompts[i].back());
        if (state.promptWidth > 0)
            std::ranges::copy_backward(batch.prompts[i], prompts.data() + (i + 1) * state.promptWidth);
    }
    const std::vector<int> unfinished{state.sentences - static_cast<int>(std::ranges::count(maxLengths, 0))};
    const std::vector<int> isAllDone{unfinished[0] == 0 ? 1 : 0};

    Upload(setup, state.maxLengths, maxLengths);
    Upload(setup, state.startWords, startWords);
    Upload(setup, state.script, script);
    Upload(setup, state.prompts, prompts);
    Upload(setup, state.unfinished, unfinished);
    Upload(setup, state.allDone, isAllDone);
}

}  // namespace kbest::search
