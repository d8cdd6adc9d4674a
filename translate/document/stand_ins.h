// What a model cannot spell travels in a stand-in: a short name, such as X1, that the model copies.
#pragma once

#include <kbest/tokenizer.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "unicode/markup.h"

namespace kbest::translate {

// The names that a tokeniser can spell on both sides, best first. None begins another.
std::vector<std::string> SpellableNames(const Tokenizer& tokenizer);

// A part of a line that the model is not to see.
struct Hidden {
    Span span;
    std::string text;                // what the translation has in its place
    const Markup* markup = nullptr;  // if that is what it is
};

struct StandIn {
    struct Tag {
        bool closes;
        std::string name;
        bool operator==(const Tag&) const = default;
    };

    std::string name;
    std::string text;
    std::vector<Tag> tags;  // those in the text that open or close
    // Whether the text touches the word on that side, from which the name is set apart.
    bool joinsLeft = false;
    bool joinsRight = false;
};

// A sentence as the model is to see it.
struct Wording {
    // `hidden` is in order, and parts with only spaces between them share a stand-in. Nothing if there are
    // too few names.
    static std::optional<Wording> Make(std::string_view line, Span sentence,
                                       const std::vector<Hidden>& hidden,
                                       const std::vector<std::string_view>& names);

    // Words of the translation as the model would write them, with each stand-in's name for its text.
    std::string Disguise(std::string words) const;
    // The stand-ins whose names a translation lacks.
    std::vector<const StandIn*> MissingFrom(std::string_view translation) const;
    // Puts each text in place of its name, once, and at the end if the name is missing. Tags that the
    // translation would not nest as the source does get the source's order back.
    std::string Restore(std::string translation) const;

    std::string text;
    std::vector<StandIn> standIns;
};

}  // namespace kbest::translate
