// The pieces of a tokeniser, by the ids that its model gives them.
#pragma once

#include <kbest/beam_search.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/piece_model.h"

namespace kbest::translate {

// How SentencePiece writes a space.
inline constexpr std::string_view kSpaceMark = "\u2581";
inline constexpr std::int64_t kMaxTokenId = (1 << 22) - 1;

// A piece of the type Control is a special token, which no text spells. One of the type UserDefined was added
// to the vocabulary, and is cut out of a text before the rest is segmented.
struct Vocabulary {
    // Gives a piece its id. Ids that get none have no text.
    void Set(std::int64_t id, Piece piece);
    // -1 if there is none.
    std::int64_t IdOf(std::string_view text) const;
    std::string Decode(const Phrase& tokens) const;

    std::vector<Piece> pieces;
};

}  // namespace kbest::translate
