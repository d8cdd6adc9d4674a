// The memory of a search, and its filling from the caller's options.
#pragma once

#include <kbest/beam_search.h>
#include <kbest/memory.h>

#include <unordered_map>
#include <vector>

#include "decode/beam_search/options/setup.h"
#include "decode/beam_search/state/state.h"

namespace kbest::search {

// It waits for the stream.
template <class T>
void Upload(const Setup& setup, T* target, const std::vector<T>& items) {
    XMemCopy(target, setup.devID, items.data(), -1, items.size() * sizeof(T), setup.options.context.stream);
}

// Throws InvalidArgument if tables of rules that take this much are past kMaxBeamSearchBytes.
void CheckRulesFit(std::size_t bytes);

// Device memory that only grows. An outgrown block is kept, since work that reads it may still be running.
class GrowingBuffer {
public:
    // Null for 0 bytes. Past kMaxBeamSearchBytes it throws InvalidArgument.
    void* Reserve(const Setup& setup, std::size_t bytes);

private:
    std::vector<XTensor> blocks_;
};

// Owns the memory that `state` points into.
class Storage {
public:
    // Past kMaxBeamSearchBytes it throws InvalidArgument, before it allocates anything.
    explicit Storage(const Setup& setup);

    // The checks of the constructor and of AllocateOwnBans, with no device. The state has no memory.
    static State Measure(const Setup& setup);

    // It only allocates. The caller fills the memory before a step reads it.
    void AllocateOwnBans(const Setup& setup);

    State state;

    // Read-only, for the caller.
    XTensor words;
    XTensor parents;
    XTensor parentRows;
    XTensor scores;
    XTensor steps;
    XTensor done;
    XTensor status;
    XTensor allDone;

    XTensor bias;     // of the options. It has no elements if there is none
    XTensor ownBias;  // [sentences, words] of f32, which takes its place once a sentence has its own

    // The sentences' tables: those of a whole batch, and of each sentence that came later.
    GrowingBuffer batchRules;
    std::unordered_map<std::int64_t, GrowingBuffer> slotRules;

private:
    void AllocateTensors(const Setup& setup);
    void LoadSequences(const Setup& setup);
    void LoadScoring(const Setup& setup);

    XTensor arrays_;  // all that only `state` refers to
    XTensor ownBans_;
    GrowingBuffer sequences_;
};

}  // namespace kbest::search
