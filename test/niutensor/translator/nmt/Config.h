// The flags that the adapter reads. Those of the search have the toolkit's defaults, and the sizes are tiny.
#pragma once

#include <string>

namespace nmt {

struct ModelConfig {
    int encEmbDim = 16, decEmbDim = 16;
    int encLayerNum = 2, decLayerNum = 2;
    int encSelfAttHeadNum = 4, decSelfAttHeadNum = 4, encDecAttHeadNum = 4;
    int encFFNHiddenDim = 24, decFFNHiddenDim = 32;
    int srcVocabSize = 30, tgtVocabSize = 13;
    int maxTgtLen = 40;
    int maxRelativeLength = -1;
    int pad = 1, sos = 2, eos = 2;
    bool encPreLN = true, decPreLN = true;
    bool encFinalNorm = true, decFinalNorm = true;
    bool encoderL1Norm = false, decoderL1Norm = false;
    bool useEncHistory = false, useDecHistory = false;
    bool shareEncDecEmb = false, shareDecInputOutputEmb = false;
    bool decoderOnly = false;
};

struct CommonConfig {
    int devID = -1;
    int sBatchSize = 32;
    bool useFP16 = false;
};

struct TranslationConfig {
    std::string inputFN = {}, outputFN = {};
    int beamSize = 1;
    int maxLen = 200;
    float lenAlpha = 0.6F;
    float maxLenAlpha = 1.25F;
};

struct NMTConfig {
    ModelConfig model;
    CommonConfig common;
    TranslationConfig translation;
};

}  // namespace nmt
