#include "tokenizer/tag.h"

#include <tuple>

#include "unicode/scanning.h"

namespace kbest::translate {

std::optional<Tag> Tag::Parse(std::string_view text) {
    // This rules out nearly all of a vocabulary at once.
    if (text.find_first_of("<_") == std::string_view::npos) return std::nullopt;

    static const Pattern code("[a-z]{2,3}(?:[-_][A-Za-z0-9]{2,8}){0,3}");
    using Bracketed = std::tuple<Form, std::string_view, std::string_view>;
    for (const auto& [form, open, close] :
         {Bracketed{Form::Marian, ">>", "<<"}, {Form::Madlad, "<2", ">"}, {Form::M2M100, "__", "__"}}) {
        if (text.size() <= open.size() + close.size() || !text.starts_with(open) || !text.ends_with(close))
            continue;
        const std::string_view inner = Span{open.size(), text.size() - close.size()}.Of(text);
        if (code.Matches(inner)) return Tag{form, inner};
    }
    static const Pattern nllb("[a-z]{3}_[A-Z][a-z]{3}");
    static const Pattern mbart("[a-z]{2}_[A-Z]{2}");
    if (nllb.Matches(text)) return Tag{Form::Nllb, text};
    if (mbart.Matches(text)) return Tag{Form::MBart, text};
    return std::nullopt;
}

}  // namespace kbest::translate
