// A search's checked options. Each check throws InvalidArgument, and none touches the device.
#pragma once

#include <kbest/beam_search.h>
#include <kbest/host_device.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

namespace kbest::search {

inline constexpr const char* kOperator = "BeamSearch";
// The greatest id that a word outside the logits may have.
inline constexpr std::int64_t kMaxWordID = std::numeric_limits<int>::max() - 2;

// What the log-probability of a hypothesis of this length is divided by.
KBEST_HOST_DEVICE inline double LengthDivisor(LengthPenalty penalty, double exponent, double length) {
    if (penalty == LengthPenalty::None) return 1;
    return std::pow(penalty == LengthPenalty::Power ? length : (5 + length) / 6, exponent);
}

// Maps the caller's word ids to their indices in a row of logits. Only a shortlist makes the two differ.
class Vocabulary {
public:
    Vocabulary() = default;
    // Throws InvalidArgument for a shortlist that is not empty, and is not of `size` different ids up to
    // `lastID`.
    Vocabulary(std::int64_t size, const std::vector<std::int64_t>& shortlist, std::int64_t lastID);

    [[nodiscard]] bool IsShortlist() const { return !indices_.empty(); }
    // The greatest word that a caller may name.
    [[nodiscard]] std::int64_t LastWord() const { return lastWord_; }

    // For a word in [0, LastWord()]. A word outside the shortlist gets a unique number below -1.
    [[nodiscard]] int IndexOf(std::int64_t word) const {
        if (!IsShortlist()) return static_cast<int>(word);
        const auto found = std::ranges::lower_bound(indices_, word, {}, &Index::first);
        return found != indices_.end() && found->first == word ? found->second : static_cast<int>(-2 - word);
    }

    [[nodiscard]] bool HasAll(const Phrase& words) const {
        return std::ranges::all_of(words, [&](std::int64_t word) { return IndexOf(word) >= 0; });
    }

private:
    using Index = std::pair<int, int>;  // a word of the shortlist, and its index

    std::int64_t lastWord_ = -1;
    std::vector<Index> indices_;  // sorted
};

// What the library's own loop may ask of a search, beyond the public options.
struct InnerOptions {
    std::int64_t lastWordID = kMaxWordID;  // limits the start word, and with a shortlist every word
    bool normalisesAfterBans = false;      // as in beam::Problem. Forced words must not be scored
    bool reordersCaches = true;            // false if ReorderCaches is never called
    bool keepsToOneStream = false;         // which never captures, so that its calls need no ordering
};

// A search's sizes, device and options. The constructor checks them.
struct Setup {
    Setup(std::int64_t mySentences, std::int64_t myWords, int myDevID, BeamSearchOptions myOptions,
          const InnerOptions& myInner = {});

    // The caller's id for an index in the logits.
    [[nodiscard]] std::int64_t FullWord(int index) const {
        return options.shortlist.empty() ? index : options.shortlist[index];
    }

    std::int64_t sentences;
    std::int64_t words;
    int devID;
    BeamSearchOptions options;  // its bannedWords are sorted, and its endWords sorted and distinct
    InnerOptions inner;
    Vocabulary vocabulary;
};

// Checks a batch and splits it into sentences. The batch's bias is checked, but not given to them.
std::vector<BeamSearchSentence> SentencesOf(const Setup& setup, const BeamSearchBatch& batch);
void CheckSentence(const Setup& setup, const BeamSearchSentence& sentence);
void CheckSlot(const Setup& setup, std::int64_t slot);
void CheckContext(const Setup& setup, const Context& context);
// For the calls that a graph cannot hold.
void CheckIsNotCapturing(const Setup& setup, const char* call, const char* why = "waits for the stream");

// Appends the alternatives that a hypothesis may hold, or if there is none, all that are in the shortlist.
void AddPossibleAlternatives(const Setup& setup, const BeamSearchSentence& sentence, const Term& term,
                             std::vector<const Phrase*>& phrases);

inline std::int64_t MaxLengthOf(const Setup& setup, const BeamSearchSentence& sentence) {
    return sentence.maxLength >= 0 ? sentence.maxLength : setup.options.maxLength;
}

// 0 if the minimum length bans no word.
inline std::int64_t MinLengthOf(const Setup& setup, const BeamSearchSentence& sentence) {
    const std::int64_t least = sentence.minLength >= 0 ? sentence.minLength : setup.options.minLength;
    return least > 1 && !setup.options.endWords.empty() ? least : 0;
}

}  // namespace kbest::search
