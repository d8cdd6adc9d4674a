#include "decode/beam_search/stepper/plan.h"

#include <string>
#include <string_view>

#include "core/check.h"
#include "decode/beam_search/state/rules_layout.h"
#include "decode/beam_search/state/storage.h"

namespace kbest::search {
namespace {

using core::Fail;

// Returns check(), whose message loses the name of BeamSearch, which the caller has never heard of.
template <class Check>
auto Unnamed(const Check& check) {
    try {
        return check();
    } catch (const InvalidArgument& error) {
        const std::string name = MakeMessage(kOperator, ": ");
        std::string_view message = error.what();
        if (message.starts_with(name)) message.remove_prefix(name.size());
        throw InvalidArgument(std::string(message));
    }
}

// What Setup does not know of.
void CheckOwnSettings(const SearchSettings& settings, std::int64_t vocabulary) {
    if (vocabulary < 1 || vocabulary > kMaxWordID + 1)
        Fail(kOperator, "the vocabulary has ", vocabulary, " words but must have 1 to ", kMaxWordID + 1);
    core::CheckAtLeast(kOperator, "beams", settings.beams, 1);
    if (settings.sampling) {
        if (settings.beams != 1) Fail(kOperator, "beams is ", settings.beams, " but sampling needs 1");
    } else if (settings.nBest < 1 || settings.nBest > settings.beams) {
        Fail(kOperator, "nBest is ", settings.nBest, " but must be in [1, ", settings.beams,
             "], as beams is ", settings.beams);
    }
}

BeamSearchOptions OptionsOf(const SearchSettings& settings, const Capacity& capacity) {
    // Transformers keeps a hypothesis for each beam, and its rules for stopping look at the last of them.
    // Only the exact rule gives the same best ones from a shorter list.
    const bool isExact = settings.stopRule == StopRule::Exact && settings.beams > 1;
    return {.beams = settings.beams,
            .nBest = isExact ? settings.nBest : settings.beams,
            .maxLength = capacity.maxLength,
            .endWords = settings.endWords,
            .startWord = settings.startWord,
            .lengthPenalty = settings.lengthPenalty,
            .lengthExponent = settings.lengthExponent,
            .stopRule = settings.stopRule,
            .forcedLastWord = settings.forcedLastWord,
            .scoreForcedWords = false,
            .bannedWords = settings.bannedWords,
            .repetitionPenalty = settings.repetitionPenalty,
            .noRepeatNgramSize = settings.noRepeatNgramSize,
            .maxPromptLength = capacity.maxPromptLength,
            .bannedSequences = settings.bannedSequences,
            .shortlist = settings.shortlist,
            .lengthPenaltyWithPhrases = settings.lengthPenaltyWithPhrases};
}

Setup SetupOf(const SearchSettings& settings, std::int64_t vocabulary, const Capacity& capacity) {
    const bool penalisesLogits = settings.beams == 1 && settings.repetitionPenalty != 1;
    Setup setup(
        capacity.slots, settings.shortlist.empty() ? vocabulary : std::ssize(settings.shortlist), -1,
        OptionsOf(settings, capacity),
        {.lastWordID = vocabulary - 1,
         .normalisesAfterBans = settings.renormalize || settings.sampling.has_value() || penalisesLogits,
         .reordersCaches = false,
         .keepsToOneStream = true});
    if (settings.beams == 1) setup.options.stopRule = StopRule::ListFull;  // at the first end word
    return setup;
}

}  // namespace

StepperPlan StepperPlan::Of(const SearchSettings& settings, std::int64_t vocabulary,
                            const Capacity& capacity) {
    return Unnamed([&] {
        CheckOwnSettings(settings, vocabulary);
        StepperPlan plan{SetupOf(settings, vocabulary, capacity), {}, 1, {}};
        plan.sizes = Storage::Measure(plan.setup);
        if (settings.sampling) {
            plan.draw.emplace().vocabulary = plan.sizes.vocabulary;
            sampling::SetFilters(kOperator, *settings.sampling, *plan.draw);
        } else {
            plan.nBest = static_cast<int>(settings.nBest);
        }
        return plan;
    });
}

void StepperPlan::Check(const BeamSearchSentence& sentence) const {
    Unnamed([&] {
        if (sentence.logitBias != nullptr) Fail(kOperator, "a sentence has a logitBias, which must be null");
        if (draw && !sentence.requiredPhrases.empty())
            Fail(kOperator, "requiredPhrases has ", sentence.requiredPhrases.size(),
                 " terms but sampling allows none");
        CheckSentence(setup, sentence);
        RulesLayout measured(setup, sizes);
        measured.Add(sentence);
        CheckRulesFit(measured.Bytes());
    });
}

struct Checker::Impl {
    StepperPlan plan;
};

Checker::Checker(const SearchSettings& settings, std::int64_t vocabulary, const Capacity& capacity)
    : impl_(std::make_unique<Impl>(Impl{StepperPlan::Of(settings, vocabulary, capacity)})) {}

Checker::~Checker() = default;

void Checker::Check(const BeamSearchSentence& sentence) const { impl_->plan.Check(sentence); }

}  // namespace kbest::search
