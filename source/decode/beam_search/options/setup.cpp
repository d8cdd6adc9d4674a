// The checks of a search's options, and of each sentence's.
#include "decode/beam_search/options/setup.h"

#include <kbest/devices.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "core/check.h"
#include "decode/beam_step/run.h"

namespace kbest::search {
namespace {

using core::Fail;
using decode::kNoWord;

constexpr std::int64_t kMaxInt = std::numeric_limits<int>::max();
// For lengths and the sizes of lists, so that a few of them still add up to an int.
constexpr std::int64_t kMaxCount = kMaxBeamSearchLength;

// What a message calls a list: its name, and its numbers within the lists around it.
struct Label {
    const char* name;
    std::array<std::size_t, 3> numbers = {};
    std::size_t depth = 0;

    [[nodiscard]] Label At(std::size_t i) const {
        Label inner = *this;
        inner.numbers[inner.depth++] = i;
        return inner;
    }
    [[nodiscard]] std::string Text() const {
        std::string text = name;
        for (std::size_t i = 0; i < depth; ++i) text += MakeMessage('[', numbers[i], ']');
        return text;
    }
};

void CheckRange(const Label& label, std::int64_t value, std::int64_t least, std::int64_t most) {
    if (value < least || value > most)
        Fail(kOperator, label.Text(), " is ", value, " but must be in [", least, ", ", most, "]");
}

// A word that is ever chosen must be among the logits. One that is only banned or read need not be.
enum class Use : std::uint8_t { kChosen, kOnlyNamed };

void CheckWords(const Setup& setup, const Label& label, const Phrase& words, Use use,
                std::int64_t most = kMaxCount) {
    if (std::ssize(words) > most)
        Fail(kOperator, label.Text(), " has ", words.size(), " words but there is room for ", most);
    const std::int64_t last = setup.vocabulary.LastWord();
    for (const std::int64_t word : words) {
        if (word < 0 || word > last)
            Fail(kOperator, label.Text(), " holds ", word, " but a word must be in [0, ", last, "]");
        if (use == Use::kChosen && setup.vocabulary.IndexOf(word) < 0)
            Fail(kOperator, label.Text(), " holds ", word, ", which is not in the shortlist");
    }
}

// Returns the total number of their words.
std::int64_t CheckPhrases(const Setup& setup, const Label& label, const std::vector<Phrase>& phrases) {
    std::int64_t words = 0;
    for (std::size_t i = 0; i < phrases.size(); ++i) {
        if (phrases[i].empty()) Fail(kOperator, label.At(i).Text(), " has 0 words but needs at least 1");
        CheckWords(setup, label.At(i), phrases[i], Use::kOnlyNamed);
        words += std::ssize(phrases[i]);
    }
    if (words > kMaxCount)
        Fail(kOperator, label.Text(), " has ", words, " words but the limit is ", kMaxCount);
    return words;
}

void CheckTerms(const Setup& setup, const Label& label, const std::vector<Term>& terms) {
    std::int64_t words = 0;
    std::int64_t phrases = 0;
    for (std::size_t i = 0; i < terms.size(); ++i) {
        if (terms[i].empty()) Fail(kOperator, label.At(i).Text(), " has 0 alternatives but needs at least 1");
        words += CheckPhrases(setup, label.At(i), terms[i]);
        // A term needs one alternative in the shortlist. With none, the message names a word of the first.
        if (std::ranges::none_of(terms[i], [&](const Phrase& one) { return setup.vocabulary.HasAll(one); }))
            CheckWords(setup, label.At(i).At(0), terms[i][0], Use::kChosen);
        phrases += std::ssize(terms[i]);
    }
    if (phrases > kMaxRequiredPhrases)
        Fail(kOperator, label.Text(), " has ", phrases, " alternatives in all but the limit is ",
             kMaxRequiredPhrases);
    constexpr int kMostRequiredWords = 1 << 22;  // so that a beam's progress, in terms.h, fits an int
    if (words > kMostRequiredWords)
        Fail(kOperator, label.Text(), " has ", words, " words but the limit is ", kMostRequiredWords);
}

void CheckSizes(const Setup& setup) {
    const BeamSearchOptions& options = setup.options;
    CheckRange({"the number of words"}, setup.words, 1, kMaxInt);
    CheckRange({"beams"}, options.beams, 1, std::min(kMaxCount, kMaxInt / setup.words));
    CheckRange({"the number of sentences"}, setup.sentences, 0, kMaxInt / options.beams);
    CheckRange({"nBest"}, options.nBest, 1, kMaxCount);
    CheckRange({"maxLength"}, options.maxLength, 1, kMaxCount);
    CheckRange({"minLength"}, options.minLength, 0, kMaxCount);
    CheckRange({"maxPromptLength"}, options.maxPromptLength, 0, kMaxCount);
    CheckRange({"noRepeatNgramSize"}, options.noRepeatNgramSize, 0, kMaxCount);
}

void CheckScoring(const BeamSearchOptions& options) {
    if (options.lengthPenalty < LengthPenalty::None || options.lengthPenalty > LengthPenalty::Gnmt)
        Fail(kOperator, "lengthPenalty is ", options.lengthPenalty, " but must be None, Power or Gnmt");
    if (options.stopRule < StopRule::Exact || options.stopRule > StopRule::ListFull)
        Fail(kOperator, "stopRule is ", options.stopRule, " but must be Exact, CurrentLength or ListFull");
    constexpr double kMaxDivisor = 1e30;
    const double divisor =
        LengthDivisor(options.lengthPenalty, options.lengthExponent, static_cast<double>(options.maxLength));
    if (!std::isfinite(options.lengthExponent) || divisor > kMaxDivisor || divisor < 1 / kMaxDivisor) {
        Fail(kOperator, "lengthExponent is ", options.lengthExponent,
             " but must be finite and keep the penalty ", "at length ", options.maxLength, " in [",
             1 / kMaxDivisor, ", ", kMaxDivisor, "]");
    }
    // An exponent of 0 asks for no penalty, which is what None gives.
    if (options.lengthPenalty == LengthPenalty::None && options.lengthExponent != 1 &&
        options.lengthExponent != 0) {
        Fail(kOperator, "lengthExponent is ", options.lengthExponent,
             ", which needs a lengthPenalty of Power or Gnmt");
    }
    beam::CheckTemperature(kOperator, "temperature", options.temperature, options.isLogProbs);
    core::CheckPositive(kOperator, "repetitionPenalty", options.repetitionPenalty);
    if (!std::isfinite(options.wordReward))
        Fail(kOperator, "wordReward is ", options.wordReward, " but must be finite");
    if (std::isnan(options.maxAddition) || options.maxAddition < 0)
        Fail(kOperator, "maxAddition is ", options.maxAddition, " but must be at least 0");
}

// Null is no bias.
void CheckBias(const Setup& setup, const XTensor* bias, bool mayHaveRows) {
    if (bias == nullptr) return;
    bias->CheckReadable(kOperator, "logitBias");
    core::CheckType(kOperator, "logitBias", bias->dataType, core::kFloatTypes);
    const Shape shared{setup.words};
    const Shape own{setup.sentences, setup.words};
    if (const Shape shape = bias->GetShape(); shape != shared && (shape != own || !mayHaveRows)) {
        Fail(kOperator, "logitBias has shape ", shape.ToString(), " but must have ", shared.ToString(),
             mayHaveRows ? " or " + own.ToString() : "");
    }
}

// `number` is the sentence's in a batch, whose lists have other names than a lone sentence's members.
void CheckParts(const Setup& setup, const BeamSearchSentence& sentence, std::optional<std::size_t> number) {
    const BeamSearchOptions& options = setup.options;
    const auto label = [&](const char* inBatch, const char* alone) {
        return number ? Label{inBatch}.At(*number) : Label{alone};
    };
    if (sentence.maxLength != -1)
        CheckRange(label("maxLengths", "maxLength"), sentence.maxLength, 0, options.maxLength);
    if (sentence.minLength != -1)
        CheckRange(label("minLengths", "minLength"), sentence.minLength, 0, kMaxCount);
    const std::int64_t room = MaxLengthOf(setup, sentence) - (options.forcedLastWord == kNoWord ? 0 : 1);
    CheckWords(setup, label("prefixes", "prefix"), sentence.prefix, Use::kChosen,
               std::max<std::int64_t>(room, 0));
    if (std::ssize(sentence.prompt) > options.maxPromptLength) {
        Fail(kOperator, label("prompts", "prompt").Text(), " has ", sentence.prompt.size(),
             " words but maxPromptLength is ", options.maxPromptLength);
    }
    CheckWords(setup, label("prompts", "prompt"), sentence.prompt, Use::kOnlyNamed);
    CheckTerms(setup, label("requiredPhrases", "requiredPhrases"), sentence.requiredPhrases);
    CheckWords(setup, label("bannedWords", "bannedWords"), sentence.bannedWords, Use::kOnlyNamed);
    CheckPhrases(setup, label("bannedSequences", "bannedSequences"), sentence.bannedSequences);
}

}  // namespace

Vocabulary::Vocabulary(std::int64_t size, const std::vector<std::int64_t>& shortlist, std::int64_t lastID)
    : lastWord_(shortlist.empty() ? size - 1 : lastID) {
    if (!shortlist.empty() && std::ssize(shortlist) != size)
        Fail(kOperator, "shortlist has ", shortlist.size(), " words but the logits have ", size);
    indices_.reserve(shortlist.size());
    for (const std::int64_t word : shortlist) {
        if (word < 0 || word > lastID)
            Fail(kOperator, "shortlist holds ", word, " but a word must be in [0, ", lastID, "]");
        indices_.emplace_back(static_cast<int>(word), static_cast<int>(indices_.size()));
    }
    if (!std::ranges::is_sorted(indices_)) std::ranges::sort(indices_);
    if (const auto twice = std::ranges::adjacent_find(indices_, {}, &Index::first); twice != indices_.end())
        Fail(kOperator, "shortlist holds ", twice->first, " twice");
}

Setup::Setup(std::int64_t mySentences, std::int64_t myWords, int myDevID, BeamSearchOptions myOptions,
             const InnerOptions& myInner)
    : sentences(mySentences),
      words(myWords),
      devID(std::max(myDevID, -1)),
      options(std::move(myOptions)),
      inner(myInner) {
    GDevs.CheckDevice(devID, kOperator);
    CheckSizes(*this);
    CheckScoring(options);
    vocabulary = Vocabulary(words, options.shortlist, inner.lastWordID);
    CheckWords(*this, {"endWords"}, options.endWords, Use::kChosen);
    CheckWords(*this, {"bannedWords"}, options.bannedWords, Use::kOnlyNamed);
    CheckPhrases(*this, {"bannedSequences"}, options.bannedSequences);
    CheckRange({"startWord"}, options.startWord, 0, inner.lastWordID);
    CheckRange({"padWord"}, options.padWord, 0, vocabulary.LastWord());
    CheckRange({"forcedLastWord"}, options.forcedLastWord, kNoWord, vocabulary.LastWord());
    if (options.forcedLastWord != kNoWord)
        CheckWords(*this, {"forcedLastWord"}, {options.forcedLastWord}, Use::kChosen);
    CheckBias(*this, options.logitBias, true);
    core::CheckType(kOperator, "indexType", options.indexType, core::kIndexTypes);
    CheckContext(*this, options.context);

    std::ranges::sort(options.bannedWords);
    std::ranges::sort(options.endWords);
    options.endWords.erase(std::unique(options.endWords.begin(), options.endWords.end()),
                           options.endWords.end());
}

std::vector<BeamSearchSentence> SentencesOf(const Setup& setup, const BeamSearchBatch& batch) {
    std::vector<BeamSearchSentence> sentences(setup.sentences);
    const auto distribute = [&](const char* name, const auto& list, auto member) {
        if (!list.empty() && list.size() != sentences.size())
            Fail(kOperator, name, " has ", list.size(), " entries but must have none or ", setup.sentences);
        for (std::size_t i = 0; i < list.size(); ++i) sentences[i].*member = list[i];
    };
    distribute("prefixes", batch.prefixes, &BeamSearchSentence::prefix);
    distribute("maxLengths", batch.maxLengths, &BeamSearchSentence::maxLength);
    distribute("prompts", batch.prompts, &BeamSearchSentence::prompt);
    distribute("minLengths", batch.minLengths, &BeamSearchSentence::minLength);
    distribute("requiredPhrases", batch.requiredPhrases, &BeamSearchSentence::requiredPhrases);
    distribute("bannedWords", batch.bannedWords, &BeamSearchSentence::bannedWords);
    distribute("bannedSequences", batch.bannedSequences, &BeamSearchSentence::bannedSequences);
    for (std::size_t i = 0; i < sentences.size(); ++i) CheckParts(setup, sentences[i], i);
    CheckBias(setup, batch.logitBias, true);
    return sentences;
}

void CheckSentence(const Setup& setup, const BeamSearchSentence& sentence) {
    CheckParts(setup, sentence, std::nullopt);
    CheckBias(setup, sentence.logitBias, false);
}

void CheckSlot(const Setup& setup, std::int64_t slot) {
    CheckRange({"the slot"}, slot, 0, setup.sentences - 1);
}

void CheckContext(const Setup& setup, const Context& context) {
    core::CheckContext(kOperator, context, "the search", setup.devID);
    if (context.dryRun != nullptr)
        Fail(kOperator, "the context is for a dry run, which a search cannot make");
}

void CheckIsNotCapturing(const Setup& setup, const char* call, const char* why) {
    if (setup.devID >= 0 && setup.options.context.stream.IsCapturing())
        Fail(kOperator, call, ' ', why, ", but the stream is capturing a graph");
}

}  // namespace kbest::search
