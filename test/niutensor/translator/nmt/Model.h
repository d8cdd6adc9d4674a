// A stand-in for what the search adapter sees of NiuTrans.NMT's model. It computes on the host, and keeps its
// tensors on any device. A row's output depends on all of its caches, so one that is misplaced shows.
#pragma once

#include <vector>

#include "../../toolkit/tensor/XTensor.h"

namespace nmt {

using nts::XTensor;

const int kWidth = 8;

struct IntList {
    void Add(int item) { items.push_back(item); }
    std::vector<int> items;
};

struct NMTConfig {
    struct {
        int sos = 2;
        int eos = 2;
        bool encPreLN = true;
        bool decPreLN = true;
    } model;
    struct {
        int beamSize = 1;
        int maxLen = 200;
        float lenAlpha = 0.6F;
        float maxLenAlpha = 1.25F;
    } translation;
};

// Picks along the rows' axis: the first, or the second of four.
XTensor AutoGather(XTensor& source, XTensor& index);

struct Cache {
    void KeepAlive(XTensor& index);
    XTensor key = {};
    XTensor value = {};
};

struct AttEncoder {
    XTensor RunFastPreNorm(XTensor& input, XTensor* mask);
    XTensor RunFastPostNorm(XTensor& input, XTensor* mask);
};

struct AttDecoder {
    XTensor RunFastPreNorm(XTensor& words, XTensor& encoding, XTensor* mask, int step);
    XTensor RunFastPostNorm(XTensor& words, XTensor& encoding, XTensor* mask, int step);

    int nlayer = 2;
    Cache selfAttCache[2];
    Cache enDeAttCache[2];
    int heads = 1;              // with more, a cache is [heads, rows, positions, width]
    std::vector<int> rowsSeen;  // at each step
};

struct OutputLayer {
    XTensor* w;
};

class NMTModel {
public:
    NMTModel(int vocabulary, int devID);
    NMTModel(const NMTModel&) = delete;
    NMTModel& operator=(const NMTModel&) = delete;

    void MakeMTMaskEnc(XTensor& padding, XTensor& mask);
    XTensor MakeMTMaskDecInference(XTensor& padding);

    NMTConfig* config = &config_;
    AttEncoder* encoder = &encoder_;
    AttDecoder* decoder = &decoder_;
    OutputLayer* outputLayer = &output_;

private:
    NMTConfig config_;
    AttEncoder encoder_;
    AttDecoder decoder_;
    XTensor weight_ = {};
    OutputLayer output_ = {&weight_};
};

// The rest is the stand-in's own.

// A source word that makes its sentence's outputs NaN.
const int kPoison = -7;

// The sentences, padded, as the toolkit's loader gives them.
void MakeBatch(const std::vector<std::vector<int>>& sentences, int devID, XTensor& input, XTensor& padding);

// The next word's logits, computed with no cache. `words` begins with the start word.
std::vector<double> LogitsOf(const NMTModel& model, const std::vector<int>& source,
                             const std::vector<int>& words);

}  // namespace nmt
