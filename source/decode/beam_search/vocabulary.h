// The words as the caller names them, and their places in the logits. Only a shortlist makes the two differ.
#pragma once

#include <cstdint>
#include <limits>
#include <unordered_map>
#include <vector>

namespace kbest::search {

// The greatest id of a word that has no place.
inline constexpr std::int64_t kMaxWordID = std::numeric_limits<int>::max() - 2;

class Vocabulary {
public:
    Vocabulary() = default;
    // Throws InvalidArgument for a shortlist that is not empty, and is not of `size` different ids.
    Vocabulary(std::int64_t size, const std::vector<std::int64_t>& shortlist);

    [[nodiscard]] bool IsShortlist() const { return !places_.empty(); }
    // The greatest word that a caller may name.
    [[nodiscard]] std::int64_t LastWord() const { return IsShortlist() ? kMaxWordID : size_ - 1; }

    // For a word in [0, LastWord()]. One that has no place gets a number below -1 that is still its own.
    [[nodiscard]] int PlaceOf(std::int64_t word) const {
        if (!IsShortlist()) return static_cast<int>(word);
        const auto found = places_.find(word);
        return found != places_.end() ? found->second : static_cast<int>(-2 - word);
    }

private:
    std::int64_t size_ = 0;
    std::unordered_map<std::int64_t, int> places_;
};

}  // namespace kbest::search
