#include "Model.h"

#include <cmath>
#include <cstdint>

#include "../../toolkit/tensor/XUtility.h"

namespace nmt {
namespace {

// Every weight is a multiple of this under 8, so that float16 holds it exactly.
const float kGrain = 1.0F / 256;

std::uint16_t ToFloat16(float value) {
    if (value == 0) return 0;
    int exponent = 0;
    const int digits = static_cast<int>(std::frexp(std::abs(value), &exponent) * 0x800);
    return static_cast<std::uint16_t>((value < 0 ? 0x8000 : 0) | (exponent + 14) << 10 | (digits - 0x400));
}

}  // namespace

template <class Make>
auto NMTModel::NewArray(int count, const Make& make) -> decltype(make())* {
    const auto array = std::make_shared<std::vector<decltype(make())>>();
    for (int i = 0; i < count; ++i) array->push_back(make());
    parts_.push_back(array);
    return count > 0 ? array->data() : nullptr;
}

XTensor NMTModel::Store(const std::vector<float>& items, const std::vector<int>& shape) const {
    std::vector<float> floats;
    std::vector<std::uint16_t> halves;
    for (const float item : items) {
        floats.push_back(std::round(item / kGrain) * kGrain);
        halves.push_back(ToFloat16(floats.back()));
    }
    const bool isHalf = config->common.useFP16;
    XTensor tensor = {};
    InitTensor(&tensor, static_cast<int>(shape.size()), shape.data(), isHalf ? X_FLOAT16 : X_FLOAT, devID);
    XMemCopy(tensor.data, devID, isHalf ? static_cast<void*>(halves.data()) : floats.data(), -1,
             items.size() * (isHalf ? sizeof(std::uint16_t) : sizeof(float)));
    return tensor;
}

XTensor NMTModel::Draw(const std::vector<int>& shape, float spread, float mean) {
    std::vector<float> items(shape.size() == 1 ? shape[0] : shape[0] * shape[1]);
    for (float& item : items) item = mean + spread * (static_cast<float>(random_() % 2001) / 1000 - 1);
    return Store(items, shape);
}

LayerNorm* NMTModel::NewNorms(int count, int width, bool isL1) {
    return NewArray(count, [&] { return LayerNorm{Draw({width}, 0.4F, 1), Draw({width}, 0.2F), isL1}; });
}

Attention* NMTModel::NewAttentions(const Stack& stack, int heads, float spread) {
    const int width = stack.embDim;
    const int reach = config->model.maxRelativeLength;
    const auto weight = [&] { return Draw({width, width}, spread); };
    const auto bias = [&] { return Draw({width}, 0.1F); };
    return NewArray(stack.nlayer, [&] {
        return Attention{weight(), bias(),    weight(),
                         bias(),   weight(),  bias(),
                         weight(), bias(),    reach > 0 ? Draw({2 * reach + 1, width / heads}, 2) : XTensor(),
                         heads,    reach > 0, reach};
    });
}

// On both sides, the table of positions is sized for the longest target.
Embedder NMTModel::MakeEmbedder(int vocabulary, int width) {
    const int rows = config->model.maxTgtLen + 2;
    const int half = width / 2;
    std::vector<float> table;
    for (int row = 0; row < rows; ++row) {
        for (int column = 0; column < width; ++column) {
            const double angle = row / std::pow(10000, column % half / (half - 1.0));
            table.push_back(static_cast<float>(column < half ? std::sin(angle) : std::cos(angle)));
        }
    }
    return {NewArray(1,
                     [&] {
                         return Draw({vocabulary, width}, 1);
                     }),
            Store(table, {rows, width}), config->model.pad};
}

void NMTModel::FillStack(Stack& stack, bool isEncoder) {
    const ModelConfig& form = config->model;
    const int hidden = isEncoder ? form.encFFNHiddenDim : form.decFFNHiddenDim;
    const bool isL1 = isEncoder ? form.encoderL1Norm : form.decoderL1Norm;
    const int width = stack.embDim = isEncoder ? form.encEmbDim : form.decEmbDim;
    stack.nlayer = isEncoder ? form.encLayerNum : form.decLayerNum;
    stack.preLN = isEncoder ? form.encPreLN : form.decPreLN;
    stack.finalNorm = isEncoder ? form.encFinalNorm : form.decFinalNorm;
    stack.useHistory = isEncoder ? form.useEncHistory : form.useDecHistory;
    stack.selfAtts = NewAttentions(stack, isEncoder ? form.encSelfAttHeadNum : form.decSelfAttHeadNum, 0.3F);
    stack.ffns = NewArray(hidden > 0 ? stack.nlayer : 0, [&] {
        return FFN{Draw({width, hidden}, 0.5F), Draw({hidden}, 0.2F), Draw({hidden, width}, 0.2F),
                   Draw({width}, 0.2F), hidden};
    });
    stack.history = NewArray(stack.useHistory ? 1 : 0, [&] {
        int length = 0;
        return LayerHistory{NewArray(stack.nlayer + 1, [&] { return Draw({++length}, 0.3F, 0.6F); }),
                            NewNorms(stack.nlayer, width, isL1), stack.nlayer};
    });
}

AttEncoder NMTModel::MakeEncoder() {
    const ModelConfig& form = config->model;
    AttEncoder made = {};
    FillStack(made, true);
    made.embedder = MakeEmbedder(form.srcVocabSize, made.embDim);
    for (LayerNorm** norms : {&made.attLayerNorms, &made.fnnLayerNorms})
        *norms = NewNorms(made.nlayer, made.embDim, form.encoderL1Norm);
    made.encoderLayerNorm = NewNorms(made.finalNorm ? 1 : 0, made.embDim, form.encoderL1Norm);
    return made;
}

AttDecoder NMTModel::MakeDecoder() {
    const ModelConfig& form = config->model;
    AttDecoder made = {};
    FillStack(made, false);
    made.embedder = form.shareEncDecEmb
                        ? &encoder->embedder
                        : NewArray(1, [&] { return MakeEmbedder(form.tgtVocabSize, made.embDim); });
    // With weights as small as the others, a random model would say the same for every source.
    made.enDeAtts = NewAttentions(made, form.encDecAttHeadNum, 0.8F);
    for (LayerNorm** norms : {&made.selfAttLayerNorms, &made.enDeAttLayerNorms, &made.ffnLayerNorms})
        *norms = NewNorms(made.nlayer, made.embDim, form.decoderL1Norm);
    made.decoderLayerNorm = NewNorms(made.finalNorm ? 1 : 0, made.embDim, form.decoderL1Norm);
    return made;
}

NMTModel::NMTModel(NMTConfig& myConfig) : config(&myConfig), devID(myConfig.common.devID) {
    const ModelConfig& form = config->model;
    encoder = NewArray(1, [&] { return MakeEncoder(); });
    decoder = NewArray(1, [&] { return MakeDecoder(); });
    XTensor* const weight = form.shareDecInputOutputEmb ? decoder->embedder->w : NewArray(1, [&] {
        return Draw({form.tgtVocabSize, form.decEmbDim}, 0.7F);
    });
    outputLayer = NewArray(1, [&] { return OutputLayer{weight}; });
}

}  // namespace nmt
