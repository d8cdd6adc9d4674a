// What a Translator holds, and shares with its copies and its jobs on text.
#pragma once

#include <kbest/error.h>
#include <kbest/generator.h>
#include <kbest/tokenizer.h>

#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "settings/folder_settings.h"
#include "tokenizer/languages.h"

namespace kbest::translate {

struct TextModel {
    Tokenizer tokenizer;
    Languages languages;
    std::vector<std::string> standInNames;  // those that the vocabulary can spell
};

struct Engine {
    // Throws `textError` if there is none.
    const TextModel& Text() const {
        if (!text) std::rethrow_exception(textError);
        return *text;
    }

    FolderSettings settings;
    Generator generator;
    // A folder whose tokeniser is missing or unknown still translates tokens.
    std::optional<TextModel> text = {};
    std::exception_ptr textError = {};
};

// Returns work(). The user has called a Translator, so that is what the Generator's refusals must name.
template <class Work>
auto InOwnName(const Work& work) {
    try {
        return work();
    } catch (const InvalidArgument& error) {
        constexpr std::string_view kName = "Generator: ";
        const std::string_view message = error.what();
        if (!message.starts_with(kName)) throw;
        throw InvalidArgument(MakeMessage("Translator: ", message.substr(kName.size())));
    }
}

}  // namespace kbest::translate
