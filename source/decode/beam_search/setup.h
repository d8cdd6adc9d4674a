// What a search is made with, and its checks. Each throws InvalidArgument, and none touches the device.
#pragma once

#include <kbest/beam_search.h>

#include <cstdint>
#include <vector>

#include "decode/beam_search/vocabulary.h"

namespace kbest::search {

// Making one checks it.
struct Setup {
    Setup(std::int64_t mySentences, std::int64_t myWords, int myDevID, const BeamSearchOptions& myOptions);

    std::int64_t sentences;
    std::int64_t words;
    int devID;
    BeamSearchOptions options;  // its bannedWords are sorted, and its endWords sorted and distinct
    Vocabulary vocabulary;
};

// The batch's sentences, checked, and without its bias, which is checked too.
std::vector<BeamSearchSentence> SentencesOf(const Setup& setup, const BeamSearchBatch& batch);
void CheckSentence(const Setup& setup, const BeamSearchSentence& sentence);
void CheckSlot(const Setup& setup, std::int64_t slot);
void CheckContext(const Setup& setup, const Context& context);
// For the calls that a graph cannot hold.
void CheckIsNotCapturing(const Setup& setup, const char* call, const char* why = "waits for the stream");

inline std::int64_t MaxLengthOf(const Setup& setup, const BeamSearchSentence& sentence) {
    return sentence.maxLength >= 0 ? sentence.maxLength : setup.options.maxLength;
}

// 0 if it bans nothing.
inline std::int64_t MinLengthOf(const Setup& setup, const BeamSearchSentence& sentence) {
    const std::int64_t least = sentence.minLength >= 0 ? sentence.minLength : setup.options.minLength;
    return least > 1 && !setup.options.endWords.empty() ? least : 0;
}

}  // namespace kbest::search
