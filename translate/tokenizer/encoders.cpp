#include "tokenizer/encoders.h"

#include <sentencepiece_processor.h>

#include <algorithm>
#include <memory>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "folder/file.h"
#include "tokenizer/normalisation_table.h"
#include "unicode/characters.h"

namespace kbest::translate {
namespace {

using Processor = sentencepiece::SentencePieceProcessor;
using Encode = std::function<Phrase(std::string_view)>;
using Ids = std::unordered_map<std::string, std::int64_t>;

std::shared_ptr<const Processor> LoadProcessor(const PieceModel& model, const std::string& file) {
    // The library would stop at the zero byte of such a piece, and its trie would then be wrong.
    if (!std::ranges::all_of(model.pieces, IsText, &Piece::text))
        FailToRead(file, "a piece is not UTF-8 text");
    auto processor = std::make_shared<Processor>();
    const auto status = processor->LoadFromSerializedProto(model.Serialise());
    if (!status.ok()) FailToRead(file, "SentencePiece refuses it: ", AsUtf8(status.message()));
    return processor;
}

template <class Token>
std::vector<Token> Segment(const Processor& processor, std::string_view text) {
    std::vector<Token> tokens;
    const auto status = processor.Encode(text, &tokens);
    if (!status.ok()) throw Error(MakeMessage("Translator: SentencePiece failed: ", status.message()));
    return tokens;
}

std::int64_t UnknownOf(const Vocabulary& vocabulary, const std::string& file) {
    const auto found = std::ranges::find(vocabulary.pieces, Piece::Type::Unknown, &Piece::type);
    if (found == vocabulary.pieces.end()) FailToRead(file, "its vocabulary has no <unk>");
    return found - vocabulary.pieces.begin();
}

Ids IdsOf(const Vocabulary& vocabulary, Piece::Type type) {
    Ids ids;
    for (std::int64_t id = 0; id < std::ssize(vocabulary.pieces); ++id) {
        if (vocabulary.pieces[id].type == type) ids[vocabulary.pieces[id].text] = id;
    }
    return ids;
}

// Cuts out the tokens that were added to the vocabulary, the longest first, and encodes what lies between.
Encode AroundAddedTokens(const Vocabulary& vocabulary, Encode encode) {
    Ids added = IdsOf(vocabulary, Piece::Type::UserDefined);
    if (added.empty()) return encode;
    std::set<std::size_t, std::greater<>> lengths;
    for (const auto& [text, id] : added) lengths.insert(text.size());
    return [added = std::move(added), lengths, encode = std::move(encode)](std::string_view text) {
        Phrase tokens;
        Span plain;
        const auto encodePlain = [&] {
            std::ranges::copy(encode(plain.Of(text)), std::back_inserter(tokens));
        };
        while (plain.end < text.size()) {
            const auto find = [&](std::size_t length) {
                return added.find(std::string(text.substr(plain.end, length)));
            };
            const auto length =
                std::ranges::find_if(lengths, [&](std::size_t one) { return find(one) != added.end(); });
            if (length == lengths.end()) {
                ++plain.end;
                continue;
            }
            const auto& [found, id] = *find(*length);
            encodePlain();
            tokens.push_back(id);
            plain.begin = plain.end += found.size();
        }
        encodePlain();
        return tokens;
    };
}

// Each word begins with the mark of a space.
std::vector<std::string> WordsOf(std::string_view text, Spaces spaces, bool joinsSpaces) {
    if (spaces == Spaces::Trimmed) {
        for (std::size_t end = text.size(); IsSpace(ReadBackward(text, end));) text = text.substr(0, end);
    }
    std::vector<std::string> words;
    bool startsWord = true;
    for (Span one; (one.begin = one.end) < text.size();) {
        const char32_t character = ReadForward(text, one.end);
        if (spaces == Spaces::SplitAtAny && IsSpace(character)) {
            startsWord = true;
            continue;
        }
        if (character == ' ' && joinsSpaces && CharacterBefore(text, one.begin) == ' ') continue;
        const bool isMark = character == ' ' || one.Of(text) == kSpaceMark;
        if (std::exchange(startsWord, false) || isMark) words.emplace_back(kSpaceMark);
        if (!isMark) words.back() += one.Of(text);
    }
    return words;
}

class WordEncoder {
public:
    WordEncoder(const Vocabulary& vocabulary, std::string_view table, WordForm form, const std::string& file)
        : table_(table, file),
          form_(form),
          joinsSpaces_(form.spaces != Spaces::Kept || !table.empty()),
          ids_{UnknownOf(vocabulary, file)} {
        std::vector<Piece> pieces = {{.text = "<unk>", .type = Piece::Type::Unknown}};
        // Of two pieces with one text, the later counts.
        std::unordered_set<std::string_view> seen = {"", "<unk>"};
        for (std::int64_t id = std::ssize(vocabulary.pieces); id-- > 0;) {
            const Piece& piece = vocabulary.pieces[id];
            if (piece.type != Piece::Type::Normal || !IsText(piece.text) || !seen.insert(piece.text).second)
                continue;
            // BPE's pieces are numbered in the order of their merges.
            pieces.push_back(
                {.text = piece.text, .score = form.isBpe ? static_cast<float>(-id) : piece.score});
            ids_.push_back(id);
        }
        processor_ = LoadProcessor(PieceModel::Plain(std::move(pieces), form.isBpe), file);
    }

    Phrase operator()(std::string_view text) const {
        Phrase tokens;
        for (const std::string& word : WordsOf(table_.Apply(text), form_.spaces, joinsSpaces_)) {
            std::vector<int> pieces = Segment<int>(*processor_, word);
            if (!form_.isBpe) BreakTies(pieces);
            for (const int piece : pieces) tokens.push_back(ids_[piece]);
        }
        return tokens;
    }

private:
    // "00" "0" scores exactly as "0" "00" does. SentencePiece lets rounding choose between them, while the
    // `tokenizers` library always puts the longer piece last.
    void BreakTies(std::vector<int>& pieces) const {
        for (std::size_t end = 1; end < pieces.size(); ++end) {
            for (std::size_t i = end; i > 0; --i) {
                const std::string& first = processor_->IdToPiece(pieces[i - 1]);
                const std::string& second = processor_->IdToPiece(pieces[i]);
                if (first.size() <= second.size() || first[0] != second[0] ||
                    first + second != second + first)
                    break;
                std::swap(pieces[i - 1], pieces[i]);
            }
        }
    }

    NormalisationTable table_;
    WordForm form_;
    bool joinsSpaces_;
    Phrase ids_;  // for each of the processor's pieces
    std::shared_ptr<const Processor> processor_;
};

}  // namespace

Tokenizer::Side MakeSentencePieceEncoder(const PieceModel& model, const Vocabulary& vocabulary,
                                         const std::string& file) {
    const NormalisationTable checked(model.table, file);
    const std::int64_t unknown = UnknownOf(vocabulary, file);
    Encode encode = [processor = LoadProcessor(model, file), ids = IdsOf(vocabulary, Piece::Type::Normal),
                     unknown](std::string_view text) {
        Phrase tokens;
        for (const std::string& piece : Segment<std::string>(*processor, text)) {
            const auto found = ids.find(piece);
            tokens.push_back(found == ids.end() ? unknown : found->second);
        }
        return tokens;
    };
    return {AroundAddedTokens(vocabulary, std::move(encode)), unknown};
}

Tokenizer::Side MakeWordEncoder(const Vocabulary& vocabulary, std::string_view table, WordForm form,
                                const std::string& file) {
    return {AroundAddedTokens(vocabulary, WordEncoder(vocabulary, table, form, file)),
            UnknownOf(vocabulary, file)};
}

}  // namespace kbest::translate
