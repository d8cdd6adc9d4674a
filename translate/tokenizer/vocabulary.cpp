#include "tokenizer/vocabulary.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>

#include "unicode/characters.h"

namespace kbest::translate {
namespace {

// "<0xE2>" is one byte of a character that has no piece of its own.
std::optional<char> ByteOf(std::string_view piece) {
    if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
    unsigned byte = 0;
    if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
    return static_cast<char>(byte);
}

}  // namespace

void Vocabulary::Set(std::int64_t id, Piece piece) {
    if (id >= std::ssize(pieces)) pieces.resize(id + 1, {.text = {}, .type = Piece::Type::Unused});
    pieces[id] = std::move(piece);
}

std::int64_t Vocabulary::IdOf(std::string_view text) const {
    const auto found = std::ranges::find(pieces, text, &Piece::text);
    return found == pieces.end() ? -1 : found - pieces.begin();
}

std::string Vocabulary::Decode(const Phrase& tokens) const {
    std::string bytes;
    for (const std::int64_t token : tokens) {
        // A model may have more rows than its tokeniser has pieces.
        const Piece* piece = token >= 0 && token < std::ssize(pieces) ? &pieces[token] : nullptr;
        if (piece == nullptr || piece->text.empty() || piece->type == Piece::Type::Unknown) {
            bytes += kLossMark;
        } else if (const std::optional<char> byte = ByteOf(piece->text)) {
            bytes += *byte;
        } else if (piece->type != Piece::Type::Control) {
            std::string_view rest = piece->text;
            for (std::size_t mark = 0; (mark = rest.find(kSpaceMark)) != std::string_view::npos;) {
                bytes.append(rest.substr(0, mark)) += ' ';
                rest.remove_prefix(mark + kSpaceMark.size());
            }
            bytes += rest;
        }
    }
    return AsUtf8(std::string_view(bytes).substr(bytes.starts_with(' ') ? 1 : 0));
}

}  // namespace kbest::translate
