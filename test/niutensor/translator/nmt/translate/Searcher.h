// The functions that the toolkit calls, and the members that the adapter uses, in the toolkit's order.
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
    float alpha;
    int maxLen;
    int beamSize;
    int* endSymbols;
    int startSymbol;
    float scalarMaxLength;
};

class GreedySearch {
public:
    GreedySearch();
    ~GreedySearch();
    void Init(NMTConfig& config);
    void Search(NMTModel* model, XTensor& input, XTensor& padding, IntList** outputs);

private:
    int maxLen;
    int* endSymbols;
    int startSymbol;
    float scalarMaxLength;
};

}  // namespace nmt
