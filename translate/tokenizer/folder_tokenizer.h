// Opens the tokeniser in a model's folder.
#pragma once

#include <kbest/tokenizer.h>

#include <filesystem>

#include "folder/json.h"

namespace kbest::translate {

// The folder's tokenizer_config.json, or an empty object.
JsonObject ReadTokenizerConfig(const std::filesystem::path& folder);

// `config` is the model's, and `settings` the tokeniser's. Throws IOError for a file that is missing or
// damaged, and InvalidArgument for a kind of tokeniser that kbest lacks.
Tokenizer OpenTokenizer(const std::filesystem::path& folder, const JsonObject& config,
                        const JsonObject& settings);

}  // namespace kbest::translate
