#include "unicode/scanning.h"

#include <unicode/brkiter.h>
#include <unicode/regex.h>
#include <unicode/utext.h>

#include <array>
#include <memory>

namespace kbest::translate {
namespace {

// Lets ICU read the text where it lies, and count in its bytes.
icu::LocalUTextPointer Open(std::string_view text) {
    UErrorCode status = U_ZERO_ERROR;
    icu::LocalUTextPointer opened(utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
    CheckIcu(status);
    return opened;
}

const icu::BreakIterator* MakeIterator(icu::BreakIterator* (*create)(const icu::Locale&, UErrorCode&)) {
    UErrorCode status = U_ZERO_ERROR;
    const icu::BreakIterator* iterator = create(icu::Locale::getRoot(), status);
    CheckIcu(status);
    return iterator;
}

}  // namespace

std::vector<Span> UnitsOf(std::string_view text, Unit unit) {
    // Making an iterator takes far longer than copying one.
    static const std::array originals = {MakeIterator(icu::BreakIterator::createCharacterInstance),
                                         MakeIterator(icu::BreakIterator::createWordInstance),
                                         MakeIterator(icu::BreakIterator::createSentenceInstance)};
    const std::unique_ptr<icu::BreakIterator> iterator(originals[static_cast<std::size_t>(unit)]->clone());
    UErrorCode status = iterator ? U_ZERO_ERROR : U_MEMORY_ALLOCATION_ERROR;
    if (iterator) iterator->setText(Open(text).getAlias(), status);
    CheckIcu(status);

    std::vector<Span> units;
    for (int end = 0; (end = iterator->next()) != icu::BreakIterator::DONE;)
        units.push_back({units.empty() ? 0 : units.back().end, static_cast<std::size_t>(end)});
    return units;
}

struct Pattern::Compiled {
    std::unique_ptr<icu::RegexMatcher> MatcherOn(std::string_view text) const {
        UErrorCode status = U_ZERO_ERROR;
        std::unique_ptr<icu::RegexMatcher> matcher(pattern->matcher(status));
        CheckIcu(status);
        matcher->reset(Open(text).getAlias());
        return matcher;
    }

    std::unique_ptr<icu::RegexPattern> pattern;
};

Pattern::Pattern(std::string_view expression) {
    UErrorCode status = U_ZERO_ERROR;
    auto compiled = std::make_unique<Compiled>();
    compiled->pattern.reset(icu::RegexPattern::compile(icu::UnicodeString::fromUTF8(expression), 0, status));
    CheckIcu(status);
    compiled_ = compiled.release();
}

std::vector<Span> Pattern::FindAll(std::string_view text) const {
    const auto matcher = compiled_->MatcherOn(text);
    std::vector<Span> matches;
    UErrorCode status = U_ZERO_ERROR;
    while (matcher->find(status)) {
        matches.push_back({static_cast<std::size_t>(matcher->start64(status)),
                           static_cast<std::size_t>(matcher->end64(status))});
    }
    CheckIcu(status);
    return matches;
}

std::vector<Span> Pattern::FindAll(std::string_view text,
                                   bool (*mayBegin)(std::string_view, std::size_t)) const {
    std::unique_ptr<icu::RegexMatcher> matcher;  // which most texts never need
    std::vector<Span> matches;
    UErrorCode status = U_ZERO_ERROR;
    for (std::size_t at = 0, next = 1; at < text.size(); at = next++) {
        if (!mayBegin(text, at)) continue;
        if (!matcher) matcher = compiled_->MatcherOn(text);
        if (!matcher->lookingAt(static_cast<std::int64_t>(at), status)) continue;
        next = static_cast<std::size_t>(matcher->end64(status));
        matches.push_back({at, next});
    }
    CheckIcu(status);
    return matches;
}

std::size_t Pattern::LengthAtStart(std::string_view text) const {
    const auto matcher = compiled_->MatcherOn(text);
    UErrorCode status = U_ZERO_ERROR;
    const std::int64_t length = matcher->lookingAt(status) ? matcher->end64(status) : 0;
    CheckIcu(status);
    return static_cast<std::size_t>(length);
}

}  // namespace kbest::translate
