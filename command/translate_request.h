// `kbest translate`.
#pragma once

#include <kbest/translator.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "command.h"

namespace kbest::command {

struct TranslateRequest {
    std::string model;
    std::vector<std::filesystem::path> inputs;  // "-" is standard input, and so is none
    std::optional<std::filesystem::path> glossary;
    TranslatorOptions loading;
    TextOptions options;
    bool writesJson = false;
};

// Returns whether every line was translated. Warnings go to `console.err`, with their files and lines.
bool RunTranslate(TranslateRequest request, const Console& console, const FindModel& findModel);

}  // namespace kbest::command
