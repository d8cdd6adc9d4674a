#include "decode/beam_search/vocabulary.h"

#include "core/check.h"
#include "decode/beam_search/state.h"

namespace kbest::search {

Vocabulary::Vocabulary(std::int64_t size, const std::vector<std::int64_t>& shortlist) : size_(size) {
    if (!shortlist.empty() && std::ssize(shortlist) != size)
        core::Fail(kOperator, "shortlist has ", shortlist.size(), " words but the logits have ", size);
    places_.reserve(shortlist.size());
    for (const std::int64_t word : shortlist) {
        if (word < 0 || word > kMaxWordID)
            core::Fail(kOperator, "shortlist holds ", word, " but a word must be in [0, ", kMaxWordID, "]");
        if (!places_.emplace(word, static_cast<int>(places_.size())).second)
            core::Fail(kOperator, "shortlist holds ", word, " twice");
    }
}

}  // namespace kbest::search
