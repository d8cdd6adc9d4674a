#include "tokenizer/tokenizer_json.h"

#include <charconv>
#include <utility>

namespace kbest::translate {
namespace {

// A vocabulary of 256,000 pieces, with BPE's merges, is far beyond the usual limits.
constexpr JsonLimits kLimits{.bytes = std::int64_t{64} << 20, .values = std::int64_t{1} << 23};
constexpr Range kIds{0, kMaxTokenId};

std::string DecodeBase64(const JsonObject& fields, const std::string& name) {
    constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::string bytes;
    std::size_t bits = 0;
    int count = 0;
    for (const char letter : fields.Text(name).value_or("")) {
        if (letter == '=') break;
        const std::size_t digit = kDigits.find(letter);
        if (digit == std::string_view::npos) fields.Fail(name, "in Base64");
        bits = bits << 6 | digit;
        if ((count += 6) >= 8) bytes += static_cast<char>(bits >> (count -= 8));
    }
    return bytes;
}

std::string ReadTable(const JsonObject& file) {
    if (!file.Has("normalizer")) return {};
    const JsonObject normalizer = file.Object("normalizer");
    for (const JsonObject& step :
         normalizer.Has("normalizers") ? normalizer.Objects("normalizers") : std::vector{normalizer}) {
        if (step.Text("type") == "Precompiled") return DecodeBase64(step, "precompiled_charsmap");
    }
    return {};
}

Vocabulary ReadIds(const JsonObject& ids) {
    Vocabulary vocabulary;
    for (auto& [text, id] : ids.IntegerFields(kIds)) vocabulary.Set(id, {.text = std::move(text)});
    return vocabulary;
}

void AddToken(const JsonObject& token, std::int64_t id, Vocabulary& vocabulary) {
    const std::string text = token.Text("content").value_or("");
    if (text.empty()) token.Fail("content", "a token's text");
    const bool isSpecial = token.Flag("special").value_or(false);
    vocabulary.Set(id, {.text = text, .type = isSpecial ? Piece::Type::Control : Piece::Type::UserDefined});
}

}  // namespace

PieceFile ReadTokenizerJson(const std::filesystem::path& path, bool isBpe) {
    const JsonObject file = JsonObject::Read(path, kLimits);
    const JsonObject model = file.Object("model");
    const std::string type = isBpe ? "BPE" : "Unigram";
    if (model.Text("type").value_or(type) != type) model.Refuse("type", "this family's tokeniser is " + type);

    PieceFile read{.vocabulary = {}, .table = ReadTable(file)};
    if (isBpe) {
        read.vocabulary = ReadIds(model.Object("vocab"));
    } else {
        for (auto& [text, score] : model.ScoredTexts("vocab"))
            read.vocabulary.pieces.push_back({.text = std::move(text), .score = score});
    }
    for (const JsonObject& token : file.Objects("added_tokens")) {
        if (!token.Has("id")) token.Fail("id", "a token's id");
        AddToken(token, *token.Integer("id", kIds), read.vocabulary);
    }
    return read;
}

Vocabulary ReadVocabularyJson(const std::filesystem::path& path) {
    return ReadIds(JsonObject::Read(path, kLimits));
}

void AddConfiguredTokens(const JsonObject& settings, Vocabulary& vocabulary) {
    if (!settings.Has("added_tokens_decoder")) return;
    const JsonObject tokens = settings.Object("added_tokens_decoder");
    for (const std::string& name : tokens.Names()) {
        std::int64_t id = -1;
        std::from_chars(name.data(), name.data() + name.size(), id);
        if (id < 0 || id > kMaxTokenId) tokens.Fail(name, "under an id in [0, ", kMaxTokenId, "]");
        AddToken(tokens.Object(name), id, vocabulary);
    }
}

}  // namespace kbest::translate
