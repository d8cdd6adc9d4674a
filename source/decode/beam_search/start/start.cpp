// Reset starts all sentences, and Admit starts one. Each takes all its memory before it changes anything.
#include <kbest/tensor_copy.h>
#include <kbest/tensor_init.h>

#include <algorithm>

#include "core/for_each.h"
#include "core/team.h"
#include "decode/beam_search/search.h"
#include "decode/beam_search/start/tasks.h"
#include "decode/beam_search/state/rules_layout.h"

namespace kbest::search {
namespace {

using core::Stages;
using core::Table;

void AddRulesOf(const Setup& setup, const BeamSearchSentence& sentence, OwnRules& rules) {
    rules.phrases |= !sentence.requiredPhrases.empty();
    rules.bans |= !sentence.bannedWords.empty() || !sentence.bannedSequences.empty() ||
                  MinLengthOf(setup, sentence) > 0;
    rules.bias |= sentence.logitBias != nullptr;
}

// The threads that a sentence's rules keep busy in a step.
std::int64_t WorkOf(const State& state, const SentenceRules& rules) {
    const std::int64_t sequences = state.bannedSequences.count + rules.bannedSequences.count;
    const std::int64_t queries = rules.limits.terms > 0 ? 1 + rules.glossary.phrases.count : 0;
    // The BeamAllocator compares each candidate with all the others, which several threads can share.
    constexpr std::int64_t kThreadsPerCandidate = 4;
    const std::int64_t candidates = queries > 0 ? state.beams * queries + state.candidates : 0;
    return std::max(state.beams * sequences, kThreadsPerCandidate * candidates);
}

// The threads that starting a sentence keeps busy.
std::int64_t StartWork(const State& state) {
    return std::int64_t{state.beams} * std::min(state.beams, kMostSharingBeams) +
           (state.ownBans != nullptr ? state.MaskGroups() : 0);
}

// The bias of `count` sentences from `first` on. The source has one row for all, or one for each of those.
void SetBias(Stages& stages, const Search& search, const Table& source, std::int64_t first,
             std::int64_t count) {
    const Table all = core::TableOf(search.storage->ownBias, 1);
    const Table target = Table::Dense(all(first).Bytes(0), X_FLOAT, count, 1, search.setup.words);
    int* const flags = search.setup.options.isLogProbs ? search.storage->state.sawPositive + first : nullptr;
    core::ForEach(stages, target, CopyBias{source, target, flags});
}

Table BiasTable(const XTensor& bias) { return core::TableOf(bias, bias.order - 1); }

// The caller's bias, or a copy of it on the search's device. With null, it has no elements.
XTensor BiasOnDevice(const Setup& setup, const XTensor* bias) {
    if (bias == nullptr) return {};
    if (std::max(bias->devID, -1) == setup.devID) return View(*bias);
    XTensor copy =
        MakeTensor(bias->GetShape(), bias->dataType, setup.devID, setup.options.context, kOperator);
    CopyValues(*bias, copy, setup.options.context);
    return copy;
}

// Turns on the rules that are wanted, and returns those that were off. Their memory is yet to be filled.
OwnRules TurnOn(Search& search, const OwnRules& wanted) {
    OwnRules& rules = search.rules;
    const bool addsBans = wanted.bans && !rules.bans;
    const bool addsBias = wanted.bias && !rules.bias;
    const char* const added = wanted.phrases && !rules.phrases ? "phrases"
                              : addsBans                       ? "bans"
                              : addsBias                       ? "bias"
                                                               : nullptr;
    if (added == nullptr) return {};
    if (search.hasCapturedStep) {
        core::Fail(kOperator, "a step was captured in a graph before any sentence had ", added,
                   " of its own, and would ignore that. Make the search with ", added,
                   " in its option reserve");
    }
    const Setup& setup = search.setup;
    if (addsBias) {
        search.hasOwnBias.assign(setup.sentences, false);
        search.storage->ownBias = MakeTensor({setup.sentences, setup.words}, X_FLOAT, setup.devID,
                                             setup.options.context, kOperator);
    }
    // Last, since steps read these masks as soon as they exist.
    if (addsBans) search.storage->AllocateOwnBans(setup);
    rules = {rules.phrases || wanted.phrases, rules.bans || wanted.bans, rules.bias || wanted.bias};
    return {.bans = addsBans, .bias = addsBias};
}

template <int kCapacity>
InlineUpload<kCapacity> InlineUploadOf(void* memory, const std::vector<int>& numbers, std::size_t first) {
    InlineUpload<kCapacity> upload{
        static_cast<int*>(memory) + first,
        static_cast<int>(std::min<std::size_t>(kCapacity, numbers.size() - first))};
    std::copy_n(numbers.begin() + static_cast<std::ptrdiff_t>(first), upload.count, upload.numbers);
    return upload;
}

}  // namespace

void Reset(Search& search, const BeamSearchBatch& batch) {
    const Setup& setup = search.setup;
    const std::vector<BeamSearchSentence> sentences = SentencesOf(setup, batch);
    CheckIsNotCapturing(setup, "Reset");
    Storage& storage = *search.storage;
    const State& state = storage.state;

    OwnRules wanted = setup.options.reserve;
    wanted.bans |= MinLengthOf(setup, {}) > 0;
    wanted.bias |= batch.logitBias != nullptr;
    RulesLayout measured(setup, state);
    for (const BeamSearchSentence& sentence : sentences) {
        AddRulesOf(setup, sentence, wanted);
        measured.Add(sentence);
    }
    void* const memory = storage.batchRules.Reserve(setup, measured.Bytes());
    RulesLayout layout(measured, memory);
    std::vector<SentenceRules> allRules;
    std::vector<Flags> flags(1);
    for (const BeamSearchSentence& sentence : sentences) {
        const SentenceRules& rules = allRules.emplace_back(layout.Add(sentence));
        flags[0].unfinished += rules.limits.maxLength > 0 ? 1 : 0;
        search.ruleWork = std::max(search.ruleWork, WorkOf(state, rules));
    }
    flags[0].allDone = flags[0].unfinished == 0 ? 1 : 0;
    const XTensor bias = BiasOnDevice(setup, batch.logitBias);
    TurnOn(search, wanted);

    search.Run(search.NewArguments(), [&](Stages& stages) {
        if (!stages.IsRunning()) return;
        Upload(setup, static_cast<int*>(memory), layout.Tables());
        Upload(setup, state.rules, allRules);
        Upload(setup, state.flags, flags);
        core::ForEachTeam(stages, state.sentences, StartWork(state), StartAll{state});
        if (search.rules.bias && state.sentences > 0)
            SetBias(stages, search, BiasTable(batch.logitBias != nullptr ? bias : storage.bias), 0,
                    state.sentences);
    });
    std::fill(search.hasOwnBias.begin(), search.hasOwnBias.end(), batch.logitBias != nullptr);
    // So that a captured step may follow on any stream.
    if (setup.devID >= 0) setup.options.context.stream.Synchronize();
}

SlotStart PrepareStart(Search& search, std::int64_t slot, const BeamSearchSentence& sentence,
                       std::uint64_t seed) {
    const Setup& setup = search.setup;
    Storage& storage = *search.storage;
    const State& state = storage.state;

    RulesLayout measured(setup, state);
    measured.Add(sentence);
    void* const memory =
        measured.Bytes() > 0 ? storage.slotRules[slot].Reserve(setup, measured.Bytes()) : nullptr;
    RulesLayout layout(measured, memory);
    SentenceRules rules = layout.Add(sentence);
    rules.seed = seed;
    search.ruleWork = std::max(search.ruleWork, WorkOf(state, rules));
    OwnRules wanted;
    AddRulesOf(setup, sentence, wanted);
    const OwnRules added = TurnOn(search, wanted);

    const std::vector<int>& tables = layout.Tables();
    std::size_t sent = 0;
    const auto enqueue = [&](Stages& stages) {
        if (!stages.IsRunning()) return;
        // For rules that are turned on in the midst of a search, each sentence gets what it had without them.
        if (added.bans) core::ForEachTeam(stages, state.sentences, state.MaskGroups(), FillOwnMasks{state});
        if (added.bias) SetBias(stages, search, BiasTable(storage.bias), 0, state.sentences);
        while (tables.size() - sent > SlotStart::kCapacity) {
            const auto upload = InlineUploadOf<kLargestUpload>(memory, tables, sent);
            core::ForEachTeam(stages, 1, upload.count, upload);
            sent += upload.count;
        }
    };
    if (added.bans || added.bias || tables.size() > SlotStart::kCapacity)
        search.Run(search.NewArguments(), enqueue);
    return {static_cast<int>(slot), rules, InlineUploadOf<SlotStart::kCapacity>(memory, tables, sent)};
}

void StartSentences(Search& search, std::span<const SlotStart> starts) {
    const State& state = search.storage->state;
    search.Run(search.NewArguments(), [&](const Stages& stages) {
        core::ForEachTeam(stages, std::ssize(starts), StartWork(state) + SlotStart::kCapacity,
                          StartSome{state, starts.data()});
    });
}

void Admit(Search& search, std::int64_t slot, const BeamSearchSentence& sentence) {
    const Setup& setup = search.setup;
    CheckSlot(setup, slot);
    CheckSentence(setup, sentence);
    CheckIsNotCapturing(setup, "Admit", "may take memory");
    const XTensor bias = BiasOnDevice(setup, sentence.logitBias);
    const SlotStart start = PrepareStart(search, slot, sentence, 0);
    const Storage& storage = *search.storage;
    search.Run(search.NewArguments(), [&](Stages& stages) {
        if (!stages.IsRunning()) return;
        core::ForEachTeam(stages, 1, StartWork(storage.state) + SlotStart::kCapacity,
                          StartOne{storage.state, start});
        if (sentence.logitBias != nullptr) return SetBias(stages, search, BiasTable(bias), slot, 1);
        if (!search.rules.bias || !search.hasOwnBias[slot]) return;
        Table usual = BiasTable(storage.bias);
        if (usual.IsPresent()) usual.data = usual(slot).Bytes(0);
        SetBias(stages, search, usual, slot, 1);
    });
    if (search.rules.bias) search.hasOwnBias[slot] = sentence.logitBias != nullptr;
}

}  // namespace kbest::search
