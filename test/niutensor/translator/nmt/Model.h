// A stand-in for what the adapter sees of NiuTrans.NMT's model: its weights, which here are random.
//
// It has no layers to run and no caches. The toolkit's own differ between its versions, and some abort on the
// CPU, so an adapter that called one must not compile. What a form leaves out is null or has no data.
#pragma once

#include <random>
#include <vector>

#include "../../toolkit/tensor/XList.h"
#include "../../toolkit/tensor/XTensor.h"
#include "Config.h"

namespace nmt {

using namespace nts;

struct LayerNorm {
    XTensor weight, bias;
    bool isL1Normed;
};

// A weight is [inputs, outputs].
struct Attention {
    XTensor weightQ, biasQ, weightK, biasK, weightV, biasV, weightO, biasO;
    XTensor RPEmbK;
    int nhead;
    bool useRPR;
    int maxRP;
};

struct FFN {
    XTensor w1, b1, w2, b2;
    int hSize;
};

struct LayerHistory {
    XTensor* weights;
    LayerNorm* layerNorms;
    int nlayer;
};

struct Embedder {
    XTensor* w;
    XTensor posEmbeddingBase;
    int padIdx;
};

// The toolkit has these members in each of the next two classes.
struct Stack {
    int nlayer;
    int embDim;
    Attention* selfAtts;
    FFN* ffns;
    LayerHistory* history;
    bool preLN, finalNorm, useHistory;
};

struct AttEncoder : Stack {
    Embedder embedder;
    LayerNorm* attLayerNorms;
    LayerNorm* fnnLayerNorms;
    LayerNorm* encoderLayerNorm;
};

struct AttDecoder : Stack {
    Embedder* embedder;
    Attention* enDeAtts;
    LayerNorm* selfAttLayerNorms;
    LayerNorm* enDeAttLayerNorms;
    LayerNorm* ffnLayerNorms;
    LayerNorm* decoderLayerNorm;
};

struct OutputLayer {
    XTensor* w;
};

class NMTModel {
public:
    // Models of the same form get the same weights, on any device, and with -fp16 too.
    explicit NMTModel(NMTConfig& myConfig);

    NMTConfig* config;
    int devID;
    AttEncoder* encoder;
    AttDecoder* decoder;
    OutputLayer* outputLayer;

private:
    // Returns `count` results of `make`, which last as long as the model.
    template <class Make>
    auto NewArray(int count, const Make& make) -> decltype(make())*;

    XTensor Store(const std::vector<float>& items, const std::vector<int>& shape) const;
    XTensor Draw(const std::vector<int>& shape, float spread, float mean = 0);
    LayerNorm* NewNorms(int count, int width, bool isL1);
    Attention* NewAttentions(const Stack& stack, int heads, float spread);
    Embedder MakeEmbedder(int vocabulary, int width);
    void FillStack(Stack& stack, bool isEncoder);
    AttEncoder MakeEncoder();
    AttDecoder MakeDecoder();

    std::mt19937 random_;
    std::vector<std::shared_ptr<void>> parts_;
};

}  // namespace nmt
