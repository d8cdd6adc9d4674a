// A stand-in for the toolkit's loader, in whose text each word is its own number.
//
// Like that loader, it sets empty lines aside, adds a line if their number is odd, ends each sentence with
// the end word, and hands out the longest first, in batches of even size.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "../Model.h"

namespace nmt {

struct Vocab {
    std::unordered_map<int, std::string> id2token;
};

class TranslateDataset {
public:
    void Init(NMTConfig& myConfig, bool notUsed);
    bool IsEmpty() { return next_ == buf->Size(); }
    // `inputs` has the words and the padding, and `info` an int for the number of words and an IntList for
    // each row's line.
    bool GetBatchSimple(XList* inputs, XList* info);

    IntList* buf = &order_;  // the lines that are not empty, longest first
    IntList emptyLines;
    bool appendEmptyLine = false;
    Vocab tgtVocab;

private:
    NMTConfig* config_ = nullptr;
    std::vector<std::vector<int>> lines_;
    IntList order_;
    int next_ = 0;
};

// The stand-in's own: these sentences as one padded batch.
void MakeBatch(const std::vector<std::vector<int>>& sentences, const NMTConfig& config, XTensor& input,
               XTensor& padding);

}  // namespace nmt
