// Turns a line into the sentences that the model is to translate.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "document/plan.h"
#include "document/stand_ins.h"

namespace kbest::translate {

struct Draft {
    Wording wording;
    Phrase source;
    std::vector<const GlossaryEntry*> terms;  // that the translation must hold, beside those in stand-ins
};

struct LinePart {
    Span span;
    std::optional<Draft> draft = {};
    // With no draft, the model could read no word of it, and this takes its place.
    std::string text = {};
    bool hasUnspeltWords = false;
};

// Why the bytes cannot be taken as a line, as in "is not UTF-8 text". Nothing if they can.
std::optional<std::string> ProblemOf(std::string_view line);

// They are in order. The rest of the line is to be copied.
std::vector<LinePart> PartsOf(const Plan& plan, const MarkedLine& line);

}  // namespace kbest::translate
