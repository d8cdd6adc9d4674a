// SentencePiece's table of replacements: a double-array trie of the strings to replace, and their new texts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kbest::translate {

class NormalisationTable {
public:
    // Throws IOError if any path leads outside the table, which SentencePiece itself does not check. An empty
    // table replaces nothing.
    NormalisationTable(std::string_view bytes, const std::string& file);

    // Applies it as the `tokenizers` library does, a grapheme at a time. That differs from SentencePiece
    // where a letter has several marks, and for decomposed Korean.
    std::string Apply(std::string_view text) const;

private:
    // The new text of the shortest string in the table that begins `text`.
    std::optional<std::string_view> Find(std::string_view text) const;

    std::vector<std::uint32_t> nodes_;
    std::string texts_;  // each ends with a zero byte
};

}  // namespace kbest::translate
