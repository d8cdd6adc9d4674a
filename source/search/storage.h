// The memory of a search, and its filling from the caller's options and batch.
#pragma once

#include <kbest/beam_search.h>

#include <vector>

#include "search/setup.h"
#include "search/state.h"

namespace kbest::search {

// `state` points into the tensors. One that an option does not need has no elements.
class Storage {
public:
    explicit Storage(const Setup& setup);

    // Copies a checked batch to the device, for Task::Start to read.
    void Load(const Setup& setup, const BeamSearchBatch& batch);

    State state;

    // Read-only, for the caller.
    XTensor words;
    XTensor parents;
    XTensor parentRows;
    XTensor scores;
    XTensor steps;
    XTensor done;
    XTensor allDone;

    // For BeamStep.
    XTensor bias;
    XTensor ignored;
    XTensor forced;
    XTensor history;
    XTensor bans;
    XTensor candidateScores;
    XTensor candidateParents;
    XTensor candidateWords;

private:
    void AllocateTensors(const Setup& setup);
    void AllocateArrays(const Setup& setup);
    void LoadOptions(const Setup& setup);

    // Memory that only `state` refers to.
    template <class T>
    T* NewArray(const Setup& setup, const Shape& shape);

    std::vector<XTensor> arrays_;
};

}  // namespace kbest::search
