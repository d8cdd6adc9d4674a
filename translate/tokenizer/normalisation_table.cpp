#include "tokenizer/normalisation_table.h"

#include <algorithm>
#include <cstring>

#include "folder/file.h"
#include "unicode/scanning.h"

namespace kbest::translate {
namespace {

// A node is a leaf, whose other bits are an offset into the texts, or it has the byte that leads to it and
// the place of its children. A child's index is that place, exclusive-or its byte; the leaf has byte 0.
constexpr std::uint32_t kIsLeaf = 1U << 31, kHasLeaf = 1U << 8, kHasFarChildren = 1U << 9, kByte = 0xFF;

std::size_t ChildrenOf(std::size_t index, std::uint32_t node) {
    return index ^ ((node >> 10) << ((node & kHasFarChildren) != 0 ? 8 : 0));
}

}  // namespace

NormalisationTable::NormalisationTable(std::string_view bytes, const std::string& file) {
    if (bytes.empty()) return;
    const auto require = [&](bool holds) {
        if (!holds) FailToRead(file, "its normalisation table is damaged");
    };
    std::uint32_t trieBytes = 0;
    require(bytes.size() > sizeof trieBytes);
    std::memcpy(&trieBytes, bytes.data(), sizeof trieBytes);
    bytes.remove_prefix(sizeof trieBytes);
    require(trieBytes > 0 && trieBytes % sizeof nodes_[0] == 0 && trieBytes < bytes.size() &&
            bytes.back() == 0);
    nodes_.resize(trieBytes / sizeof nodes_[0]);
    std::memcpy(nodes_.data(), bytes.data(), trieBytes);
    texts_ = bytes.substr(trieBytes);

    require((nodes_[0] & kIsLeaf) == 0 && std::ranges::all_of(Split(texts_, {"\0", 1}), IsText));
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
        if ((nodes_[i] & kIsLeaf) != 0) continue;
        const std::size_t children = ChildrenOf(i, nodes_[i]);
        require((children | kByte) < nodes_.size());
        require((nodes_[i] & kHasLeaf) == 0 || (nodes_[children] & ~kIsLeaf) < texts_.size());
    }
}

std::optional<std::string_view> NormalisationTable::Find(std::string_view text) const {
    std::size_t children = ChildrenOf(0, nodes_[0]);
    for (const char letter : text) {
        const auto byte = static_cast<std::uint8_t>(letter);
        const std::uint32_t node = nodes_[children ^ byte];
        if (byte == 0 || (node & (kIsLeaf | kByte)) != byte) break;
        children = ChildrenOf(children ^ byte, node);
        if ((node & kHasLeaf) != 0) return texts_.c_str() + (nodes_[children] & ~kIsLeaf);
    }
    return std::nullopt;
}

std::string NormalisationTable::Apply(std::string_view text) const {
    if (nodes_.empty()) return std::string(text);
    std::string result;
    const auto replaceEach = [&](std::string_view part) {
        for (Span one; (one.begin = one.end) < part.size();) {
            ReadForward(part, one.end);
            result += Find(one.Of(part)).value_or(one.Of(part));
        }
    };
    // Each printable ASCII character is a grapheme of its own, which spares most text the search for them.
    if (std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; })) {
        replaceEach(text);
        return result;
    }
    constexpr std::size_t kLongestWholeGrapheme = 5;
    for (const Span grapheme : UnitsOf(text, Unit::Grapheme)) {
        const auto whole = grapheme.Size() <= kLongestWholeGrapheme ? Find(grapheme.Of(text)) : std::nullopt;
        if (whole) {
            result += *whole;
        } else {
            replaceEach(grapheme.Of(text));
        }
    }
    return result;
}

}  // namespace kbest::translate
