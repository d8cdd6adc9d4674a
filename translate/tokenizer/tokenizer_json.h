// The JSON files that hold a vocabulary.
#pragma once

#include <filesystem>
#include <string>

#include "folder/json.h"
#include "tokenizer/vocabulary.h"

namespace kbest::translate {

struct PieceFile {
    Vocabulary vocabulary;
    std::string table;  // for normalisation; may be empty
};

// Takes only the pieces and the table, as Transformers does. The family decides the rest.
PieceFile ReadTokenizerJson(const std::filesystem::path& path, bool isBpe);

// An object that maps each piece to its id.
Vocabulary ReadVocabularyJson(const std::filesystem::path& path);

// Adds the tokens that tokenizer_config.json lists.
void AddConfiguredTokens(const JsonObject& settings, Vocabulary& vocabulary);

}  // namespace kbest::translate
