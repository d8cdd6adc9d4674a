#include "document/plan.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "settings/requests.h"
#include "unicode/characters.h"

namespace kbest::translate {
namespace {

// Models are trained on single sentences, and drop the rest of a long one with no sign. t5-small ends its
// German near 128 tokens, which an English source of this length stays below.
constexpr std::int64_t kMostSentenceTokens = 80;
// With fewer, a search has no room both for the beams that hold a term and for those that put it off.
constexpr std::int64_t kLeastBeamsForTerms = 4;

std::int64_t PositionsOf(const StackSpec& stack) {
    return stack.maxPositions > 0 ? stack.maxPositions : kMaxPositions;
}

// In NFC, and with one plain space for each run of white space.
std::string Tidied(std::string_view text) {
    std::string tidied;
    for (Span one; (one.begin = one.end) < text.size();) {
        if (!IsSpace(ReadForward(text, one.end))) {
            tidied += one.Of(text);
        } else if (!tidied.ends_with(' ')) {
            tidied += ' ';
        }
    }
    return Composed(tidied);
}

// A tokeniser may have more pieces than its model has rows.
bool IsSpelt(const Phrase& tokens, const Tokenizer::Side& side, const StackSpec& stack) {
    return std::ranges::none_of(
        tokens, [&](std::int64_t token) { return token == side.unknownToken || token >= stack.vocabulary; });
}

void CheckGlossary(const std::string& own, const std::string& call, const char* side) {
    if (own.empty() || call.empty() || own == call) return;
    throw InvalidArgument(
        MakeMessage("Translator: the ", side, " language is ", call, " but the glossary's is ", own));
}

}  // namespace

Plan::Plan(std::shared_ptr<const Engine> engine, const TextOptions& options)
    : engine_(std::move(engine)),
      text_(engine_->Text()),
      spec_(engine_->generator.GetModel().Spec()),
      direction_(text_.languages.Choose(options.sourceLanguage, options.targetLanguage, options.taskPrefix)),
      glossary_(options.glossary),
      splitsSentences_(options.splitsSentences),
      options_(options.search),
      settings_(MakeSettings(engine_->settings, options_)),
      termSettings_(settings_) {
    RefuseSentenceLists(options_);
    // With no request this only checks the settings, which a text with no sentence would never do.
    std::ignore = InOwnName([&] { return engine_->generator.Generate({}, settings_); });
    CheckGlossary(glossary_.Languages().source, direction_.source, "source");
    CheckGlossary(glossary_.Languages().target, direction_.target, "target");
    options_.interrupt = {};  // which lasts only as long as the call
    termSettings_.sampling.reset();
    termSettings_.beams = std::max({settings_.beams, settings_.nBest, kLeastBeamsForTerms});

    // A translation may well be half as long again as its source.
    const std::int64_t frame = std::ssize(EncodeSource(""));
    const std::int64_t room = std::min(kMostSentenceTokens, PositionsOf(spec_.decoder) * 2 / 3);
    mostSourceTokens_ = std::min(frame + room, PositionsOf(spec_.encoder));
    if (mostSourceTokens_ <= frame) {
        throw InvalidArgument(MakeMessage("Translator: the task and the special tokens take ", frame,
                                          " tokens but the model has positions for ",
                                          PositionsOf(spec_.encoder)));
    }
}

Phrase Plan::EncodeSource(std::string_view text) const {
    return direction_.Frame(text_.tokenizer, Tidied(text));
}

Phrase Plan::EncodeTarget(std::string_view text) const { return text_.tokenizer.target.encode(Tidied(text)); }

bool Plan::IsKnown(const Phrase& source) const {
    return IsSpelt(source, text_.tokenizer.source, spec_.encoder);
}

bool Plan::IsKnownTarget(const Phrase& target) const {
    return IsSpelt(target, text_.tokenizer.target, spec_.decoder);
}

bool Plan::SpellsSource(std::string_view text) const {
    return IsKnown(text_.tokenizer.source.encode(Tidied(text)));
}

bool Plan::SpellsTarget(std::string_view text) const { return IsKnownTarget(EncodeTarget(text)); }

Request Plan::MakeRequest(const Phrase& source, const Phrase& prefix, std::uint64_t number) const {
    Request request = std::move(MakeRequests(engine_->settings, spec_, {source}, options_)[0]);
    request.prompt = direction_.decoderStart;
    if (!direction_.targetTag.empty()) request.prefix = direction_.targetTag;
    std::ranges::copy(prefix, std::back_inserter(request.prefix));
    // Many a folder has a maximum length that was only ever a default, and would cut a long sentence.
    if (!HasOwnMaxLength())
        request.maxLength = std::max(request.maxLength, 2 * std::ssize(source) + std::ssize(prefix) + 16);
    request.maxLength = std::min(request.maxLength, PositionsOf(spec_.decoder));
    if (request.seed) *request.seed += number;
    return request;
}

Job Plan::Submit(Request request, const Generator::Interrupt& interrupt) const {
    const SearchSettings& settings = request.requiredPhrases.empty() ? settings_ : termSettings_;
    return InOwnName([&] { return engine_->generator.Submit(std::move(request), settings, interrupt); });
}

bool Plan::IsCut(const Hypothesis& hypothesis, std::int64_t maxLength) const {
    return !hypothesis.hasEndWord ||
           (settings_.forcedLastWord >= 0 && std::ssize(hypothesis.words) >= maxLength);
}

}  // namespace kbest::translate
