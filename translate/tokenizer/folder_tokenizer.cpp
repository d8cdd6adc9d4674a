// Each kind follows the class of that name in Transformers, whose ids are seldom SentencePiece's own.
#include "tokenizer/folder_tokenizer.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "tokenizer/encoders.h"
#include "tokenizer/language_codes.h"
#include "tokenizer/tag.h"
#include "tokenizer/tokenizer_json.h"
#include "unicode/characters.h"

namespace kbest::translate {
namespace {

namespace fs = std::filesystem;
using Type = Piece::Type;

// Where a source has the tag of its language.
enum class TagPlace { None, First, Last };

// Marks the special tokens that a file lists among the plain pieces. Other families have plain pieces that
// look like a tag, so only tags of the family's own form count.
void MarkSpecialTokens(Vocabulary& vocabulary, Tag::Form form) {
    for (Piece& piece : vocabulary.pieces) {
        const std::optional<Tag> tag = Tag::Parse(piece.text);
        if (piece.text == "<unk>") {
            piece.type = Type::Unknown;
        } else if (piece.text == "</s>" || piece.text == "<pad>" || (tag && tag->form == form) ||
                   (piece.text == "<s>" && form != Tag::Form::Madlad)) {
            piece.type = Type::Control;
        }
    }
}

void AppendSpecial(Vocabulary& vocabulary, std::string text) {
    vocabulary.pieces.push_back({.text = std::move(text), .type = Type::Control});
}

// Adds all but the encoders. `vocabulary` is the source's.
Tokenizer Complete(Tokenizer tokenizer, const Vocabulary& vocabulary, Vocabulary target, TagPlace place,
                   const std::string& file) {
    for (std::int64_t id = 0; id < std::ssize(vocabulary.pieces); ++id) {
        const Piece& piece = vocabulary.pieces[id];
        if (piece.type == Type::Control && Tag::Parse(piece.text)) tokenizer.tags[piece.text] = {id};
    }
    const std::int64_t end = vocabulary.IdOf("</s>");
    if (end < 0) FailToRead(file, "its vocabulary has no </s>");
    tokenizer.after = {end};
    if (place != TagPlace::None) {
        if (tokenizer.tags.empty()) FailToRead(file, "its vocabulary has no tags for languages");
        (place == TagPlace::First ? tokenizer.before : tokenizer.after)
            .push_back(tokenizer.tags.begin()->second[0]);
    }
    tokenizer.decode = [own = std::move(target)](const Phrase& tokens) { return own.Decode(tokens); };
    return tokenizer;
}

Tokenizer::Side OpenSentencePiece(const fs::path& path, const Vocabulary& vocabulary) {
    return MakeSentencePieceEncoder(PieceModel::Read(path), vocabulary, path.string());
}

Tokenizer OpenMarian(const fs::path& folder, const JsonObject& settings) {
    const auto read = [&](const char* name, bool hasAddedTokens) {
        Vocabulary vocabulary = ReadVocabularyJson(folder / name);
        if (hasAddedTokens) AddConfiguredTokens(settings, vocabulary);
        MarkSpecialTokens(vocabulary, Tag::Form::Marian);
        return vocabulary;
    };
    const Vocabulary source = read("vocab.json", true);
    const Vocabulary target =
        settings.Flag("separate_vocabs") == true ? read("target_vocab.json", false) : source;
    return Complete({.source = OpenSentencePiece(folder / "source.spm", source),
                     .target = OpenSentencePiece(folder / "target.spm", target)},
                    source, target, TagPlace::None, folder / "vocab.json");
}

Tokenizer OpenM2M100(const fs::path& folder, const JsonObject& settings) {
    Vocabulary vocabulary = ReadVocabularyJson(folder / "vocab.json");
    const bool isWmt21 = settings.Text("language_codes") == "wmt21";
    for (const std::string_view code : Split(isWmt21 ? kWmt21Codes : kM2M100Codes, " "))
        AppendSpecial(vocabulary, MakeMessage("__", code, "__"));
    AddConfiguredTokens(settings, vocabulary);
    MarkSpecialTokens(vocabulary, Tag::Form::M2M100);
    const Tokenizer::Side side = OpenSentencePiece(folder / "sentencepiece.bpe.model", vocabulary);
    return Complete({.source = side, .target = side}, vocabulary, vocabulary, TagPlace::First,
                    folder / "vocab.json");
}

// A kind that Transformers runs on the `tokenizers` library.
struct WordKind {
    const char* modelFile;
    WordForm form;
    Tag::Form tagForm;
    TagPlace place;
    std::array<std::string_view, 2> codes = {};
};

constexpr const char* kFairseqFile = "sentencepiece.bpe.model";
constexpr WordKind kT5{"spiece.model", {}, Tag::Form::Madlad, TagPlace::None};
constexpr WordKind kMBart{kFairseqFile, {}, Tag::Form::MBart, TagPlace::Last, {kMBartCodes}};
constexpr WordKind kMBart50{kFairseqFile,
                            {.spaces = Spaces::Trimmed},
                            Tag::Form::MBart,
                            TagPlace::First,
                            {kMBartCodes, kMBart50Codes}};
constexpr WordKind kNllb{
    kFairseqFile, {.isBpe = true, .spaces = Spaces::Kept}, Tag::Form::Nllb, TagPlace::First, {kNllbCodes}};

// Gives a SentencePiece model's pieces the ids that tokenizer.json would.
PieceFile Convert(PieceModel model, const WordKind& kind, const JsonObject& settings) {
    PieceFile converted{.vocabulary = {std::move(model.pieces)}, .table = std::move(model.table)};
    std::vector<Piece>& pieces = converted.vocabulary.pieces;
    for (Piece& piece : pieces) {
        if (piece.type != Type::Control && (piece.type != Type::UserDefined || !kind.form.isBpe))
            piece.type = Type::Normal;
    }
    if (kind.place == TagPlace::None) {
        for (std::int64_t i = settings.Integer("extra_ids", {0, 1 << 16}).value_or(100); i-- > 0;)
            AppendSpecial(converted.vocabulary, MakeMessage("<extra_id_", i, '>'));
    } else {
        // fairseq has four special tokens where SentencePiece has three.
        pieces.erase(pieces.begin(), pieces.begin() + std::min<std::ptrdiff_t>(3, std::ssize(pieces)));
        pieces.insert(pieces.begin(), {{"<s>"}, {"<pad>"}, {"</s>"}, {"<unk>"}});
        for (const std::string_view codes : kind.codes) {
            if (codes.empty()) continue;
            for (const std::string_view code : Split(codes, " "))
                AppendSpecial(converted.vocabulary, std::string(code));
        }
        AppendSpecial(converted.vocabulary, "<mask>");
    }
    AddConfiguredTokens(settings, converted.vocabulary);
    return converted;
}

Tokenizer OpenWordKind(const fs::path& folder, const JsonObject& settings, WordKind kind) {
    const bool hasJson = IsPresent(folder / "tokenizer.json");
    const fs::path path = folder / (hasJson ? "tokenizer.json" : kind.modelFile);
    if (!IsPresent(path))
        FailToRead(folder.string(), "text needs a tokeniser, but it has no tokenizer.json or ",
                   kind.modelFile);
    auto [vocabulary, table] =
        hasJson ? ReadTokenizerJson(path, kind.form.isBpe) : Convert(PieceModel::Read(path), kind, settings);

    // MADLAD's tags are plain pieces, so its texts begin with the piece for a space, and then the tag.
    const bool areTagsPlain = std::ranges::any_of(vocabulary.pieces, [](const Piece& piece) {
        return piece.type == Type::Normal && piece.text.starts_with("<2") && Tag::Parse(piece.text);
    });
    MarkSpecialTokens(vocabulary, kind.tagForm);
    if (kind.tagForm == Tag::Form::Nllb && settings.Flag("legacy_behaviour") == true)
        kind.place = TagPlace::Last;
    const Tokenizer::Side side = MakeWordEncoder(vocabulary, table, kind.form, path.string());
    Tokenizer tokenizer =
        Complete({.source = side, .target = side}, vocabulary, vocabulary, kind.place, path.string());
    if (const std::int64_t space = vocabulary.IdOf(kSpaceMark); areTagsPlain && space >= 0) {
        for (auto& [name, tokens] : tokenizer.tags) tokens.insert(tokens.begin(), space);
    }
    return tokenizer;
}

// The name of the class, without "Tokenizer" and what follows it.
std::string KindOf(const fs::path& folder, const JsonObject& config, const JsonObject& settings) {
    for (const JsonObject* fields : {&settings, &config}) {
        if (const std::optional<std::string> name = fields->Text("tokenizer_class"))
            return name->substr(0, name->find("Tokenizer", 1));
    }
    std::string family = config.Text("model_type").value_or("");
    if (family == "marian") return "Marian";
    if (family == "m2m_100") return IsPresent(folder / "vocab.json") ? "M2M100" : "Nllb";
    if (family == "mbart") return "MBart";
    return family == "t5" || family == "mt5" ? "T5" : family;
}

}  // namespace

JsonObject ReadTokenizerConfig(const fs::path& folder) {
    const fs::path path = folder / "tokenizer_config.json";
    return IsPresent(path) ? JsonObject::Read(path) : JsonObject("{}", path.string());
}

Tokenizer OpenTokenizer(const fs::path& folder, const JsonObject& config, const JsonObject& settings) {
    const std::string kind = KindOf(folder, config, settings);
    if (kind == "Marian") return OpenMarian(folder, settings);
    if (kind == "M2M100") return OpenM2M100(folder, settings);
    if (kind == "T5" || kind == "MT5") return OpenWordKind(folder, settings, kT5);
    if (kind == "MBart") return OpenWordKind(folder, settings, kMBart);
    if (kind == "MBart50") return OpenWordKind(folder, settings, kMBart50);
    if (kind == "Nllb") return OpenWordKind(folder, settings, kNllb);
    throw InvalidArgument(MakeMessage("Translator: the tokeniser of ", folder.string(), " is of the kind ",
                                      Quote(kind),
                                      ", but kbest reads only Marian's, T5's, NLLB's, M2M100's and mBART's. "
                                      "Pass the model's own as the option tokenizer"));
}

}  // namespace kbest::translate
