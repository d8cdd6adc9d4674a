// The functions that the toolkit's main calls, and the members, in the toolkit's order.
#pragma once

#include "Searcher.h"
#include "TranslateDataSet.h"

namespace nmt {

class Translator {
public:
    Translator();
    ~Translator();
    void Init(NMTConfig& myConfig, NMTModel& myModel);
    bool Translate();

private:
    NMTModel* model;
    TranslateDataset batchLoader;
    void* seacher;
    NMTConfig* config;
    XList* outputBuf;
};

}  // namespace nmt
