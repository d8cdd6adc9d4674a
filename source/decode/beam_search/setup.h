// What a search is made with, and its checks. Each throws InvalidArgument, and none touches the device.
#pragma once

#include <kbest/beam_search.h>

#include <cstddef>
#include <cstdint>

namespace kbest::search {

struct Setup {
    std::int64_t sentences;
    std::int64_t words;
    int devID;
    BeamSearchOptions options;  // once it is checked, its endWords are sorted and distinct
};

void CheckSetup(const Setup& setup);
void CheckBatch(const Setup& setup, const BeamSearchBatch& batch);
void CheckLogits(const Setup& setup, const XTensor& logits);
void CheckContext(const Setup& setup, const Context& context);
// For the calls that wait for the stream.
void CheckIsNotCapturing(const Setup& setup, const char* call);

inline std::int64_t MaxLengthOf(const Setup& setup, const BeamSearchBatch& batch, std::size_t sentence) {
    return batch.maxLengths.empty() ? setup.options.maxLength : batch.maxLengths[sentence];
}

}  // namespace kbest::search
