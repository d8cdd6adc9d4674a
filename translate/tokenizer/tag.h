// The special tokens by which multilingual models are told a language.
#pragma once

#include <optional>
#include <string_view>

namespace kbest::translate {

struct Tag {
    enum class Form {
        Marian,  // >>deu<<
        Madlad,  // <2de>
        M2M100,  // __de__
        Nllb,    // deu_Latn
        MBart,   // de_DE
    };

    // Nothing for a text of none of these forms.
    static std::optional<Tag> Parse(std::string_view text);

    // Such a tag begins the source, but names the target's language. With the other forms, each side has the
    // tag of its own language.
    bool IsRequest() const { return form == Form::Marian || form == Form::Madlad; }

    Form form;
    std::string_view code;  // a part of the text
};

}  // namespace kbest::translate
