// The functions that the toolkit's users call, and the member that the adapter uses.
#pragma once

#include "../Model.h"

namespace nmt {

class BeamSearch {
public:
    BeamSearch();
    ~BeamSearch();
    void Init(NMTConfig& config);
    void Search(NMTModel* model, XTensor& input, XTensor& padding, IntList** output, XTensor& score);

private:
    int* endSymbols;
};

class GreedySearch {
public:
    GreedySearch();
    ~GreedySearch();
    void Init(NMTConfig& config);
    void Search(NMTModel* model, XTensor& input, XTensor& padding, IntList** outputs);

private:
    int* endSymbols;
};

}  // namespace nmt
